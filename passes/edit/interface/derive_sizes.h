#pragma once

#include <unordered_map>

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Which input of a Reshape, a Resize or an Expand holds the sizes of its result.
inline size_t sizes_operand(const Node& node) { return node.op() == Op::Resize ? 3 : 1; }

/// From each value of a model to the same value at the old input size.
using Counterparts = std::unordered_map<const Value*, const Value*>;

/// What the author meant by the literal sizes of a Resize or an Expand, which the graph may not show.
enum class SizeIntent : uint8_t { FollowsInput, Fixed };
using SizeIntents = std::unordered_map<const Node*, SizeIntent>;

struct DerivedSizes {
  /// The nodes whose results have their right sizes now, and how much each element of the operand has grown for that.
  std::unordered_map<const Node*, Ints> growth;
  /// The Resizes and Expands among them whose sizes may just as well be fixed, and for which no intent was given.
  std::vector<const Node*> ambiguous;
  /// A pool that may have been adaptive, and that comes before a node whose sizes were changed.
  const Node* adaptive_pool = nullptr;
};

/// Whether the node has the attributes that PyTorch's tracing exporter gives an adaptive pool, and never a plain one.
bool is_exported_as_adaptive(const Node& node);

/// Gives the main graph's Reshapes, Resizes and Expands the sizes that follow from the shapes around them, where any
/// do, and infers the graph. Both models must have been inferred with numbers for the sizes of their inputs.
DerivedSizes derive_sizes(Model& resized, const Counterparts& counterparts, const SizeIntents& intents);

}  // namespace onnxcut
