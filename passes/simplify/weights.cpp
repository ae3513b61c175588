#include "simplify/weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tensor/float_limits.h"

namespace onnxcut {
namespace {

// Calls visit(element, channel), which may change the element.
template <class Element, class Visitor>
void for_each_element(std::span<char> bytes, const ChannelLayout& layout, const Visitor& visit) {
  char* next = bytes.data();
  for (int64_t row = 0; row < layout.groups * layout.repeats; ++row) {
    const int64_t first = row / layout.repeats * layout.channels_per_group;
    for (int64_t channel = first; channel < first + layout.channels_per_group; ++channel) {
      for (int64_t i = 0; i < layout.run; ++i, next += sizeof(Element)) {
        Element element;
        std::memcpy(&element, next, sizeof(Element));
        visit(element, channel);
        std::memcpy(next, &element, sizeof(Element));
      }
    }
  }
}

template <class Element>
void scale(std::span<char> bytes, const ChannelLayout& layout, const double* __restrict factors) {
  for_each_element<Element>(bytes, layout, [factors](Element& element, int64_t channel) {
    element = static_cast<Element>(static_cast<double>(element) * factors[channel]);
  });
}

}  // namespace

Tensor scaled(const Tensor& weight, const ChannelLayout& layout, std::vector<double> factors) {
  return Tensor::deferred(weight.dtype(), weight.shape(), [=, factors = std::move(factors)](std::span<char> bytes) {
    weight.copy_to(bytes);
    if (weight.dtype() == DType::Float32) scale<float>(bytes, layout, factors.data());
    if (weight.dtype() == DType::Float64) scale<double>(bytes, layout, factors.data());
    if (weight.dtype() == DType::Float16) scale<_Float16>(bytes, layout, factors.data());
  });
}

bool survives_scaling(const Tensor& weight, const ChannelLayout& layout, const std::vector<double>& factors) {
  if (weight.dtype() != DType::Float16) return weight.dtype() == DType::Float32 || weight.dtype() == DType::Float64;
  std::string bytes = weight.bytes();
  std::vector<double> largest(factors.size());
  for_each_element<_Float16>(bytes, layout, [&](_Float16 element, int64_t channel) {
    largest[channel] = std::max(largest[channel], std::abs(static_cast<double>(element) * factors[channel]));
  });
  return std::ranges::all_of(
      largest, [](double size) { return size == 0 || (size >= smallest_normal_half && size <= largest_half); });
}

}  // namespace onnxcut
