#pragma once

#include <algorithm>
#include <functional>
#include <limits>

#include "onnxcut/infer/range.h"

namespace onnxcut {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// The smallest range that holds both.
inline ValueRange hull(ValueRange a, ValueRange b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

/// One step of `range_of`: bounds a node's result, given the bounds of the values that the node reads.
ValueRange range_from_operands(const Value& output, const std::function<ValueRange(const Value*)>& range);

}  // namespace onnxcut
