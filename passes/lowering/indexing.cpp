// Operators that index, select or repeat elements, as Gathers from a flattened table.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "lowering/rewrites.h"
#include "lowering/shapes.h"
#include "onnxcut/ops/views.h"
#include "tail/annotations.h"
#include "tensor/movement.h"

namespace onnxcut::lowering {
namespace {

int64_t count_of(const Ints& sizes, int64_t from, int64_t to) {
  return element_count({sizes.begin() + from, sizes.begin() + to});
}

/// Whether int32 indices can reach all its elements.
bool is_indexable(const Value* x) {
  return has_elements(x) && element_count(*x->sizes()) < std::numeric_limits<int32_t>::max() / 2;
}

/// `start` + the sum over the axes of index * stride, broadcast from one small constant for each axis.
Value* add_strided_offsets(Builder& build, Value* start, const Ints& sizes, const Ints& strides) {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1 || strides[axis] == 0) continue;
    Ints shape(sizes.size(), 1);
    shape[axis] = sizes[axis];
    Value* step = build.reshape(progression(build, DType::Int32, 0, strides[axis], sizes[axis]), shape);
    start = start ? build.op(Op::Add, {start, step}) : step;
  }
  return start ? start : build.scalar(DType::Int32, 0);
}

/// The indices as int32, with negative ones wrapped by `size`, times the stride.
Value* offsets_of(Builder& build, Value* indices, int64_t size, int64_t stride) {
  indices = build.cast(indices, DType::Int32);
  Value* is_negative = build.cast(build.op(Op::Greater, {build.scalar(DType::Int32, 0), indices}), DType::Int32);
  indices = build.op(Op::Add, {indices, build.with(Op::Mul, is_negative, static_cast<double>(size))});
  return stride == 1 ? indices : build.with(Op::Mul, indices, static_cast<double>(stride));
}

/// GatherND's and ScatterND's tuples as numbers of rows, [batch, tuples].
Value* row_numbers(Builder& build, const Ints& data, Value* indices, int64_t batch_axes) {
  const int64_t depth = size_of(indices, -1), batch = count_of(data, 0, batch_axes), end = batch_axes + depth;
  Value* tuples = build.reshape(indices, {-1, depth});
  Value* rows = nullptr;
  for (int64_t i = 0; i < depth; ++i) {
    Value* offsets = offsets_of(build, columns(build, tuples, i, i + 1), data[batch_axes + i],
                                count_of(data, batch_axes + i + 1, end));
    rows = rows ? build.op(Op::Add, {rows, offsets}) : offsets;
  }
  return add_strided_offsets(build, build.reshape(rows, {batch, -1}), {batch, 1}, {count_of(data, batch_axes, end), 0});
}

/// The places in the flattened data that a GatherElements or a ScatterElements names.
Value* element_numbers(Builder& build, const Node& node) {
  const int64_t axis = axis_of(node).value();
  const Ints data = *node.input(0)->sizes();
  Ints strides = strides_of(data);
  Value* offsets = offsets_of(build, node.input(1), data[axis], std::exchange(strides[axis], 0));
  return add_strided_offsets(build, offsets, *node.input(1)->sizes(), strides);
}

/// Asked before anything is built, since a new consumer of the indices would have the scatter tried again.
bool can_invert(const Value* indices, int64_t depth, int64_t updates, int64_t places) {
  return element_count(*indices->sizes()) / depth * places <= most_comparisons && places + updates <= (1 << 24);
}

/// Inverts a scatter's indices `targets` [outer, m, inner] into n positions. Element i of the result [outer, n, inner]
/// is n + j if update j is the last one written there, and else i.
Value* sources_of(Builder& build, Value* targets, int64_t places) {
  const Ints s = *targets->sizes();
  Value* own = build.reshape(arange(build, places, DType::Int32), {places, 1, 1});
  Value* is_target =
      build.cast(build.op(Op::Equal, {build.reshape(targets, {s[0], 1, s[1], s[2]}), own}), DType::Int32);
  Value* numbers = build.with(Op::Add, arange(build, s[1], DType::Int32), static_cast<double>(places));
  const Node& last = build.top_k(build.op(Op::Mul, {is_target, build.reshape(numbers, {s[1], 1})}), 1, 2);
  return build.reshape(build.maximum(last.output(0), own), {s[0], places, s[2]});
}

bool overwrites(const Node& scatter) {
  return scatter.get_string("reduction") == "none" && std::ranges::all_of(scatter.inputs(), is_indexable);
}

/// Any scatter, as one of whole rows: table[rows[j]] takes updates[j].
struct RowScatter {
  Value *table, *rows, *updates;
};

/// The elements in a row of that form.
int64_t row_length(const Node& scatter) {
  const Ints data = *scatter.input(0)->sizes();
  return scatter.op() == Op::ScatterND ? count_of(data, size_of(scatter.input(1), -1), std::ssize(data)) : 1;
}

int64_t row_count(const Node& scatter, size_t input) {
  return element_count(*scatter.input(input)->sizes()) / row_length(scatter);
}

RowScatter as_rows(Builder& build, const Node& scatter) {
  const Ints data = *scatter.input(0)->sizes(), shape{-1, row_length(scatter)};
  Value* rows =
      scatter.op() == Op::ScatterND ? row_numbers(build, data, scatter.input(1), 0) : element_numbers(build, scatter);
  return {build.reshape(scatter.input(0), shape), build.reshape(rows, {-1}), build.reshape(scatter.input(2), shape)};
}

/// The place in an axis that a Pad copies to place i, which may lie outside it. `size` stands for the constant.
int64_t padded_from(const std::string& mode, int64_t i, int64_t size) {
  const auto wrapped = [i](int64_t period) { return (i % period + period) % period; };
  if (mode == "wrap") return wrapped(size);
  if (mode == "reflect" && size > 1) return size - 1 - std::abs(wrapped(2 * size - 2) - (size - 1));
  return mode == "constant" && (i < 0 || i >= size) ? size : std::clamp<int64_t>(i, 0, size - 1);
}

/// result[i] = x[source(i)] along the axis, for each i below `count`.
Value* gather_by_map(Builder& build, Value* x, int64_t axis, int64_t count,
                     const std::function<int64_t(int64_t)>& source) {
  Ints places = iota(count);
  std::ranges::transform(places, places.begin(), source);
  if (places == iota(size_of(x, axis))) return x;
  return build.gather(x, build.constant(Tensor::from_ints(DType::Int32, {count}, places)), axis);
}

/// Repeats `x` up to these sizes, which serves both Expand and Tile.
Value* repeated(Builder& build, Value* x, const Ints& sizes) {
  const Ints own = at_rank(*x->sizes(), sizes.size());
  x = build.reshape(x, own);
  for (int64_t axis = std::ssize(sizes) - 1; axis >= 0; --axis) {
    x = gather_by_map(build, x, axis, sizes[axis], [&](int64_t i) { return i % own[axis]; });
  }
  return x;
}

/// A block of a Pad's constant, which `fill` may have rounded if that is a large integer.
Value* filled_like_padding(Builder& build, const Node& pad, const Ints& sizes, double fill) {
  const DType dtype = pad.input(0)->dtype();
  if (!is_integer(dtype) || std::abs(fill) < 0x1p53) return build.filled(dtype, sizes, fill);
  return repeated(build, build.reshape(pad.input(2), {}), sizes);
}

}  // namespace

Replacement lower_gather_elements(Node& node, Builder& build) {
  if (!std::ranges::all_of(node.inputs(), is_indexable)) return no_match;
  Value* places = element_numbers(build, node);
  return build.gather(build.reshape(node.input(0), {-1}), places);
}

Replacement lower_gather_nd(Node& node, Builder& build) {
  if (!std::ranges::all_of(node.inputs(), is_indexable)) return no_match;
  const Ints data = *node.input(0)->sizes();
  const int64_t batch_axes = node.get_int("batch_dims"), end = batch_axes + size_of(node.input(1), -1);
  Value* rows = build.reshape(row_numbers(build, data, node.input(1), batch_axes), {-1});
  return build.reshape(build.gather(build.reshape(node.input(0), {count_of(data, 0, end), -1}), rows),
                       node.output()->sizes().value());
}

Replacement lower_scatter_elements(Node& node, Builder& build) {
  const int64_t axis = axis_of(node).value();
  const Ints data = *node.input(0)->sizes();
  Ints whole = data;
  whole[axis] = size_of(node.input(1), axis);
  if (!overwrites(node) || node.input(1)->sizes() != whole || !can_invert(node.input(1), 1, whole[axis], data[axis]))
    return no_match;
  Value* targets = build.reshape(node.input(1), {count_of(data, 0, axis), whole[axis], -1});
  Value* sources = sources_of(build, offsets_of(build, targets, data[axis], 1), data[axis]);
  return build.op(Op::GatherElements,
                  {build.concat({node.input(0), node.input(2)}, axis), build.reshape(sources, data)}, {{"axis", axis}});
}

Replacement lower_scatter_nd(Node& node, Builder& build) {
  if (!overwrites(node)) return no_match;
  const Ints data = *node.input(0)->sizes();
  const int64_t rows = count_of(data, 0, size_of(node.input(1), -1)), length = element_count(data) / rows;
  if (!can_invert(node.input(1), size_of(node.input(1), -1), element_count(*node.input(2)->sizes()) / length, rows))
    return no_match;
  Value* sources = sources_of(build, build.reshape(row_numbers(build, data, node.input(1), 0), {1, -1, 1}), rows);
  Value* table =
      build.concat({build.reshape(node.input(0), {-1, length}), build.reshape(node.input(2), {-1, length})}, 0);
  return build.reshape(build.gather(table, build.reshape(sources, {rows})), data);
}

// Sorting by row, and within a row by place, puts the last update of each row first. The others go to a spare row.
Replacement drop_repeated_indices(Node& scatter, Builder& build) {
  if (!overwrites(scatter)) return no_match;
  const int64_t spare = row_count(scatter, 0), count = row_count(scatter, 2);
  const auto [table, rows, updates] = as_rows(build, scatter);
  Value* order = nullptr;
  if (std::in_range<int32_t>(spare * count)) {
    Value* keys =
        build.op(Op::Add, {build.with(Op::Mul, rows, static_cast<double>(count)), arange(build, count, DType::Int32)});
    order = top_k_in_any_tie_order(build, {keys, count, 0}).output(1);
  } else {
    Value* backwards = build.op(Op::Sub, {build.scalar_int(count - 1), build.range(count)});
    order = build.gather(backwards, add(build, tail::StableTopK{build.gather(rows, backwards), count, 0}).output(1));
  }
  Value* sorted = build.gather(rows, order);
  Value* before = build.narrow(build.concat({build.filled(DType::Int32, {1}, -1), sorted}, 0), 0, 0, count);
  Value* repeats = build.cast(build.op(Op::Equal, {sorted, before}), DType::Int32);
  Value* targets = build.maximum(sorted, build.with(Op::Mul, repeats, static_cast<double>(spare)));
  Node& distinct = build.node(
      Op::ScatterND, {build.concat({table, build.narrow(table, 0, 0, 1)}, 0),
                      build.cast(build.reshape(targets, {count, 1}), DType::Int64), build.gather(updates, order)});
  annotate(distinct, tail::Annotation::DistinctIndices);
  return build.reshape(build.narrow(distinct.output(), 0, 0, spare), *scatter.input(0)->sizes());
}

// Each row gathers every update, or a neutral row where the update is for another, and reduces them.
Replacement lower_reducing_scatter(Node& scatter, Builder& build) {
  const std::string reduction = scatter.get_string("reduction");
  const bool is_extreme = reduction == "max" || reduction == "min";
  if (reduction == "none" || !std::ranges::all_of(scatter.inputs(), is_indexable)) return no_match;
  const int64_t places = row_count(scatter, 0), count = row_count(scatter, 2);
  if (count * element_count(*scatter.input(0)->sizes()) > most_comparisons) return no_match;
  const auto [table, rows, updates] = as_rows(build, scatter);
  Value* own = build.reshape(arange(build, places, DType::Int32), {places, 1});
  Value* is_target = build.cast(build.op(Op::Equal, {rows, own}), DType::Int32);
  // A row is neutral to its own extreme.
  Value* neutral = is_extreme ? table : build.filled(table->dtype(), *table->sizes(), reduction == "mul" ? 1 : 0);
  Value* numbers = build.with(Op::Add, arange(build, count, DType::Int32), static_cast<double>(places));
  Value* terms =
      build.gather(build.concat({neutral, updates}, 0), build.maximum(build.op(Op::Mul, {is_target, numbers}), own));
  const auto [reduce, combine] = reduction == "add"   ? std::pair(Op::ReduceSum, Op::Add)
                                 : reduction == "mul" ? std::pair(Op::ReduceProd, Op::Mul)
                                 : reduction == "max" ? std::pair(Op::ReduceMax, Op::Max)
                                                      : std::pair(Op::ReduceMin, Op::Min);
  return build.reshape(build.op(combine, {table, build.reduce(reduce, terms, {1}, false)}), *scatter.input(0)->sizes());
}

// Multiplying by the mask would let NaN and infinity through from the side that is not chosen. So both sides are
// concatenated into one table and gathered; a row of it is what one element of the condition selects.
Replacement lower_where(Node& node, Builder& build) {
  if (!is_indexable(node.output())) return no_match;
  const Ints result = *node.output()->sizes(), condition = at_rank(*node.input(0)->sizes(), result.size());
  int64_t split = std::ssize(result);
  while (split > 0 && condition[split - 1] == 1) --split;
  const int64_t length = count_of(result, split, std::ssize(result));
  const Ints leading(result.begin(), result.begin() + split);

  Values tables, numbers;
  int64_t first_row = 0;
  for (Value* side : {node.input(2), node.input(1)}) {
    Ints sizes = at_rank(*side->sizes(), result.size());
    std::copy(result.begin() + split, result.end(), sizes.begin() + split);
    tables.push_back(build.reshape(repeated(build, side, sizes), {-1, length}));
    sizes.resize(split);
    Value* start = first_row > 0 ? build.scalar(DType::Int32, static_cast<double>(first_row)) : nullptr;
    numbers.push_back(add_strided_offsets(build, start, sizes, strides_of(sizes)));
    first_row += element_count(sizes);
  }
  Value* chosen =
      build.reshape(build.cast(node.input(0), DType::Int32), {condition.begin(), condition.begin() + split});
  const bool first_is_zero = uniform_value(numbers[0]) == 0.0;
  Value* rows = build.op(Op::Mul, {chosen, first_is_zero ? numbers[1] : build.op(Op::Sub, {numbers[1], numbers[0]})});
  if (!first_is_zero) rows = build.op(Op::Add, {rows, numbers[0]});
  return build.reshape(build.gather(build.concat(tables, 0), build.reshape(rows, {element_count(leading)})), result);
}

Replacement lower_one_hot(Node& node, Builder& build) {
  Value* indices = node.input(0);
  if (!has_elements(indices) || !is_indexable(node.output())) return no_match;
  const int64_t rank = *node.output()->rank(), axis = normalize_axis(node.get_int("axis"), rank).value();
  const int64_t depth = size_of(node.output(), axis);
  Ints sizes = *node.output()->sizes();
  sizes[axis] = 1;
  // An index out of range matches nothing, and must not come into range by wrapping around in int32.
  const auto beyond = static_cast<double>(depth + 1);
  indices = build.cast(build.reshape(indices, sizes), DType::Int64);
  indices =
      build.minimum(build.maximum(indices, build.scalar(DType::Int64, -beyond)), build.scalar(DType::Int64, beyond));
  Value* places = reshape_for_broadcast(build, arange(build, depth, DType::Int32), axis, rank);
  Value* is_hot = build.op(Op::Equal, {offsets_of(build, indices, depth, 1), places});
  return build.gather(node.input(2), build.cast(is_hot, DType::Int32));
}

Replacement lower_expand(Node& node, Builder& build) {
  return is_indexable(node.output()) ? repeated(build, node.input(0), *node.output()->sizes()) : nullptr;
}

Replacement lower_pad(Node& node, Builder& build) {
  const std::optional<Padding> padding = padding_of(node);
  if (!padding || !is_indexable(node.input(0)) || !is_indexable(node.output())) return no_match;
  const bool fills = padding->mode == "constant";
  if (fills && !padding->fill) return no_match;
  Value* x = node.input(0);
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const int64_t before = padding->before[axis].constant().value(), after = padding->after[axis].constant().value();
    const int64_t size = size_of(x, axis);
    if (fills && (before > 0 || after > 0)) {
      Ints slab = *x->sizes();
      slab[axis] = 1;
      x = build.concat({x, filled_like_padding(build, node, slab, *padding->fill)}, axis);
    }
    // A negative amount crops first.
    const int64_t first = std::max<int64_t>(-before, 0), kept = size - first + std::min<int64_t>(after, 0);
    x = gather_by_map(build, x, axis, before + size + after, [&](int64_t i) {
      if (fills || kept <= 0) return padded_from(padding->mode, i - before, size);
      return first + padded_from(padding->mode, i - before - first, kept);
    });
  }
  return x;
}

Replacement lower_transpose(Node& node, Builder& build) {
  const Ints sizes = node.input(0)->sizes().value();
  const Ints order = permutation_of(node).value();
  // The axes that stay at either end need no indices.
  int64_t first = 0, end = std::ssize(order);
  while (first < end && order[first] == first) ++first;
  while (end > first && order[end - 1] == end - 1) --end;
  const Ints moved(sizes.begin() + first, sizes.begin() + end);
  if (moved.empty()) return node.input(0);
  if (element_count(sizes) == 0 || !std::in_range<int32_t>(element_count(moved))) return no_match;
  // The indices are a broadcast sum of one short list for each axis, which keeps the file small.
  Value* places = nullptr;
  for (int64_t axis = first; axis < end; ++axis) {
    Ints steps = iota(sizes[order[axis]]);
    for (int64_t& step : steps) step *= strides_of(moved)[order[axis] - first];
    Ints shape(end - axis, 1);
    shape[0] = std::ssize(steps);
    Value* term = build.constant(Tensor::from_ints(DType::Int32, shape, steps));
    places = places ? build.op(Op::Add, {places, term}) : term;
  }
  Value* blocks =
      build.reshape(node.input(0), {element_count({sizes.begin(), sizes.begin() + first}), element_count(moved), -1});
  return build.reshape(build.gather(blocks, build.reshape(places, {-1}), 1), node.output()->sizes().value());
}

}  // namespace onnxcut::lowering
