#pragma once

#include "onnxcut/ir/registry.h"
#include "opset/expand.h"

namespace onnxcut {

/// What it takes to carry some operators across the opset that changed them. Differences that the schemas show by
/// themselves (new types, new attributes left at their defaults) need none.
struct OperatorChange {
  int64_t opset;
  std::vector<Op> ops;
  /// Edits or replaces the node, or throws Refusal. The builder spells for the opset that the model is going to.
  std::function<void(Node& node, Builder& build)> apply;
};

/// From below each change's opset up to it, oldest first.
const std::vector<OperatorChange>& upgrades();
/// From each change's opset down below it, newest first.
const std::vector<OperatorChange>& downgrades();

/// Refuses a node in a function's body whose attributes are the caller's.
void refuse_attribute_references(const Node& node);

/// The coefficients of a HammingWindow before opset 29.
inline constexpr float old_hamming_alpha = 25.0F / 46, old_hamming_beta = 21.0F / 46;

/// Puts `result` in the place of the node's output. `successor`, which does the node's work, gets its name and
/// metadata.
void replace_output(Node& node, Node& successor, Value* result);

/// Rewrites a Reshape to give the same result without `allowzero`, which came with opset 14.
void emulate_allowzero(Node& node, Builder& build);

/// Removes the mask from the outputs of a Dropout, and refuses one whose mask is used.
void drop_mask(Node& node, Builder& build);

/// Carries an AveragePool across opset 19, in either direction.
void keep_average_pool_divisor(Node& pool, Builder& build);
/// Replaces a pool's ceil_mode by explicit pads, where ceil_mode drops a window. Returns whether it did.
bool spell_out_dropped_window(Node& pool);

/// A change that erases an attribute.
inline auto erasing(std::string_view attribute) {
  return [attribute](Node& node, Builder& /*build*/) { node.erase_attribute(attribute); };
}

/// The Reduce operators but ReduceSum, which changed earlier.
inline const std::vector<Op> later_reductions = {Op::ReduceL1,        Op::ReduceL2,   Op::ReduceLogSum,
                                                 Op::ReduceLogSumExp, Op::ReduceMax,  Op::ReduceMean,
                                                 Op::ReduceMin,       Op::ReduceProd, Op::ReduceSumSquare};

/// The attribute as given, or else its default at this opset. While nodes are converted, the model has the new opset
/// already, so `Node::get_int` and its like give the new default.
template <class T>
T attribute_at(int64_t opset, const Node& node, std::string_view name) {
  const T* given = node.find<T>(name);
  return given ? *given : std::get<T>(*default_of(node.op(), name, opset));
}

}  // namespace onnxcut
