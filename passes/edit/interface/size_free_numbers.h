#pragma once

#include <cstdint>
#include <set>
#include <vector>

/// The few constants that have a meaning of their own, so that an exporter has not computed them from an input's size.
namespace onnxcut {

/// Where a constant is used.
enum class Place : uint8_t {
  PerSample,     ///< On each sample alone, where only the batch size changes.
  BeforeLayers,  ///< On pixels or features that reach the outputs only through layers.
  Sizes,         ///< In arithmetic on the sizes of tensors.
  Elsewhere,     ///< On what may be coordinates, or sums over a resized axis.
};

/// `is_factor` says that it multiplies or divides; any other number is a term or a bound.
bool is_size_free(double number, bool is_factor, Place place, const std::set<int64_t>& old_sizes);

/// Whether there is a different number for most channels. Sizes repeat, as in [w, h, w, h].
bool look_trained(const std::vector<double>& numbers);

}  // namespace onnxcut
