#pragma once

#include "vectorize/items.h"

/// Runs a node for many items at once. Each tensor that differs between the items gets a leading axis.
namespace onnxcut {

struct BatchedOperand {
  Value* value = nullptr;  ///< Null where the operand is omitted.
  /// Whether `value` holds the operand of every item in turn, along its first axis. If not, all items share it.
  bool has_leading_axis = false;
};

/// The node's results for all items, from one operand for each of its inputs. The node must have static shapes.
/// Each result has the elements of [items, the old shape] in order, but may need a Reshape to have that shape.
/// Nothing where the operator has no rule, or where an operand such as a Slice's bounds differs between the items.
std::optional<Values> add_leading_axis(Builder& build, const Node& node, const std::vector<BatchedOperand>& operands,
                                       const Items& items);

/// Whether the node is a layer, or the like, that treats each entry of its first operand's first axis on its own.
bool works_on_each_image(const Node& node);

/// The operand with which a node reads or writes places of its first operand, if it has one.
std::optional<size_t> index_operand(const Node& node);

}  // namespace onnxcut
