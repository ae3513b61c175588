#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

inline constexpr double largest_half = 65504;
inline constexpr double smallest_normal_half = 0x1p-14;

/// False for an omitted input or output.
inline bool is_float32(const Value* value) { return value && value->dtype() == DType::Float32; }

}  // namespace onnxcut
