#pragma once

#include <functional>

#include "onnxcut/rewrite/rewriter.h"

/// What rules ask of the nodes that read a value, directly or further on.
namespace onnxcut {

inline bool is_read(const Value* value) { return value && !value->uses().empty(); }
/// Whether every consumer is a node that `accepts`.
bool all_consumers(const Value* value, const std::function<bool(const Node&)>& accepts);

/// Whether -0 in the place of 0 could change a later result by more than the sign of a zero, as 1/x does.
bool sign_of_zero_matters(const Value* value);
/// Whether a later operator, such as a Sin, would magnify a change in the value's rounding. If so, that is logged as
/// the rule's reason. Enough for rules on functions and long sums, whose last bit depends on the runtime anyway.
bool rounding_is_amplified(const Value* value, Rewriter& build);
/// As `rounding_is_amplified`, and also true where the value is rounded to a whole number or compared. For rules on
/// arithmetic that may be exact.
bool last_bit_matters(const Value* value, Rewriter& build);
/// Whether a Reshape or a Flatten reads it, perhaps after element-wise operators.
bool is_soon_reshaped(const Value* value);
/// ONNX Runtime's transformer optimizer makes EmbedLayerNormalization only of positions that are spelled
/// Gather(table, Slice(row of numbers, 0, Unsqueeze(Gather(Shape(ids), 1)))). Returns whether `node` is that Unsqueeze.
bool spells_position_ids(const Node& node);

}  // namespace onnxcut
