#include "ops/pooling.h"

#include <algorithm>

namespace onnxcut {
namespace {

bool is_pool(const Node& node) { return node.is({Op::MaxPool, Op::AveragePool, Op::LpPool}); }

int64_t extent_of(const Window& window, size_t axis) { return (window.kernel[axis] - 1) * window.dilations[axis] + 1; }

// A new symbol where the shape is not known.
Dim spatial_size(const Value* input, size_t axis) {
  return input->shape() && axis + 2 < input->shape()->size() ? (*input->shape())[axis + 2] : Dim(Symbol{});
}

// The padding of one axis, both sides together, under SAME_UPPER or SAME_LOWER. It is negative where windows skip the
// end, and absent where it depends on an unknown size.
std::optional<int64_t> total_padding(const Node& node, const Window& window, size_t axis) {
  const int64_t stride = window.strides[axis];
  const int64_t extent = extent_of(window, axis);
  if (node.op() == Op::ConvTranspose)
    return extent + node.get_ints("output_padding", Ints(window.kernel.size())).at(axis) - stride;
  if (stride == 1) return extent - 1;
  const Dim size = spatial_size(node.input(0), axis);
  if (const auto fixed = size.constant()) return ((*fixed + stride - 1) / stride - 1) * stride + extent - *fixed;
  if (extent == 1 && !is_pool(node)) return 0;
  // A size such as 2*n leaves the same remainder whatever n is.
  return exact_div(size, stride) ? std::optional(extent - stride) : std::nullopt;
}

// The most that a window reaches past the end of the data along one axis.
int64_t reach_past_data(const Window& window, bool ceil_mode, const Value* input, size_t axis) {
  const int64_t stride = window.strides[axis];
  const int64_t extent = extent_of(window, axis);
  const int64_t end_pad = window.pads[window.kernel.size() + axis];
  // Pools refuse empty images.
  const Dim room = max(spatial_size(input, axis), 1) + window.pads[axis] + end_pad - extent;
  const Dim last_start = (ceil_mode ? ceil_div(room, stride) : floor_div(room, stride)) * stride;
  const auto overhang = (last_start - room).constant();
  if (!overhang) return std::min(end_pad + (ceil_mode ? stride - 1 : 0), extent - 1);
  // A last window that would start in the padding is dropped.
  return end_pad + *overhang - (end_pad + *overhang >= extent ? stride : 0);
}

}  // namespace

bool same_pads_vary(const Node& node, const Window& window) {
  return std::ranges::any_of(iota(std::ssize(window.kernel)),
                             [&](int64_t axis) { return !total_padding(node, window, axis); });
}

std::optional<Ints> same_pads(const Node& node, const Window& window) {
  const size_t rank = window.kernel.size();
  Ints pads(2 * rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto total = total_padding(node, window, axis);
    // ONNX Runtime's pools ignore dilations here, and it crops where the specification would not pad.
    if (!total || (is_pool(node) && window.dilations[axis] > 1 && window.kernel[axis] > 1)) return std::nullopt;
    if (*total < 0) {
      const int64_t shift = window.auto_pad == "SAME_UPPER" ? *total / 2 : (*total + 1) / 2;
      if (shift != 0 || node.op() == Op::ConvTranspose) return std::nullopt;
      continue;
    }
    pads[axis] = window.auto_pad == "SAME_UPPER" ? *total / 2 : *total - *total / 2;
    pads[axis + rank] = *total - pads[axis];
  }
  return pads;
}

bool counts_padding_correctly(const Window& window, bool ceil_mode, const Value* input, int64_t opset) {
  const size_t rank = window.kernel.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t reach = reach_past_data(window, ceil_mode, input, axis);
    const int64_t counted = opset < 19 ? reach : std::min(reach, window.pads[2 * axis + 1]);
    if (counted != std::min(reach, window.pads[rank + axis])) return false;
  }
  return true;
}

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
  auto window = pool.get_int("ceil_mode") != 0 ? explicit_window_of(pool) : std::nullopt;
  const auto* before = pool.input(0)->shape();
  if (!window || !before || before->size() != window->kernel.size() + 2 || !fits_pool(*window)) return std::nullopt;
  const size_t rank = window->kernel.size();
  const bool counts_padding = pool.get_int("count_include_pad") != 0 || pool.op() == Op::LpPool;
  bool drops_a_window = false;
  for (size_t i = 0; i < rank; ++i) {
    const auto size = (*before)[i + 2].constant();
    const int64_t stride = window->strides[i];
    const int64_t extent = extent_of(*window, i);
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
