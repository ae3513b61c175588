#pragma once

#include <functional>

#include "onnxcut/infer/range.h"

namespace onnxcut {

/// One step of `range_of`: bounds a node's result, given the bounds of the values that the node reads.
ValueRange range_from_operands(const Value& output, const std::function<ValueRange(const Value*)>& range);

}  // namespace onnxcut
