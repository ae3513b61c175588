#include "onnxcut/ops/pooling.h"

#include <algorithm>

namespace onnxcut {

std::optional<Window> explicit_window_of(const Node& node) {
  auto window = window_of(node);
  if (!window || (window->auto_pad != "NOTSET" && window->auto_pad != "VALID")) return std::nullopt;
  if (window->auto_pad == "VALID" && std::ranges::max(window->pads) != 0) return std::nullopt;
  return std::ranges::min(window->pads) >= 0 ? window : std::nullopt;
}

bool fits_pool(const Window& window) {
  for (size_t i = 0; i < window.pads.size(); ++i) {
    if (window.pads[i] >= window.kernel[i % window.kernel.size()]) return false;
  }
  return true;
}

std::optional<Attributes> without_dropped_window(const Node& pool) {
  auto window = pool.get_int("ceil_mode", 0) != 0 ? explicit_window_of(pool) : std::nullopt;
  const auto* before = pool.input(0)->shape();
  if (!window || !before || before->size() != window->kernel.size() + 2 || !fits_pool(*window)) return std::nullopt;
  const size_t rank = window->kernel.size();
  const bool counts_padding = pool.get_int("count_include_pad", 0) != 0 || pool.op() == Op::LpPool;
  bool drops_a_window = false;
  for (size_t i = 0; i < rank; ++i) {
    const auto size = (*before)[i + 2].constant();
    const int64_t stride = window->strides[i];
    const int64_t extent = (window->kernel[i] - 1) * window->dilations[i] + 1;
    int64_t& end_pad = window->pads[rank + i];
    if (!size) {
      // With this much padding, rounding down gives the same windows at every size that has room for one.
      const int64_t wider = std::min(end_pad + stride - 1, extent - 1);
      if ((wider > end_pad && counts_padding) || window->pads[i] + 1 + wider < extent) return std::nullopt;
      end_pad = wider;
      continue;
    }
    const int64_t data_end = window->pads[i] + *size;
    if (data_end + end_pad < extent) return std::nullopt;
    const int64_t last_start = (data_end + end_pad - extent + stride - 1) / stride * stride;
    const int64_t overhang = last_start + extent - data_end - end_pad;
    if (last_start >= data_end) {
      // Rounding down drops it too, unless it lies wholly in the written padding, which is too narrow for that.
      drops_a_window = true;
    } else if (overhang > 0) {
      if (counts_padding) return std::nullopt;
      end_pad += overhang;
    }
  }
  if (!drops_a_window || !fits_pool(*window)) return std::nullopt;
  Attributes attributes = pool.attributes();
  std::erase_if(attributes,
                [](const Attribute& a) { return a.name == "ceil_mode" || a.name == "pads" || a.name == "auto_pad"; });
  attributes.push_back({"pads", window->pads});
  return attributes;
}

}  // namespace onnxcut
