#pragma once

#include <functional>

#include "onnxcut/ir/graph.h"

/// What rules ask of the nodes that read a value, directly or further on.
namespace onnxcut {

inline bool is_read(const Value* value) { return value && !value->uses().empty(); }
/// Whether every reader is a node that `accepts`.
bool all_readers(const Value* value, const std::function<bool(const Node&)>& accepts);

/// Whether -0 in the place of 0 could change a later result by more than the sign of a zero, as 1/x does.
bool sign_of_zero_matters(const Value* value);
/// Whether it is soon rounded to a whole number or compared, so that an error in its last bit could become a large one.
bool last_bit_matters(const Value* value);
/// Whether a Reshape or a Flatten reads it, perhaps after element-wise operators.
bool is_soon_reshaped(const Value* value);

}  // namespace onnxcut
