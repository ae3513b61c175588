// Operators that join tensors or take pieces of them.
#include <algorithm>
#include <utility>

#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// Evenly spaced elements of an axis without rows.
Padded fixed_piece(Padder& padder, const Padded& x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  Padded result{nullptr, x.axes};
  result.axes[axis] = {count};
  const size_t coordinates = x.slots ? x.slots->coordinates.size() : 0;
  if (count > 0 && (coordinates == 1 || std::cmp_equal(coordinates, x.axes[axis].size))) {
    result.slots = x.slots;
    if (coordinates == 1) return result;
    result.slots->coordinates.clear();
    for (int64_t i = 0; i < count; ++i) result.slots->coordinates.push_back(x.slots->coordinates[start + i * step]);
    return result;
  }
  const int64_t last = start + (count - 1) * step;
  const int64_t end = count == 0 ? start : step > 0 ? last + 1 : last > 0 ? last - 1 : -unbounded;
  result.value = padder.slice(padder.materialize(x), {start}, {end}, {axis}, {count > 0 ? step : 1});
  return result;
}

// Undoes a Concat, where the piece is exactly some of its parts.
std::optional<Padded> former_parts(Padder& padder, const Padded& x, int64_t axis, const Dim& start, const Dim& count) {
  const Axes& parts = x.axes[axis].rows->parts;
  Dim position = 0;
  int64_t slot = 0;
  auto first = parts.begin();
  for (; first != parts.end() && position != start; ++first) {
    position = position + first->count();
    slot += first->size;
  }
  Dim length = 0;
  for (auto last = first; last != parts.end(); ++last) {
    length = length + last->count();
    if (length == count) return padder.narrowed(x, axis, slot, padder.rows.concatenated({first, last + 1}));
  }
  return std::nullopt;
}

// The slice, where its bounds follow from known sizes; nothing where they must be read at run time.
std::optional<Padded> known_piece(Padder& padder, const Padded& x, const SliceRange& range) {
  const Axis& axis = x.axes[range.axis];
  const Dim start = padder.resolve(range.start);
  const Dim count = padder.resolve(range.count);
  const auto fixed = constants({start, count});
  if (fixed && !axis.rows) return fixed_piece(padder, x, range.axis, fixed->front(), fixed->back(), range.step);
  if (range.step != 1 || !axis.rows) return std::nullopt;
  if (start == 0 && count == axis.count()) return x;
  if (auto parts = former_parts(padder, x, range.axis, start, count)) return parts;
  const int64_t most = count.bounds().high;
  return start == 0 && count == min(axis.count(), most) ? std::optional(padder.packed(x, range.axis, most))
                                                        : std::nullopt;
}

// `start` and `count` are int64 scalars; a null start is 0.
Padded computed_piece(Padder& padder, Padded x, int64_t axis, Value* start, Value* count, int64_t step,
                      const Dim& size) {
  x = padder.packed(x, axis, start || step != 1 ? unbounded : padder.resolve(size).bounds().high);
  const int64_t slots = x.axes[axis].size;
  const Axis result =
      padder.counted_axis(size, slots == 0 ? 0 : (slots - 1) / std::abs(step) + 1, [count] { return count; });
  if (result.size == 0 || (!start && step == 1)) return padder.resized(x, axis, result);
  Value* places = padder.op(Op::Mul, {padder.range(result.size), padder.scalar_int(result.size > 1 ? step : 1)});
  if (start) places = padder.op(Op::Add, {places, start});
  return padder.taken(x, axis, harmless_indices(padder, {places, {result}}, slots), result);
}

// Reads the bounds as Slice does, at run time.
Padded slice_at_run_time(Padder& padder, const Node& node, const Padded& x, const SliceOperands& operands,
                         int64_t index) {
  const int64_t axis = operands.axes[index];
  const int64_t reach = x.axes[axis].size + 1;
  const int64_t step = std::clamp(operands.steps[index], -reach, reach);
  if (step == 0) throw Unsupported("its step is 0");
  Value* size = padder.rows.count(x.axes[axis]);
  Value* last = step > 0 ? size : padder.with(Op::Sub, size, 1);
  const auto bound = [&](size_t input, int64_t least) {
    const std::optional<Shape>& written = input == 1 ? operands.starts : operands.ends;
    const auto fixed = written ? (*written)[index].constant() : std::nullopt;
    // Exporters write "to the end" as the largest int64, which a converter that narrows to int32 turns into -1.
    Value* given = fixed ? padder.scalar_int(std::clamp(*fixed, -reach, reach))
                         : element_of(padder, padder.operand(node, input), index);
    if (range_of(given).low >= 0) return padder.minimum(given, last);
    given = padder.op(Op::Add, {given, padder.where(padder.with(Op::Less, given, 0), size, padder.scalar_int(0))});
    return padder.minimum(padder.maximum(given, padder.scalar_int(least)), last);
  };
  Value* start = step > 0 && operands.starts && (*operands.starts)[index] == 0 ? nullptr : bound(1, 0);
  if (start) padder.needs_all_rows(node, x.axes[axis]);
  Value* count = bound(2, step > 0 ? 0 : -1);
  if (start) count = step > 0 ? padder.op(Op::Sub, {count, start}) : padder.op(Op::Sub, {start, count});
  if (std::abs(step) > 1) {
    count = padder.op(Op::Div, {padder.op(Op::Add, {count, padder.scalar_int(std::abs(step) - 1)}),
                                padder.scalar_int(std::abs(step))});
  }
  return computed_piece(padder, x, axis, start, count, step, node.output()->shape()->at(axis));
}

// What a Pad adds to one end of an axis, as an int64 scalar.
Value* pad_amount(Padder& padder, const Node& pad, int64_t axis, int64_t rank, bool at_end) {
  const Ints axes = pad.input(3) ? known_ints(pad.input(3)).value() : iota(rank);
  const auto is_this = [&](int64_t given) { return normalize_axis(given, rank) == axis; };
  const int64_t place = std::ranges::find_if(axes, is_this) - axes.begin();
  return element_of(padder, padder.operand(pad, 1), place + (at_end ? std::ssize(axes) : 0));
}

Padded pad_rows(Padder& padder, const Node& node, Padded x, int64_t axis, const Padding& padding) {
  const bool fills = padding.mode == "constant";
  if (!fills && padding.mode != "edge") {
    throw Unsupported(cat("it pads an axis whose length depends on the data in the mode ", quote(padding.mode)));
  }
  x = padder.packed(x, axis);
  Value* count = padder.rows.count(x.axes[axis]);
  const auto amount = [&](bool at_end) { return pad_amount(padder, node, axis, x.rank(), at_end); };
  const Axis result = padder.counted_axis(node.output()->shape()->at(axis), unbounded, [&] {
    return padder.op(Op::Add, {padder.op(Op::Add, {count, amount(false)}), amount(true)});
  });
  if (fills && padding.fill == 0 && padder.resolve(padding.before[axis]) == 0) {
    return padder.resized({padder.filled_along(x, {axis}, 0), x.axes}, axis, result);
  }
  Value* places = padder.op(Op::Sub, {padder.range(result.size), amount(false)});
  Value* nearest = padder.maximum(padder.minimum(places, padder.with(Op::Sub, count, 1)), padder.scalar_int(0));
  x = padder.taken(padder.resized({padder.materialize(x), x.axes}, axis, {std::max<int64_t>(x.axes[axis].size, 1)}),
                   axis, nearest, result);
  if (!fills) return x;
  Value* is_inside =
      padder.op(Op::And, {padder.op(Op::Equal, {places, nearest}), padder.op(Op::Less, {places, count})});
  Value* fill = node.input(2) ? padder.operand(node, 2) : padder.scalar(x.value->dtype(), 0);
  return {padder.where(reshape_for_broadcast(padder, is_inside, axis, x.rank()), x.value, fill), x.axes};
}

}  // namespace

Lowered lower_concat(Padder& padder, const Node& node) {
  // QLinearConcat takes the result's scale and zero point, then each part with its own two.
  const bool is_quantized = node.op() != Op::Concat;
  const size_t first_part = is_quantized ? 2 : 0, stride = is_quantized ? 3 : 1;
  std::vector<Padded> parts;
  for (size_t i = first_part; i < node.inputs().size(); i += stride) parts.push_back(padder.input(node, i));
  const int64_t rank = std::ranges::max(parts, {}, &Padded::rank).rank();
  const int64_t joined = needed(normalize_axis(node.get_int("axis"), rank), "its axis");
  if (!is_quantized) {
    const Padded first = parts[0];
    std::erase_if(parts, [&](const Padded& x) { return x.rank() != rank || x.axes[joined].size == 0; });
    if (parts.size() <= 1) return {parts.empty() ? first : parts[0]};
  }
  Axes axes(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    AxisRefs all;
    for (Padded& x : parts) all.emplace_back(&x, axis);
    if (axis != joined) axes[axis] = padder.align(all);
  }
  Axes lengths;
  Values inputs;
  for (const Padded& x : parts) {
    while (inputs.size() < first_part + stride * lengths.size()) inputs.push_back(padder.operand(node, inputs.size()));
    lengths.push_back(x.axes[joined]);
    inputs.push_back(padder.materialize(x));
  }
  axes[joined] = padder.rows.concatenated(lengths);
  return {
      {is_quantized ? padder.copy(node, operands_after(padder, node, inputs)).output() : padder.concat(inputs, joined),
       axes}};
}

Lowered lower_split(Padder& padder, const Node& node) {
  const Padded x = padder.input(node, 0);
  const int64_t axis = needed(axis_of(node), "its rank");
  const auto sizes = split_sizes_of(node);
  if (!sizes && !node.input(1)) throw Unsupported("the sizes of its parts cannot be derived");
  Lowered results;
  Dim start = 0;
  Value* offset = nullptr;
  for (int64_t i = 0; i < std::ssize(node.outputs()); ++i) {
    if (!node.output(i) || !node.output(i)->shape()) throw Unsupported("the sizes of its parts cannot be derived");
    const Dim& size = (*node.output(i)->shape())[axis];
    auto piece = known_piece(padder, x, {axis, start, size, 1});
    if (!piece && !node.input(1)) throw Unsupported("it cuts a length that depends on the data into equal parts");
    if (node.input(1)) {
      Value* count = element_of(padder, padder.operand(node, 1), i);
      if (!piece) piece = computed_piece(padder, x, axis, offset, count, 1, size);
      offset = offset ? padder.op(Op::Add, {offset, count}) : count;
    }
    results.push_back(piece.value());
    start = start + size;
  }
  return results;
}

Lowered lower_slice(Padder& padder, const Node& node) {
  Padded x = padder.input(node, 0);
  const SliceOperands operands = needed(slice_operands_of(node), "which axes it slices, or by what step,");
  const auto ranges = slice_ranges_of(node);
  for (int64_t i = 0; i < std::ssize(operands.axes); ++i) {
    const auto piece = ranges ? known_piece(padder, x, (*ranges)[i]) : std::nullopt;
    x = piece ? *piece : slice_at_run_time(padder, node, x, operands, i);
  }
  return {x};
}

Lowered lower_pad(Padder& padder, const Node& node) {
  Padded x = padder.input(node, 0);
  const Padding padding = needed(padding_of(node), "how much it pads");
  Ints fixed(2 * x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto amounts = constants({padder.resolve(padding.before[axis]), padder.resolve(padding.after[axis])});
    if (amounts && (!x.axes[axis].rows || amounts == Ints{0, 0})) {
      fixed[axis] = amounts->front();
      fixed[axis + x.rank()] = amounts->back();
    } else {
      x = pad_rows(padder, node, x, axis, padding);
    }
  }
  if (fixed == Ints(fixed.size())) return {x};
  Value* value = padder.copy(node, {padder.materialize(x), padder.ints(fixed), padder.operand(node, 2)}).output();
  for (int64_t axis = 0; axis < x.rank(); ++axis) x.axes[axis].size += fixed[axis] + fixed[axis + x.rank()];
  return {{value, x.axes}};
}

}  // namespace onnxcut
