#pragma once

#include <unordered_map>

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Which input of a Reshape, a Resize or an Expand holds the sizes of its result.
inline size_t sizes_operand(const Node& node) { return node.op() == Op::Resize ? 3 : 1; }

/// From each value of a model to the same value at the old input size.
using Counterparts = std::unordered_map<const Value*, const Value*>;

struct DerivedSizes {
  /// The nodes whose results have their right sizes now, and how much each element of the operand has grown for that.
  std::unordered_map<const Node*, Ints> growth;
  /// Why an export at the new size may have other sizes than those.
  std::optional<std::string> doubt;
};

/// Gives the main graph's Reshapes, Resizes and Expands the sizes that follow from the shapes around them, where any
/// do, and infers the graph. Both models must have been inferred with numbers for the sizes of their inputs.
DerivedSizes derive_sizes(Model& resized, const Counterparts& counterparts);

}  // namespace onnxcut
