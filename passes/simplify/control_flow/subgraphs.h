#pragma once

#include "onnxcut/rewrite/rewriter.h"

/// What the rules for If, Loop and Scan share.
namespace onnxcut {

/// The graph's output, from before the Identity through which it returns an input or an outer value.
Value* returned(const Graph& graph, size_t index);
void erase_body_output(Graph& body, size_t index, Rewriter& build);
/// Whether every runtime fails on the node if its inputs' shapes do not fit together. ONNX Runtime lets an empty
/// operand of Concat have any shape.
bool is_strict(const Node& node);

/// A Loop or a Scan. Its outputs are its final states, then what it stacks from each iteration.
struct Iteration {
  Graph& body;
  size_t states;
  size_t first_input;   ///< Of the states, among the node's inputs and among the body's.
  size_t first_output;  ///< Of the states, among the body's outputs.

  Value* state(size_t i) const { return body.inputs()[first_input + i]; }
  Value* result(size_t i) const { return returned(body, first_output + i); }
};
/// Absent where the node and its body do not fit together.
std::optional<Iteration> iteration_of(const Node& node, int64_t opset);

}  // namespace onnxcut
