// Filtering and sorting, which create most data-dependent sizes.
#include <algorithm>
#include <cmath>

#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// Whether the mask is true only where the keys are greater than something, so that they are neither -inf nor NaN.
bool is_threshold_on(const Value* mask, const Value* keys, int depth = 8) {
  const Node* test = unreshaped(mask)->producer();
  if (!test || depth == 0 || !test->is({Op::And, Op::Greater})) return false;
  const auto covers = [&](const Value* input) {
    return element_count(input->sizes().value()) == element_count(mask->sizes().value());
  };
  if (test->op() == Op::Greater) return unreshaped(test->input(0)) == unreshaped(keys) && covers(keys);
  return std::ranges::any_of(
      test->inputs(), [&](const Value* input) { return covers(input) && is_threshold_on(input, keys, depth - 1); });
}

// Replaces NaN by `last`. A NaN upsets TopK's order of the other keys, so padding could get ahead of real rows.
Padded without_nan(Padder& padder, const Padded& x, bool largest, double last) {
  Value* filler = padder.scalar(x.value->dtype(), last);
  return {padder.where(padder.op(largest ? Op::Greater : Op::Less, {x.value, filler}), x.value, filler), x.axes};
}

// Whether `max_detections` applies: it is the last sort, as of all classes after NMS, and the data decides its count.
bool picks_detections(const Padder& padder, const Node& top_k, int64_t axis) {
  const Dim& count = top_k.output(0)->shape()->at(axis);
  if (!padder.options.max_detections || padder.resolve(count).is_constant()) return false;
  const auto follows = [&top_k](const Padder::Truncation& truncation) {
    return truncation.later_nodes.contains(&top_k);
  };
  const auto has_count = [&count](const Value* output) {
    return output->shape() && std::ranges::count(*output->shape(), count) > 0;
  };
  const auto is_static = [](const Value* output) { return output->sizes().has_value(); };
  if (std::ranges::all_of(padder.graph().outputs(), is_static)) return false;
  return (std::ranges::any_of(padder.truncations, follows) ||
          std::ranges::any_of(padder.graph().outputs(), has_count)) &&
         !is_sorted_later(top_k);
}

}  // namespace

// NonZero moves no data: every element keeps its slot, and the input becomes the mask.
Lowered lower_non_zero(Padder& padder, const Node& node) {
  const Padded x = padder.input(node, 0);
  if (x.rank() == 0) throw Unsupported("runtimes disagree on NonZero of a scalar");
  const Padded list = flatten_front(padder, {padder.cast(padder.materialize(x), DType::Bool), x.axes}, x.rank());
  const Axis found = padder.rows.filtered(list.axes[0], unreshaped(list.value), list.axes[0],
                                          [&] { return padder.filled_out(list, 0); });
  if (!found.rows) return {Padder::whole(padder.filled(DType::Int64, {x.rank(), 0}, 0))};
  return {{nullptr, {{x.rank()}, found}, PaddedIndices::into(x.axes, nullptr)}};
}

Lowered lower_compress(Padder& padder, const Node& node) {
  Padded x = padder.input(node, 0);
  const Padded condition = padder.input(node, 1);
  if (!node.attribute("axis")) x = flatten_front(padder, x, x.rank());
  const int64_t axis = needed(normalize_axis(node.get_int("axis"), x.rank()), "its axis");
  // The data and the condition may differ in length; Compress ignores the excess of either.
  const bool lines_up = condition.axes.at(0) == x.axes[axis];
  if (!lines_up) x = padder.packed(x, axis, condition.axes[0].size);
  const Axis kept = padder.rows.filtered(x.axes[axis], unreshaped(condition.value), condition.axes[0], [&] {
    if (lines_up) return padder.filled_out(condition, 0);
    return padder.filled_out({padder.filled_out(padder.packed(condition, 0, x.axes[axis].size), 0), {x.axes[axis]}}, 0);
  });
  return {padder.taken(x, axis, nullptr, kept)};
}

Lowered lower_top_k(Padder& padder, const Node& node) {
  Padded x = padder.input(node, 0);
  const int64_t axis = needed(normalize_axis(node.get_int("axis"), x.rank()), "its axis");
  const bool largest = node.get_int("largest") != 0;
  const bool is_list = element_count(x.sizes()) == x.axes[axis].size;
  const Dim asked = padder.resolve(node.output(0)->shape()->at(axis));
  const int64_t proven = std::min({asked.bounds().high, bound_of(range_of(node.input(1)).high), x.axes[axis].size,
                                   std::max(rows_needed(node.output(0), axis), rows_needed(node.output(1), axis))});
  const int64_t k = picks_detections(padder, node, axis) ? std::min(proven, *padder.options.max_detections) : proven;

  // Padding must rank below every real key. A real key may be infinite too; packing lets it win that tie.
  const bool passed_threshold =
      largest && is_list && x.axes[axis].rows && x.value && is_threshold_on(x.axes[axis].rows->mask, x.value);
  const ValueRange range = range_of(node.input(0));
  const double last = largest ? range.low : range.high;
  const bool are_floats = is_float(node.input(0)->dtype());
  if (!is_list || !(passed_threshold || (are_floats && std::isfinite(last)))) x = padder.packed(x, axis);
  const Axis source = x.axes[axis];
  const bool may_meet_nan = are_floats && source.rows && !passed_threshold;
  const Padded keys = may_meet_nan ? without_nan(padder, x, largest, last) : x;
  // The model's own TopK stays a standard one, so that the simplifier can still fuse those of several classes.
  // Converters narrow int64, so integers are filled with the last that may occur, and not with the last of their type.
  const double filler = are_floats || passed_threshold ? (largest ? -infinity : infinity) : last;
  const Node& sort = padder.top_k(padder.neutralized(node, keys, {axis}, filler), k, axis, largest);
  Value* values =
      may_meet_nan ? padder.op(Op::GatherElements, {x.value, sort.output(1)}, {{"axis", axis}}) : sort.output(0);

  const Dim count = min(asked, k);
  Axes axes = x.axes;
  if (source.rows && count == min(source.count(), k)) {
    axes[axis] = source.is_packed() ? padder.rows.head(source, k) : padder.rows.packed(count, k, source.rows, [&] {
      const bool shows_in_keys = passed_threshold && are_floats;
      return padder.reshape(shows_in_keys ? padder.with(Op::Greater, sort.output(0), -infinity)
                                          : padder.gather(source.rows->mask, sort.output(1)),
                            {k});
    });
  } else {
    axes[axis] = padder.counted_axis(count, k, [&] { return padder.operand(node, 1); });
  }
  if (axes[axis].size != k) throw Unsupported("it takes more rows than there can ever be");
  if (k < proven) {
    Value* has_dropped =
        padder.with(Op::Greater, element_of(padder, padder.operand(node, 1), 0), static_cast<double>(k));
    padder.truncations.push_back({axes[axis].rows, has_dropped, nodes_after(node)});
  }
  const Padded slots{nullptr, axes, PaddedIndices::into({source}, padder.reshape(sort.output(1), {-1}))};
  if (is_list && axes[axis].rows && std::ranges::count_if(axes, &Axis::rows) == 1) return {{values, axes}, slots};
  Value* places = source.is_packed() ? sort.output(1) : padder.gather(padder.rows.positions(source), sort.output(1));
  return {{values, axes}, {places, axes}};
}

// Sorts, and keeps each element that differs from the one before.
Lowered lower_unique(Padder& padder, const Node& node) {
  Padded x = padder.input(node, 0);
  if (node.attribute("axis") && x.rank() > 1) throw Unsupported("it compares whole rows, and not single elements");
  if (node.input(0)->dtype() == DType::String) throw Unsupported("no operator sorts strings");
  x = padder.packed(flatten_front(padder, x, x.rank()), 0);
  const Axis all = x.axes[0];
  if (all.size == 0) {
    const Padded none = Padder::whole(padder.ints({}));
    return {x, none, none, none};
  }
  const DType dtype = node.input(0)->dtype();
  // ONNX Runtime has Unique for int8, but no TopK.
  const Padded list{padder.cast(padder.materialize(x), dtype == DType::Int8 ? DType::Int32 : dtype), x.axes};
  const Padded keys = is_float(dtype) ? without_nan(padder, list, false, infinity) : list;
  const Node& sort = add(padder, tail::StableTopK{padder.neutralized(node, keys, {0}, infinity), all.size, 0, false});
  Value* sorted = padder.gather(list.value, sort.output(1));
  Value* repeats =
      padder.op(Op::Equal, {padder.narrow(sorted, 0, 1, all.size), padder.narrow(sorted, 0, 0, all.size - 1)});
  Value* is_first = padder.filled_out(
      {padder.concat({padder.filled(DType::Bool, {1}, 1), padder.op(Op::Not, {repeats})}, 0), {all}}, 0);
  const Axis distinct = padder.rows.fresh(is_first, false, all.rows);

  Value* zeros = padder.filled(DType::Int64, {all.size}, 0);
  Value* group =
      padder.with(Op::Sub, padder.op(Op::CumSum, {padder.cast(is_first, DType::Int64), padder.scalar_int(0)}), 1);
  Value* group_of_each = padder.op(Op::ScatterElements, {zeros, sort.output(1), group});
  // A group's count is the distance from its start to the next group's, or to the end.
  const auto [groups, starts] = padder.rows.packing(distinct);
  Value* end = padder.rows.count(all);
  Value* next_starts =
      padder.concat({padder.where(padder.rows.mask(groups), starts, end), padder.reshape(end, {1})}, 0);
  Value* lengths = padder.op(Op::Sub, {padder.narrow(next_starts, 0, 1, all.size + 1), starts});
  if (node.get_int("sorted") != 0) {
    return {{padder.cast(sorted, dtype), {distinct}},
            {sort.output(1), {distinct}},
            {group_of_each, {all}},
            {lengths, {groups}}};
  }
  // Unsorted results come in the order of first occurrence, so mask the input in place.
  Value* first_of_each = padder.gather(padder.gather(sort.output(1), starts), group_of_each);
  Value* occurs_first = padder.op(Op::Equal, {first_of_each, padder.range(all.size)});
  const Axis firsts = padder.rows.fresh(padder.filled_out({occurs_first, {all}}, 0), false, all.rows);
  return {{padder.materialize(x), {firsts}},
          {padder.range(all.size), {firsts}},
          {padder.gather(padder.rows.positions(firsts), first_of_each), {all}},
          {padder.gather(lengths, group_of_each), {firsts}}};
}

}  // namespace onnxcut
