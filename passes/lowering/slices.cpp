// Slice, Split, and Gather with constant indices, in terms of each other.
#include <algorithm>

#include "lowering/rewrites.h"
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

Replacement slice_by_gathers(Node& slice, Builder& build) {
  const auto ranges = slice_ranges_of(slice);
  if (!ranges) return no_match;
  Value* x = slice.input(0);
  for (const auto& [axis, start, count, step] : *ranges) {
    if (!start.is_constant() || !count.is_constant()) return no_match;
    Ints places = iota(*count.constant());
    for (int64_t& place : places) place = *start.constant() + place * step;
    if (step != 1 || count != (*x->shape())[axis]) x = build.gather(x, build.ints(places), axis);
  }
  return x;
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

Replacement lower_split(Node& node, Builder& build) {
  const std::optional<Shape> lengths = split_sizes_of(node);
  if (!lengths || !constants(*lengths)) return no_match;
  Values parts;
  int64_t start = 0;
  for (const Dim& length : *lengths) {
    parts.push_back(build.narrow(node.input(0), axis_of(node).value(), start, start + *length.constant()));
    start += *length.constant();
  }
  return parts;
}

}  // namespace onnxcut::lowering
