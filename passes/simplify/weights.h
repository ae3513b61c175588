#pragma once

#include "onnxcut/tensor/tensor.h"

namespace onnxcut {

/// Where a weight keeps the channels of one side of its layer. Its elements are indexed
/// [group][repeat][channel in the group][run].
struct ChannelLayout {
  int64_t groups, repeats, channels_per_group, run;

  int64_t channels() const { return groups * channels_per_group; }
};

/// The weight with each channel's elements multiplied by its factor. It is computed when it is read, in place, so that
/// any number of scalings need the memory of one tensor.
Tensor scaled(const Tensor& weight, const ChannelLayout& layout, std::vector<double> factors);

/// Whether the weight's type keeps its precision over the scaled values. Only a float16 weight is read to tell.
bool survives_scaling(const Tensor& weight, const ChannelLayout& layout, const std::vector<double>& factors);

}  // namespace onnxcut
