#pragma once

namespace onnxcut {

/// The largest finite float16.
inline constexpr double largest_half = 65504;
/// Smaller float16 numbers are subnormal, and lose precision.
inline constexpr double smallest_normal_half = 0x1p-14;

}  // namespace onnxcut
