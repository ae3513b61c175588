#include "onnxcut/ops/views.h"

#include <algorithm>
#include <limits>

namespace onnxcut {
namespace {

std::optional<Shape> known_dims(const Value* value) {
  if (value && value->facts.elements) return value->facts.elements;
  const auto numbers = known_ints(value);
  return numbers ? std::optional(to_dims(*numbers)) : std::nullopt;
}

// A list that old opsets keep in an attribute and newer ones in an input; empty where it is in neither.
std::optional<Shape> operand(const Node& node, std::string_view attribute, size_t input) {
  return node.input(input) ? known_dims(node.input(input)) : to_dims(node.get_ints(attribute));
}

std::optional<Ints> constant_operand(const Node& node, std::string_view attribute, size_t input) {
  const auto dims = operand(node, attribute, input);
  return dims ? constants(*dims) : std::nullopt;
}

const Shape* input_shape(const Node& node, size_t index = 0) {
  return node.input(index) ? node.input(index)->shape() : nullptr;
}

std::optional<int64_t> input_rank(const Node& node) { return node.input(0) ? node.input(0)->rank() : std::nullopt; }

// In their order; absent where one is out of range or stands twice.
std::optional<Ints> normalize_axes(Ints axes, std::optional<int64_t> rank) {
  for (int64_t& axis : axes) {
    const auto normal = normalize_axis(axis, rank);
    if (!normal) return std::nullopt;
    axis = *normal;
  }
  Ints sorted = axes;
  std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) == sorted.end() ? std::optional(axes) : std::nullopt;
}

std::optional<Ints> unit_axes(const Shape* shape) {
  if (!shape) return std::nullopt;
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(*shape); ++axis) {
    if ((*shape)[axis] == 1) {
      axes.push_back(axis);
    } else if (!provably_ne((*shape)[axis], 1)) {
      return std::nullopt;
    }
  }
  return axes;
}

// A Slice's start or end, counted from the front and clamped to [low, high].
std::optional<Dim> slice_bound(const Dim& bound, const Dim& size, const Dim& low, const Dim& high) {
  // No axis is this long, and sums with such numbers would overflow.
  constexpr int64_t beyond_any_size = int64_t{1} << 60;
  if (bound.bounds().low >= beyond_any_size) return high;
  if (bound.bounds().high <= -beyond_any_size) return min(low, high);
  if (provably_le(0, bound)) return min(bound, high);
  // A bound of 0 counts from the front. That makes no difference to x[-n:] where the axis is empty whenever n is 0.
  const bool counts_from_back = provably_lt(bound, 0) || (provably_le(bound, 0) && exact_div(size, bound * -1));
  if (counts_from_back) return min(max(bound + size, low), high);
  return std::nullopt;
}

std::optional<SliceRange> slice_range(int64_t axis, const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0 || step < -unbounded) return std::nullopt;
  // ONNX Runtime reads these two as "to the very end" in either direction; the specification does not.
  if (step < 0 && (end == unbounded || end == std::numeric_limits<int32_t>::max())) return std::nullopt;
  const Dim last = step > 0 ? size : size - 1;
  const auto first = slice_bound(start, size, 0, last);
  const auto stop = slice_bound(end, size, step > 0 ? 0 : -1, last);
  if (!first || !stop) return std::nullopt;
  const Dim span = max(step > 0 ? *stop - *first : *first - *stop, 0);
  return SliceRange{axis, *first, ceil_div(span, std::abs(step)), step};
}

}  // namespace

std::optional<Ints> known_ints(const Value* value) {
  if (!value) return std::nullopt;
  if (value->facts.elements) return constants(*value->facts.elements);
  const Tensor* tensor = value->constant();
  if (!tensor || (!is_integer(tensor->dtype()) && tensor->dtype() != DType::Bool)) return std::nullopt;
  return tensor->ints();
}

std::optional<double> uniform_value(const Value* value) {
  return value && value->constant() ? value->constant()->uniform() : std::nullopt;
}

std::optional<double> scalar_value(const Value* value) {
  return value && value->constant() && value->constant()->size() == 1 ? uniform_value(value) : std::nullopt;
}

std::optional<int64_t> normalize_axis(int64_t axis, std::optional<int64_t> rank) {
  if (axis < 0 && rank) axis += *rank;
  return axis >= 0 && axis < rank.value_or(unbounded) ? std::optional(axis) : std::nullopt;
}

std::optional<int64_t> axis_of(const Node& node) { return normalize_axis(node.get_int("axis"), input_rank(node)); }

std::optional<Ints> axes_of(const Node& node) {
  auto axes = constant_operand(node, "axes", 1);
  auto rank = input_rank(node);
  if (!axes) return std::nullopt;
  if (node.op() == Op::Unsqueeze) {
    if (rank) *rank += std::ssize(*axes);
  } else if (axes->empty() && node.op() == Op::Squeeze) {
    // With an empty list, runtimes squeeze everything and stock inference nothing.
    auto units = unit_axes(input_shape(node));
    return (node.input(1) || node.attribute("axes")) && units != Ints{} ? std::nullopt : units;
  } else if (axes->empty() && node.get_int("noop_with_empty_axes") == 0) {
    return rank ? std::optional(iota(*rank)) : std::nullopt;
  }
  axes = normalize_axes(std::move(*axes), rank);
  if (axes) std::ranges::sort(*axes);
  return axes;
}

std::optional<Ints> permutation_of(const Node& transpose) {
  const auto rank = input_rank(transpose);
  if (const Ints* given = transpose.find<Ints>("perm")) {
    const bool fits = rank.value_or(std::ssize(*given)) == std::ssize(*given);
    return fits && std::ranges::is_permutation(*given, iota(std::ssize(*given))) ? std::optional(*given) : std::nullopt;
  }
  if (!rank) return std::nullopt;
  Ints reversed = iota(*rank);
  std::ranges::reverse(reversed);
  return reversed;
}

std::optional<Shape> split_sizes_of(const Node& split) {
  const auto count = std::ssize(split.outputs());
  auto sizes = operand(split, "split", 1);
  if (!sizes || !sizes->empty()) return sizes && std::ssize(*sizes) == count ? sizes : std::nullopt;
  const auto axis = axis_of(split);
  if (!axis || !input_shape(split) || count == 0) return std::nullopt;
  const Dim& total = (*input_shape(split))[*axis];
  const bool may_be_uneven = split.attribute("num_outputs") != nullptr;
  sizes->assign(count, may_be_uneven ? ceil_div(total, count) : floor_div(total, count));
  if (may_be_uneven) sizes->back() = total - sizes->front() * (count - 1);
  return sizes;
}

std::optional<Dim> k_of(const Node& top_k) {
  if (const auto* k = top_k.find<int64_t>("k")) return *k;
  const auto k = known_dims(top_k.input(1));
  return k && k->size() == 1 ? std::optional(k->front()) : std::nullopt;
}

std::optional<SliceOperands> slice_operands_of(const Node& slice) {
  SliceOperands result{operand(slice, "starts", 1), operand(slice, "ends", 2)};
  auto axes = constant_operand(slice, "axes", 3);
  auto steps = constant_operand(slice, "steps", 4);
  const auto length = result.starts ? Ints{std::ssize(*result.starts)} : slice.input(1)->sizes().value_or(Ints{});
  if (!axes || !steps || length.size() != 1) return std::nullopt;
  const int64_t count = length[0];
  if (count > input_rank(slice).value_or(64)) return std::nullopt;
  axes = normalize_axes(axes->empty() ? iota(count) : *axes, input_rank(slice));
  if (steps->empty()) steps->assign(count, 1);
  if (!axes || std::ssize(*axes) != count || std::ssize(*steps) != count) return std::nullopt;
  if (result.ends && std::ssize(*result.ends) != count) return std::nullopt;
  result.axes = std::move(*axes);
  result.steps = std::move(*steps);
  return result;
}

std::optional<std::vector<SliceRange>> slice_ranges_of(const Node& slice) try {
  const auto operands = slice_operands_of(slice);
  if (!operands || !operands->starts || !operands->ends || !input_shape(slice)) return std::nullopt;
  std::vector<SliceRange> ranges;
  for (size_t i = 0; i < operands->axes.size(); ++i) {
    const int64_t axis = operands->axes[i];
    const auto range = slice_range(axis, (*input_shape(slice))[axis], (*operands->starts)[i], (*operands->ends)[i],
                                   operands->steps[i]);
    if (!range) return std::nullopt;
    ranges.push_back(*range);
  }
  return ranges;
} catch (const DimOverflow&) {
  return std::nullopt;
}

std::optional<Padding> padding_of(const Node& pad) {
  const auto pads = operand(pad, "pads", 1);
  if (!pads || (pad.input(3) && !input_rank(pad))) return std::nullopt;
  const int64_t rank = input_rank(pad).value_or(std::ssize(*pads) / 2);
  auto axes = pad.input(3) ? known_ints(pad.input(3)) : iota(rank);
  if (axes) axes = normalize_axes(*axes, rank);
  if (!axes || pads->size() != 2 * axes->size()) return std::nullopt;
  Padding result{Shape(rank), Shape(rank), pad.get_string("mode"),
                 pad.input(2) ? scalar_value(pad.input(2)) : pad.get_float("value")};
  for (size_t i = 0; i < axes->size(); ++i) {
    result.before[(*axes)[i]] = (*pads)[i];
    result.after[(*axes)[i]] = (*pads)[i + axes->size()];
  }
  return result;
}

std::optional<ClipBounds> clip_bounds_of(const Node& clip) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto low = clip.input(1) ? scalar_value(clip.input(1)) : clip.get_float("min", -infinity);
  const auto high = clip.input(2) ? scalar_value(clip.input(2)) : clip.get_float("max", infinity);
  return low && high ? std::optional(ClipBounds{*low, *high}) : std::nullopt;
}

std::optional<Window> window_of(const Node& node) {
  Ints kernel = node.get_ints("kernel_shape");
  if (const Shape* weight = input_shape(node, node.op() == Op::QLinearConv ? 3 : 1); kernel.empty() && weight) {
    if (weight->size() > 2) kernel = constants({weight->begin() + 2, weight->end()}).value_or(Ints{});
  }
  const size_t rank = kernel.size();
  Window window{std::move(kernel), node.get_ints("strides", Ints(rank, 1)), node.get_ints("dilations", Ints(rank, 1)),
                node.get_ints("pads", Ints(2 * rank, 0)), node.get_string("auto_pad")};
  if (window.auto_pad.empty()) window.auto_pad = "NOTSET";
  const auto is_valid = [rank](const Ints& list) { return list.size() == rank && std::ranges::min(list) > 0; };
  if (rank == 0 || window.pads.size() != 2 * rank) return std::nullopt;
  if (!is_valid(window.kernel) || !is_valid(window.strides) || !is_valid(window.dilations)) return std::nullopt;
  return window;
}

ResizeOperands resize_operands_of(const Node& resize) {
  const auto given = [&resize](size_t index) {
    Value* value = resize.input(index);
    return value && value->sizes() != Ints{0} ? value : nullptr;
  };
  return resize.inputs().size() <= 2 ? ResizeOperands{given(1)} : ResizeOperands{given(2), given(3)};
}

std::optional<Tensor> tensor_of(const Node& constant) {
  if (const auto* tensor = constant.find<Tensor>("value")) return *tensor;
  if (const auto* one = constant.find<int64_t>("value_int")) return Tensor::of<int64_t>({}, {*one});
  if (const auto* one = constant.find<float>("value_float")) return Tensor::of<float>({}, {*one});
  if (const auto* one = constant.find<std::string>("value_string")) return Tensor::from_strings({}, {*one});
  if (const auto* list = constant.find<Ints>("value_ints")) return Tensor::of({std::ssize(*list)}, *list);
  if (const auto* list = constant.find<std::vector<float>>("value_floats"))
    return Tensor::of({std::ssize(*list)}, *list);
  if (const auto* list = constant.find<std::vector<std::string>>("value_strings")) {
    return Tensor::from_strings({std::ssize(*list)}, *list);
  }
  return std::nullopt;
}

}  // namespace onnxcut
