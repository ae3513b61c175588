#include "static/padded.h"

#include <algorithm>

#include "tensor/movement.h"

namespace onnxcut {
namespace {

Axis layout_of(const AxisRefs::value_type& entry) { return entry.first->axes[entry.second]; }

}  // namespace

PaddedIndices PaddedIndices::into(const Axes& axes, Value* flat) {
  const Ints strides = strides_of(sizes_of(axes));
  PaddedIndices slots{flat, element_count(sizes_of(axes))};
  for (size_t i = 0; i < axes.size(); ++i) slots.coordinates.push_back({strides[i], axes[i]});
  return slots;
}

int64_t Padded::row_axis() const { return std::ranges::find_if(axes, &Axis::rows) - axes.begin(); }

Padded PaddedBuilder::whole(Value* value) {
  const auto sizes = value->sizes();
  if (!sizes) throw Unsupported("the shape of its result cannot be derived");
  Padded result{value};
  for (const int64_t size : *sizes) result.axes.push_back({size});
  return result;
}

Value* PaddedBuilder::slot_list(const Padded& x, size_t coordinate) {
  const PaddedIndices& slots = x.slots.value();
  const int64_t capacity = x.axes[x.row_axis()].size;
  const auto [stride, axis] = slots.coordinates[coordinate];
  if (axis.size == 1) return filled(DType::Int64, {capacity}, 0);
  if (!slots.flat && capacity == slots.extent && capacity > axis.size) {
    // All slots in order give a periodic list, which Expand builds far faster than Div and Mod.
    Value* pattern = reshape(range(axis.size), {axis.size, 1});
    return reshape(expand(pattern, {capacity / (axis.size * stride), axis.size, stride}), {capacity});
  }
  Value* list = slots.flat ? slots.flat : range(capacity);
  if (stride > 1) list = op(Op::Div, {list, scalar_int(stride)});
  return stride * axis.size < slots.extent ? op(Op::Mod, {list, scalar_int(axis.size)}) : list;
}

Value* PaddedBuilder::materialize(const Padded& x) {
  if (!x.slots) return x.value;
  const int64_t row_axis = x.row_axis();
  const int64_t capacity = x.axes[row_axis].size;
  Values columns;
  for (size_t i = 0; i < x.slots->coordinates.size(); ++i) {
    const Axis& axis = x.slots->coordinates[i].axis;
    columns.push_back(axis.is_packed() ? slot_list(x, i) : gather(rows.positions(axis), slot_list(x, i)));
  }
  Ints sizes = x.sizes();
  if (columns.size() == 1) {
    Ints narrow_sizes(sizes.size(), 1);
    narrow_sizes[row_axis] = capacity;
    return expand(reshape(columns[0], narrow_sizes), sizes);
  }
  const int64_t before = element_count({sizes.begin(), sizes.begin() + row_axis});
  for (Value*& column : columns) column = reshape(column, {capacity, 1});
  Value* table = concat(columns, 1);
  if (before > 1) table = transpose(reshape(table, {capacity, before, std::ssize(columns) / before}), {1, 0, 2});
  return reshape(table, sizes);
}

Value* PaddedBuilder::filled_along(const Padded& x, const Ints& axes, double filler) {
  Value* value = materialize(x);
  if (x.pads_with_zeros && filler == 0) return value;
  for (const int64_t axis : axes) {
    if (!x.axes[axis].rows) continue;
    Value* real = reshape_for_broadcast(*this, x.axes[axis].rows->mask, axis, x.rank());
    const bool is_cleared = value->dtype() == DType::Bool && filler == 0;
    Value* other =
        value->dtype() == DType::String ? constant(Tensor::from_strings({}, {""})) : scalar(value->dtype(), filler);
    value = is_cleared ? op(Op::And, {value, real}) : where(real, value, other);
  }
  return value;
}

Padded PaddedBuilder::taken(const Padded& x, int64_t axis, Value* list, const Axis& result) {
  Padded moved{x.value, x.axes};
  moved.axes[axis] = result;
  if (x.slots && axis == x.row_axis() && result.rows) {
    moved.slots = x.slots;
    if (list) moved.slots->flat = x.slots->flat ? gather(x.slots->flat, list) : list;
  } else {
    moved.value = list ? gather(materialize(x), list, axis) : materialize(x);
  }
  return moved;
}

Padded PaddedBuilder::narrowed(const Padded& x, int64_t axis, int64_t start, const Axis& result) {
  const int64_t end = start + result.size;
  Padded moved{nullptr, x.axes};
  moved.axes[axis] = result;
  if (x.slots && axis == x.row_axis() && result.rows) {
    moved.slots = x.slots;
    const bool stays_in_place = !x.slots->flat && result.size == x.axes[axis].size;
    if (!stays_in_place) moved.slots->flat = narrow(x.slots->flat ? x.slots->flat : range(end), 0, start, end);
  } else {
    moved.value = narrow(materialize(x), axis, start, end);
  }
  return moved;
}

Padded PaddedBuilder::packed(const Padded& x, int64_t axis, int64_t most) {
  const Axis& old = x.axes[axis];
  if (old.is_packed()) return most >= old.size ? x : narrowed(x, axis, 0, rows.head(old, most));
  const auto [layout, sources] = rows.packing(old, most);
  return taken(x, axis, sources, layout);
}

Padded PaddedBuilder::resized(const Padded& x, int64_t axis, const Axis& result) {
  if (result.size <= x.axes[axis].size) return narrowed(x, axis, 0, result);
  Value* value = materialize(x);
  Ints rest = x.sizes();
  rest[axis] = result.size - rest[axis];
  Padded longer{concat({value, filled(value->dtype(), rest, 0)}, axis), x.axes};
  longer.axes[axis] = result;
  return longer;
}

Axis PaddedBuilder::align(const AxisRefs& axes) {
  Axis layout = layout_of(axes.at(0));
  if (std::ranges::all_of(axes, [&](const auto& entry) { return layout_of(entry) == layout; })) return layout;
  for (const auto& [x, axis] : axes) *x = packed(*x, axis);
  // The original fails unless the counts are equal. So take a static size if there is one, else the smallest capacity.
  layout = layout_of(std::ranges::min(
      axes, {}, [&](const auto& entry) { return std::pair(layout_of(entry).rows != nullptr, layout_of(entry).size); }));
  for (const auto& [x, axis] : axes) *x = resized(*x, axis, layout);
  return layout;
}

Axis PaddedBuilder::align_broadcast(AxisRefs axes) {
  std::erase_if(axes, [](const auto& entry) { return entry.second < 0 || layout_of(entry) == Axis{1}; });
  if (axes.empty()) return {1};
  const auto has_first_count = [&](const auto& entry) {
    return layout_of(entry).count() == layout_of(axes[0]).count();
  };
  if (std::ranges::all_of(axes, has_first_count)) return align(axes);
  Axis result{0};
  Value* count = nullptr;
  for (const auto& entry : axes) {
    Value* own = rows.count(layout_of(entry));
    count = count ? where(with(Op::Equal, count, 1), own, count) : own;
    result.size = std::max(result.size, layout_of(entry).size);
  }
  const auto fixed = std::ranges::find_if(axes, [](const auto& entry) { return !layout_of(entry).rows; });
  result =
      fixed != axes.end() ? layout_of(*fixed) : rows.fresh(op(Op::Less, {range(result.size), count}), true, nullptr);
  for (const auto& [x, axis] : axes) {
    if (!x->axes[axis].rows) continue;
    Value* last = maximum(with(Op::Sub, rows.count(x->axes[axis]), 1), scalar_int(0));
    *x = taken(packed(*x, axis), axis, minimum(range(result.size), last), result);
  }
  return result;
}

}  // namespace onnxcut
