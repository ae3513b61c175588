#pragma once

#include "onnxcut/tensor/tensor.h"

namespace onnxcut::io {

/// Calls `read` with the index of each tensor, on all cores where that pays for computing the deferred ones. Only a
/// few of those are under way at a time. The first exception stops it, and is thrown again.
void read_in_parallel(const std::vector<const Tensor*>& tensors, const std::function<void(size_t)>& read);

}  // namespace onnxcut::io
