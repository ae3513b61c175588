#pragma once

#include "onnxcut/base/error.h"
#include "onnxcut/rewrite/builder.h"

namespace onnxcut {

/// Why a node cannot be converted or expanded. The caller adds the node.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// The value of a view that the work cannot do without.
template <class T>
T need(std::optional<T> known, std::string_view what) {
  if (!known) throw Refusal(what, " must be known before run time");
  return std::move(*known);
}

/// Whether the node is the LayerNormalization that ONNX Runtime has in the default domain before opset 17. ONNX adopted
/// it, so it expands as the standard operator does.
bool is_runtime_layer_norm(const Node& node, int64_t opset);

/// Whether ONNX defines the node by a function, in this opset or a later one.
bool has_definition(const Node& node, int64_t opset);
/// The node's results in simpler operators of the model's present opset: its decomposition, or else its definition.
/// Throws Refusal.
Values expansion_of(const Node& node, Builder& build);
/// Replaces the node by its `expansion_of`.
void expand(Node& node, Builder& build);

}  // namespace onnxcut
