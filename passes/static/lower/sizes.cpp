// Operators that read a data-dependent size, or take their result's size from an operand.
#include <algorithm>
#include <cmath>

#include "static/lower/lower.h"

namespace onnxcut {

Lowered lower_shape(Padder& padder, const Node& node) {
  const Padded x = padder.input(node, 0);
  const auto place = [&x](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()); };
  Values sizes;
  Value* total = padder.scalar_int(1);
  for (int64_t axis = place(node.get_int("start")); axis < place(node.get_int("end", x.rank())); ++axis) {
    Value* count = padder.rows.count(x.axes[axis]);
    sizes.push_back(padder.reshape(count, {1}));
    total = padder.op(Op::Mul, {total, count});
  }
  return {Padder::whole(node.op() == Op::Size ? total : sizes.empty() ? padder.ints({}) : padder.concat(sizes, 0))};
}

Lowered lower_constant_of_shape(Padder& padder, const Node& node) {
  Axes axes;
  for (const Dim& size : *node.output()->shape())
    axes.push_back(padder.axis_for(size, node.input(0), std::ssize(axes)));
  return {{padder.copy(node, {padder.ints(sizes_of(axes))}).output(), axes}};
}

Lowered lower_expand(Padder& padder, const Node& node) {
  Padded x = padder.input(node, 0);
  const Shape& shape = *node.output()->shape();
  const int64_t rank = std::ssize(shape);
  const int64_t given = needed(node.input(1)->sizes(), "its rank").at(0);
  Axes axes(rank - x.rank());
  axes.insert(axes.end(), x.axes.begin(), x.axes.end());
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t index = axis - (rank - given);
    if (index < 0) continue;
    if (axes[axis] == Axis{1}) {
      axes[axis] = padder.axis_for(shape[axis], node.input(1), index);
    } else if (padder.resolve(shape[axis]) != axes[axis].count()) {
      Padded wanted{nullptr, {padder.axis_for(size_at(*node.input(1), index), node.input(1), index)}};
      wanted.value = padder.rows.mask(wanted.axes[0]);
      axes[axis] = padder.align_broadcast({{&x, axis - (rank - x.rank())}, {&wanted, 0}});
    }
  }
  if (x.slots && x.slots->coordinates.size() == 1 && std::ranges::count_if(axes, &Axis::rows) == 1) {
    return {{nullptr, axes, x.slots}};
  }
  return {{padder.expand(padder.materialize(x), sizes_of(axes)), axes}};
}

Lowered lower_tile(Padder& padder, const Node& node) {
  const Padded x = padder.input(node, 0);
  Axes axes;
  Ints repeats;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Axis copies = padder.axis_for(size_at(*node.input(1), axis), node.input(1), axis);
    repeats.push_back(copies.size);
    axes.push_back(padder.rows.flattened({copies, x.axes[axis]}));
  }
  return {{padder.op(Op::Tile, {padder.materialize(x), padder.ints(repeats)}), axes}};
}

Lowered lower_range(Padder& padder, const Node& node) {
  Value* start = padder.operand(node, 0);
  Value* limit = padder.operand(node, 1);
  const double step = needed(scalar_value(node.input(2)), "its step");
  // Whole floats add up without rounding, whichever way a runtime does it.
  const auto is_whole = [](std::optional<double> number) { return number && *number == std::floor(*number); };
  const bool is_exact = is_integer(start->dtype()) || (is_whole(scalar_value(start)) && std::abs(step) == 1);
  if (!is_exact || step == 0) throw Unsupported("the length of a range of fractions cannot be told exactly");
  Value* span = step > 0 ? padder.op(Op::Sub, {limit, start}) : padder.op(Op::Sub, {start, limit});
  const Axis axis =
      padder.counted_axis(node.output()->shape()->at(0), bound_of(range_of(span).high / std::abs(step)), [&] {
        if (is_float(span->dtype())) return padder.cast(padder.op(Op::Ceil, {span}), DType::Int64);
        return padder.cast(padder.with(Op::Div, padder.with(Op::Add, span, std::abs(step) - 1), std::abs(step)),
                           DType::Int64);
      });
  const bool counts_rows = scalar_value(node.input(0)) == 0 && step == 1 && start->dtype() == DType::Int64;
  if (counts_rows && axis.rows) return {{nullptr, {axis}, PaddedIndices::into({axis}, nullptr)}};
  Value* steps = padder.with(Op::Mul, arange(padder, axis.size, start->dtype()), step);
  return {{padder.op(Op::Add, {steps, padder.reshape(start, {1})}), {axis}}};
}

Lowered lower_one_hot(Padder& padder, const Node& node) {
  const Padded x = padder.input(node, 0);
  const int64_t axis = needed(normalize_axis(node.get_int("axis"), x.rank() + 1), "its axis");
  Value* depth = padder.operand(node, 1);
  const Axis classes = padder.counted_axis(node.output()->shape()->at(axis), bound_of(range_of(depth).high),
                                           [&] { return padder.cast(depth, DType::Int64); });
  Value* indices = padder.materialize(x);
  if (classes.rows && range_of(indices).low < 0) {
    Value* wrapped = padder.op(Op::Add, {indices, padder.cast(padder.rows.count(classes), indices->dtype())});
    // An index that is still negative must also be out of range at the padded depth.
    wrapped =
        padder.where(padder.with(Op::Less, wrapped, 0), padder.scalar(indices->dtype(), double(classes.size)), wrapped);
    indices = padder.where(padder.with(Op::Less, indices, 0), wrapped, indices);
  }
  Axes axes = x.axes;
  axes.insert(axes.begin() + axis, classes);
  Value* fixed_depth = padder.scalar(depth->dtype(), static_cast<double>(classes.size));
  return {{padder.copy(node, {indices, fixed_depth, padder.operand(node, 2)}).output(), axes}};
}

}  // namespace onnxcut
