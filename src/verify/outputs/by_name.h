#pragma once

#include <unordered_map>

#include "onnxcut/data/files.h"

namespace onnxcut::verify {

/// As `find_tensor`, for many look-ups in one list, which must outlive it.
class TensorsByName {
 public:
  explicit TensorsByName(const NamedTensors& tensors) {
    for (const auto& [name, tensor] : tensors) tensors_.emplace(name, &tensor);
  }

  const Tensor* find(std::string_view name) const {
    const auto found = tensors_.find(name);
    return found == tensors_.end() ? nullptr : found->second;
  }

 private:
  std::unordered_map<std::string_view, const Tensor*> tensors_;
};

}  // namespace onnxcut::verify
