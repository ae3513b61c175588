#pragma once

#include <limits>

#include "onnxcut/tensor/dtype.h"

namespace onnxcut {

/// The largest finite float16.
inline constexpr double largest_half = 65504;
/// Smaller float16 numbers are subnormal, and lose precision.
inline constexpr double smallest_normal_half = 0x1p-14;

/// What a Clip uses for a bound that it omits: so it makes an infinity finite, which Relu, Min and Max do not.
constexpr double omitted_clip_bound(DType dtype) {
  using Double = std::numeric_limits<double>;
  if (dtype == DType::Float16) return largest_half;
  if (dtype == DType::Float32) return std::numeric_limits<float>::max();
  return dtype == DType::Float64 ? Double::max() : Double::infinity();
}

}  // namespace onnxcut
