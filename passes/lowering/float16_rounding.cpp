// On a CPU, ONNX Runtime computes float16 in float32, and rounds where it stores a tensor: for a Cast, and for nodes
// that only move data, unless one stands alone between two that compute. Converters never round.
#include <algorithm>

#include "analysis/walks.h"
#include "lowering/rewrites.h"
#include "tail/annotations.h"
#include "tensor/float_limits.h"

namespace onnxcut::lowering {
namespace {

using tail::Annotation;

bool only_moves(const Node* node) {
  return node && node->op() != Op::Cast && (moves_data(*node) || node->op() == Op::Concat);
}

bool is_stored(const Value* x) {
  const Node* mover = x->producer();
  const auto is_moved = [](const Value* input) {
    return input && input->dtype() == DType::Float16 && only_moves(input->producer());
  };
  const auto moves_on = [](const Use& use) { return only_moves(use.node) || use.node->op() == Op::Cast; };
  return only_moves(mover) &&
         (std::ranges::any_of(mover->inputs(), is_moved) || std::ranges::any_of(x->uses(), moves_on));
}

bool needs_rounding(const Node& node, const Value* x) {
  if (!x || x->dtype() != DType::Float16 || !x->producer() || has_annotation(*x->producer(), Annotation::Rounded))
    return false;
  return node.op() == Op::Cast ? !has_annotation(node, Annotation::Rounded) : !only_moves(&node) && is_stored(x);
}

Value* annotated_cast(Builder& build, Value* x, DType dtype) {
  Value* result = build.cast(x, dtype);
  annotate(*result->producer(), Annotation::Rounded);
  return result;
}

// Veltkamp's splitting. The product is exact, so that fusing it with the sum changes nothing; an infinity stays one.
Value* rounded(Builder& build, Value* half) {
  using enum Op;
  constexpr double dropped_bits = 1 << 13;
  Value* x = annotated_cast(build, half, DType::Float32);
  Value* finite = build.clip(x, -largest_half, largest_half);
  Value* large = build.op(Add, {build.with(Mul, finite, dropped_bits), finite});
  Value* nearest = build.op(Sub, {large, build.op(Sub, {large, finite})});
  return annotated_cast(build, build.op(Sub, {x, build.op(Sub, {finite, nearest})}), DType::Float16);
}

}  // namespace

bool reads_unrounded_float16(const Node& node) {
  return is_standard(node.op()) && node.subgraphs().empty() && !reads_only_shape(node) &&
         std::ranges::any_of(node.inputs(), [&node](const Value* x) { return needs_rounding(node, x); });
}

Replacement round_to_float16(Node& node, Builder& build) {
  Values inputs = node.inputs();
  for (Value*& x : inputs) {
    if (needs_rounding(node, x)) x = rounded(build, x);
  }
  Node& copy = build.copy(node, inputs);
  tail::copy_annotations(node, copy);
  return copy.outputs();
}

}  // namespace onnxcut::lowering
