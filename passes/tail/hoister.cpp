#include "tail/hoister.h"

#include <algorithm>
#include <numeric>

#include "analysis/working_axes.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "tail/reshaped_axis.h"
#include "tail/tensors.h"

namespace onnxcut {
namespace {

/// The axes along which a node of a head's decoding works, and whether they stay in its result.
struct WorkingAxes {
  Ints axes;
  bool are_kept = true;
};

std::optional<WorkingAxes> decoding_axes(const Node& node) {
  using enum Op;
  if (is_reduction(node.op()) && !axes_of(node)) return std::nullopt;
  if (is_reduction(node.op()) || node.op() == ArgMax)
    return WorkingAxes{working_axes(node).value(), node.get_int("keepdims") != 0};
  if (node.is({Softmax, Split})) return WorkingAxes{working_axes(node).value()};
  if (const auto bounds = node.op() == Slice ? slice_operands_of(node) : std::nullopt) return WorkingAxes{bounds->axes};
  if (node.op() == Gather && node.input(1)->rank() == 1) return WorkingAxes{{axis_of(node).value()}};
  // The Conv of YOLO's DFL, a weighted sum over the bins.
  const std::optional<Window> window = node.op() == Conv ? window_of(node) : std::nullopt;
  const auto is = [](const Ints& list, int64_t number) { return std::ranges::count(list, number) == std::ssize(list); };
  if (window && is(window->kernel, 1) && is(window->strides, 1) && is(window->pads, 0) &&
      size_of(node.output(), 1) == 1)
    return WorkingAxes{{1}};
  return std::nullopt;
}

}  // namespace

const Node* Hoister::producer_of(const Value* x) {
  const Node* node = visits_left_-- > 0 ? x->producer() : nullptr;
  const auto is_static = [](const Value* operand) { return !operand || operand->sizes(); };
  return node && x->sizes() && std::ranges::all_of(node->inputs(), is_static) ? node : nullptr;
}

std::optional<Hoister::Span> Hoister::span_of(const Value& x) {
  const Node* node = x.producer();
  if (!node || !node->is({Op::Slice, Op::Split}) || !x.sizes() || !node->input(0)->sizes()) return std::nullopt;
  if (node->op() == Op::Split) {
    const Ints parts = constants(split_sizes_of(*node).value()).value();
    const int64_t start = std::accumulate(parts.begin(), parts.begin() + static_cast<ptrdiff_t>(x.index()), int64_t{0});
    return Span{node->input(0), axis_of(*node).value(), start, start + parts[x.index()]};
  }
  const std::vector<SliceRange> ranges = slice_ranges_of(*node).value_or(std::vector<SliceRange>{});
  if (ranges.size() != 1 || ranges[0].step != 1 || !ranges[0].start.is_constant()) return std::nullopt;
  const int64_t start = ranges[0].start.constant().value();
  return Span{node->input(0), ranges[0].axis, start, start + size_of(&x, ranges[0].axis)};
}

Value* Hoister::on_operands(const Node& node, int64_t axis, const AlongAxis& apply) {
  Values inputs = node.inputs();
  if (is_reshaping(node.op())) {
    const std::optional<int64_t> own = axis_before_reshape(node, axis);
    if (!own) return nullptr;
    Value* inner = apply(inputs[0], *own);
    Ints sizes = node.output()->sizes().value();
    sizes[axis] = size_of(inner, *own);
    return build_.reshape(inner, sizes);
  }
  if (node.op() == Op::Transpose) {
    inputs[0] = apply(inputs[0], permutation_of(node).value()[axis]);
  } else if (keeps_order_(node.op())) {
    inputs[0] = apply(inputs[0], axis);
  } else if (node.op() == Op::Concat && axis_of(node) != axis) {
    std::erase_if(inputs, [](const Value* input) { return element_count(input->sizes().value()) == 0; });
    for (Value*& input : inputs) input = apply(input, axis);
  } else {
    return nullptr;
  }
  return build_.copy(node, inputs).output();
}

Value* Hoister::sliced(const Span& span) {
  const auto& [x, axis, start, end] = span;
  const Node* node = end - start < size_of(x, axis) ? producer_of(x) : nullptr;
  if (const std::optional<Span> outer = node ? span_of(*x) : std::nullopt; outer && outer->axis == axis)
    return sliced({outer->source, axis, outer->start + start, outer->start + end});
  if (node && node->op() == Op::Concat && axis_of(*node) == axis) {
    Values pieces;
    int64_t offset = 0;
    for (Value* input : node->inputs()) {
      const int64_t first = std::max<int64_t>(start - offset, 0), last = std::min(end - offset, size_of(input, axis));
      if (first < last) pieces.push_back(sliced({input, axis, first, last}));
      offset += size_of(input, axis);
    }
    return build_.concat(pieces, axis);
  }
  const auto apply = [&](Value* operand, int64_t along) { return sliced({operand, along, span.start, span.end}); };
  Value* moved = node ? on_operands(*node, axis, apply) : nullptr;
  return moved ? moved : build_.narrow(x, axis, start, end);
}

Value* Hoister::through_views(Value* x, const std::function<Value*(Value*)>& replace) {
  using enum Op;
  const Node* node = producer_of(x);
  if (!node || !(is_reshaping(node->op()) || node->is({Concat, Gather, GatherElements, Slice, Split, Transpose})))
    return replace(x);
  Values inputs = node->inputs();
  for (size_t i = 0; i < (node->op() == Concat ? inputs.size() : 1); ++i) {
    inputs[i] = through_views(inputs[i], replace);
    if (!inputs[i]) return nullptr;
  }
  return build_.copy(*node, inputs).output(x->index());
}

Value* Hoister::logits_of(Value* scores) {
  return through_views(scores,
                       [](Value* x) { return x->producer_if(Op::Sigmoid) ? x->producer()->input(0) : nullptr; });
}

Value* Hoister::unpacked(Value* x) {
  if (const std::optional<Span> span = span_of(*x))
    return sliced({unpacked(span->source), span->axis, span->start, span->end});
  const Node* node = producer_of(x);
  if (!node || !(is_reshaping(node->op()) || node->op() == Op::Transpose)) return x;
  Values inputs = node->inputs();
  inputs[0] = unpacked(inputs[0]);
  return inputs == node->inputs() ? x : build_.copy(*node, inputs).output();
}

Value* Hoister::gathered(Value* x, Value* indices, int64_t axis) {
  Value*& result = gathers_[{x, indices, axis}];
  const Node* node = result ? nullptr : producer_of(x);
  if (node) result = gathered_before(*node, *x, indices, axis);
  if (!result) result = build_.gather(x, indices, axis);
  return result;
}

Value* Hoister::gathered_before(const Node& node, const Value& result, Value* indices, int64_t axis) {
  Values inputs = node.inputs();
  if (is_elementwise(node.op()) && node.op() != Op::Identity) {
    for (Value*& input : inputs) {
      const int64_t own = input ? axis - *result.rank() + *input->rank() : -1;
      if (own >= 0 && size_of(input, own) > 1) input = gathered(input, indices, own);
    }
    return inputs == node.inputs() ? nullptr : build_.copy(node, inputs).output();
  }
  const std::optional<WorkingAxes> work = decoding_axes(node);
  if (!work) return on_operands(node, axis, [&](Value* x, int64_t along) { return gathered(x, indices, along); });
  for (const int64_t worked : work->axes) {
    if (work->are_kept && worked == axis) return nullptr;
    if (!work->are_kept && worked <= axis) ++axis;
  }
  inputs[0] = gathered(inputs[0], indices, axis);
  return build_.copy(node, inputs).output(result.index());
}

}  // namespace onnxcut
