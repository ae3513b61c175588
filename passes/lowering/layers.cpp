// Operators of networks that chips lack, in terms of operators that they have.
#include <algorithm>
#include <cmath>

#include "eval/evaluate.h"
#include "lowering/rewrites.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "opset/decompose/extent.h"

namespace onnxcut::lowering {
namespace {

constexpr size_t max_slices = 64;

/// x[start : start + count * step : step] along one axis, as the first of each group of `step` elements.
Value* every_nth(Builder& build, Value* x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  if (step == 1 || count == 1) return build.narrow(x, axis, start, start + count);
  Ints sizes = *x->sizes();
  if (count * step > sizes[axis]) {
    const int64_t last = start + (count - 1) * step;
    return build.concat({every_nth(build, x, axis, start, count - 1, step), build.narrow(x, axis, last, last + 1)},
                        axis);
  }
  // Where the last group would reach past the end, all groups start earlier.
  const int64_t first = std::min(start, sizes[axis] - count * step);
  const int64_t inner = element_count({sizes.begin() + axis + 1, sizes.end()}), offset = (start - first) * inner;
  Value* groups = build.reshape(build.narrow(x, axis, first, first + count * step),
                                {axis > 0 ? sizes[0] : 1, -1, count, step * inner});
  sizes[axis] = count;
  return build.reshape(build.narrow(groups, 3, offset, offset + inner), sizes);
}

/// The weights of a 1 x 1 Conv that resizes its channels as `resize` does `axis`: the resized identity matrix.
std::optional<Tensor> resampling_weights(Builder& build, const Node& resize, int64_t axis, std::optional<float> scale) {
  const int64_t from = size_of(resize.input(0), axis), to = size_of(resize.output(), axis);
  Ints identity(from * from);
  for (int64_t i = 0; i < from; ++i) identity[i * from + i] = 1;
  Attributes attributes = resize.attributes();
  std::erase_if(attributes, [](const Attribute& attribute) { return attribute.name == "axes"; });
  const auto floats = [&](const std::vector<double>& values) {
    return build.constant(Tensor::from_doubles(DType::Float32, {std::ssize(values)}, values));
  };
  Value* omitted = build.opset() < 13 ? floats({}) : nullptr;
  Value* image = build.constant(Tensor::from_ints(DType::Float32, {1, 1, from, from}, identity));
  const Values operands = scale ? Values{image, omitted, floats({1, 1, *scale, 1})}
                                : Values{image, omitted, omitted, build.ints({1, 1, to, from})};
  const auto results = evaluate(build.model(), build.node(Op::Resize, operands, attributes));
  return results ? std::optional(results->front().reshaped({to, from, 1, 1})) : std::nullopt;
}

}  // namespace

Replacement gather_by_slices(Node& gather, Builder& build) {
  Value* x = gather.input(0);
  const std::optional<Ints> indices = known_ints(gather.input(1));
  if (!indices || indices->empty() || !axis_of(gather) || !x->shape() || !gather.input(1)->sizes()) return no_match;
  const int64_t axis = *axis_of(gather);
  const std::optional<int64_t> size = (*x->shape())[axis].constant();
  // Along an axis of symbolic size, a run may count from the end.
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (int64_t index : *indices) {
    if (index < -size.value_or(INT32_MAX) || index >= size.value_or(INT32_MAX)) return no_match;
    if (index < 0) index += size.value_or(0);
    if (runs.empty() || runs.back().second != index || index == 0) runs.emplace_back(index, index);
    ++runs.back().second;
  }
  if (runs.size() > max_slices) return no_match;
  Values parts;
  for (const auto& [start, end] : runs) parts.push_back(build.narrow(x, axis, start, end == 0 ? unbounded : end));
  decompose::Extents sizes = decompose::extents_of(x);
  const Ints picked = *gather.input(1)->sizes();
  sizes.insert(sizes.erase(sizes.begin() + axis), picked.begin(), picked.end());
  return decompose::reshape(build, build.concat(parts, axis), sizes);
}

Replacement slice_without_steps(Node& slice, Builder& build) {
  const auto ranges = slice_ranges_of(slice);
  if (!ranges || element_count(*slice.output()->sizes()) == 0 || feeds_only_focus(slice)) return no_match;
  if (std::ranges::any_of(*ranges, [](const SliceRange& range) { return range.step < 0; })) return no_match;
  Value* x = slice.input(0);
  for (const auto& [axis, start, count, step] : *ranges) {
    x = every_nth(build, x, axis, start.constant().value(), count.constant().value(), step);
  }
  return x;
}

Replacement lower_block_move(Node& node, Builder& build) {
  const Ints in = *node.input(0)->sizes(), out = *node.output()->sizes();
  if (element_count(in) == 0) return no_match;
  const int64_t block = node.get_int("blocksize");
  const auto moved = [&](const Ints& sizes, const Ints& order) {
    return build.reshape(build.transpose(build.reshape(node.input(0), sizes), order), out);
  };
  if (node.op() == Op::SpaceToDepth) return moved({in[0], in[1], out[2], block, out[3], block}, {0, 3, 5, 1, 2, 4});
  const auto* mode = node.find<std::string>("mode");
  return mode && *mode == "CRD" ? moved({in[0], out[1], block, block, in[2], in[3]}, {0, 1, 4, 2, 5, 3})
                                : moved({in[0], block, block, out[1], in[2], in[3]}, {0, 3, 4, 1, 5, 2});
}

Replacement lower_sum(Node& node, Builder& build) {
  Value* sum = node.input(0);
  for (size_t i = 1; i < node.inputs().size(); ++i) sum = build.op(Op::Add, {sum, node.input(i)});
  return node.op() == Op::Sum ? sum : build.with(Op::Div, sum, static_cast<double>(node.inputs().size()));
}

Replacement lower_by_product(Node& node, Builder& build) {
  Value* x = node.input(0);
  if (!is_float(x->dtype())) return no_match;
  if (node.op() == Op::Pow) {
    const bool squares = scalar_value(node.input(1)) == 2 && x->sizes() == node.output()->sizes();
    return squares ? build.op(Op::Mul, {x, x}) : nullptr;
  }
  const Tensor* divisor = node.input(1)->constant();
  if (!divisor || x->dtype() != DType::Float32) return no_match;
  std::vector<double> factors = divisor->doubles();
  for (double& factor : factors) {
    factor = 1 / factor;
    if (!std::isnormal(static_cast<float>(factor))) return no_match;
  }
  return build.op(Op::Mul, {x, build.constant(Tensor::from_doubles(x->dtype(), divisor->shape(), factors))});
}

Replacement swap_sum_and_mean(Node& node, Builder& build) {
  Value* x = node.input(0);
  const std::optional<Ints> axes = axes_of(node);
  if (!axes || x->dtype() != DType::Float32 || element_count(*x->sizes()) == 0) return no_match;
  const int64_t count = element_count(*x->sizes()) / element_count(*node.output()->sizes());
  const auto terms = static_cast<double>(count);
  const bool is_sum = node.op() == Op::ReduceSum;
  Value* other = build.reduce(is_sum ? Op::ReduceMean : Op::ReduceSum, x, *axes, node.get_int("keepdims") != 0);
  return build.with(Op::Mul, other, is_sum ? terms : 1 / terms);
}

std::optional<Ints> padding_read_by(const Node& pool) {
  const std::optional<Window> window = window_of(pool);
  const std::optional<Ints> in = pool.input(0)->sizes(), out = pool.output()->sizes();
  if (!window || window->auto_pad != "NOTSET" || !in || !out) return std::nullopt;
  Ints pads = window->pads;
  const size_t axes = window->kernel.size();
  for (size_t i = 0; i < axes; ++i) {
    const int64_t reach = ((*out)[i + 2] - 1) * window->strides[i] + (window->kernel[i] - 1) * window->dilations[i] + 1;
    pads[axes + i] = std::max<int64_t>(reach - pads[i] - (*in)[i + 2], 0);
  }
  return pads;
}

Replacement pad_before_pool(Node& pool, Builder& build) {
  const std::optional<Ints> read = padding_read_by(pool);
  if (!read || pool.output(1)) return no_match;
  const Window window = window_of(pool).value();
  // Zeros and copies of the edge change no maximum, provided that each window also covers the edge itself.
  if (std::ranges::any_of(window.dilations, [](int64_t dilation) { return dilation != 1; })) return no_match;
  const bool averages = pool.op() == Op::AveragePool;
  if (averages &&
      (pool.get_int("count_include_pad") == 0 || !std::ranges::equal(*read, window.pads, std::less_equal())))
    return no_match;
  Ints pads = *read;
  for (const size_t place : {window.kernel.size(), size_t{0}}) pads.insert(pads.begin() + place, 2, 0);
  Value* padded = build.pad(pool.input(0), pads, averages || range_of(pool.input(0)).low >= 0 ? "constant" : "edge");
  return build.op(pool.op(), {padded}, {{"kernel_shape", window.kernel}, {"strides", window.strides}});
}

Replacement resize_by_convolutions(Node& resize, Builder& build) {
  Value* x = resize.input(0);
  const auto* policy = resize.find<std::string>("keep_aspect_ratio_policy");
  const Value* scales = resize_operands_of(resize).scales;
  if (x->rank() != 4 || x->dtype() != DType::Float32 || element_count(*x->sizes()) == 0 ||
      (scales && !scales->constant()) || !resize.output()->sizes() || (policy && *policy != "stretch") ||
      resize.get_string("coordinate_transformation_mode").starts_with("tf_"))
    return no_match;
  const Ints* named = resize.find<Ints>("axes");
  const Ints axes = named ? *named : iota(4);
  std::vector<std::pair<int64_t, Tensor>> steps;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = normalize_axis(axes[i], 4).value();
    const auto scale = scales ? std::optional<float>(scales->constant()->doubles().at(i)) : std::nullopt;
    if (size_of(x, axis) == size_of(resize.output(), axis)) {
      // A scale such as 1.1 may keep a size and yet move the samples, which resizing this axis alone would not show.
      if (scale.value_or(1) != 1) return no_match;
      continue;
    }
    const std::optional<Tensor> weights = resampling_weights(build, resize, axis, scale);
    if (!weights) return no_match;
    steps.emplace_back(axis, *weights);
  }
  for (const auto& [axis, weights] : steps) {
    Ints swap = iota(4);
    std::swap(swap[1], swap[axis]);
    x = build.transpose(build.op(Op::Conv, {build.transpose(x, swap), build.constant(weights)}), swap);
  }
  return x;
}

// Powers of two round nothing. A factor of 1 would be removed before it helps.
Replacement scale_attention_scores(Node& softmax, Builder& build) {
  const Node& product = *softmax.input(0)->producer();
  Value* doubled = build.op(Op::MatMul, {build.with(Op::Mul, product.input(0), 2), product.input(1)});
  return build.copy(softmax, {build.with(Op::Mul, doubled, 0.5)}).output();
}

Replacement normalize_planes(Node& norm, Builder& build) {
  const Ints sizes = *norm.input(0)->sizes();
  if (element_count(sizes) == 0) return no_match;
  Value* planes = build.reshape(norm.input(0), {sizes[0], sizes[1], 1, -1});
  return build.reshape(build.copy(norm, {planes, norm.input(1), norm.input(2)}).output(), sizes);
}

}  // namespace onnxcut::lowering
