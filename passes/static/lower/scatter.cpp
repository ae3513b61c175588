// Writing at indices. An update that is only padding must not land on a real row.
#include <algorithm>

#include "static/lower/lower.h"
#include "static/precompute.h"

namespace onnxcut {
namespace {

Value* combined(Padder& padder, const Node& scatter, Value* old, Value* update) {
  const std::string reduction = scatter.get_string("reduction");
  const bool is_bool = old->dtype() == DType::Bool;
  if (reduction == "none") return update;
  if (reduction == "add") return padder.op(is_bool ? Op::Or : Op::Add, {old, update});
  if (reduction == "mul") return padder.op(is_bool ? Op::And : Op::Mul, {old, update});
  return reduction == "max" ? padder.maximum(old, update) : padder.minimum(old, update);
}

// data[mask] = updates is a Where, if each update still lies in the slot that it is written to.
std::optional<Padded> masked_assignment(Padder& padder, const Node& scatter, const Padded& data, int64_t depth,
                                        const Padded& indices, const Padded& updates) {
  const PaddedIndices all = PaddedIndices::into({data.axes.begin(), data.axes.begin() + depth}, nullptr);
  if (!indices.slots || indices.slots->flat || indices.slots->coordinates != all.coordinates) return std::nullopt;
  const Axis& rows = indices.axes[0];
  if (!rows.rows || rows.size != all.extent || updates.axes.at(0) != rows) return std::nullopt;
  if (!std::equal(updates.axes.begin() + 1, updates.axes.end(), data.axes.begin() + depth, data.axes.end()))
    return std::nullopt;
  Value* old = padder.reshape(padder.materialize(data), updates.sizes());
  Value* chosen = reshape_for_broadcast(padder, rows.rows->mask, 0, updates.rank());
  return Padded{padder.reshape(padder.where(chosen, combined(padder, scatter, old, padder.materialize(updates)), old),
                               data.sizes()),
                data.axes};
}

// Scatters with one more slot along the axis, which takes all padding and is then cut off.
Value* scatter_with_spare(Padder& padder, const Node& node, const Padded& data, int64_t axis, Padded slots,
                          Value* updates) {
  const int64_t size = data.axes[axis].size;
  const auto scatter = [&](Value* target, Value* places) {
    return padder
        .copy(node, {target, node.op() == Op::ScatterND ? padder.unsqueeze(places, {slots.rank()}) : places, updates})
        .output();
  };
  if (is_static(slots.axes)) return scatter(padder.materialize(data), slots.value);
  if (range_of(slots.value).low < 0) {
    Value* wrapped = padder.with(Op::Add, slots.value, static_cast<double>(size));
    slots.value = padder.where(padder.with(Op::Less, slots.value, 0), wrapped, slots.value);
  }
  Value* places = padder.filled_out(slots, static_cast<double>(size));
  return padder.narrow(scatter(padder.resized(data, axis, {size + 1}).value, places), axis, 0, size);
}

}  // namespace

bool stays_in_its_row(Padder& padder, const Padded& data, const Padded& indices) {
  const auto only_first_has_rows = [](const Padded& x) { return is_static({x.axes.begin() + 1, x.axes.end()}); };
  if (indices.rank() < 2 || indices.axes[0] != data.axes[0] || !data.axes[0].is_packed()) return false;
  const Value* known = only_first_has_rows(data) && only_first_has_rows(indices)
                           ? precomputed(padder, padder.materialize(indices))
                           : nullptr;
  if (!known) return false;
  const Tensor* table = known->constant();
  const Ints numbers = table->ints();
  const int64_t depth = indices.axes.back().size;
  const int64_t row_length = table->size() / indices.axes[0].size;
  for (int64_t i = 0; i < table->size(); ++i) {
    const bool names_own_row = i % depth == 0 ? numbers[i] == i / row_length
                                              : normalize_axis(numbers[i], data.axes.at(i % depth).size).has_value();
    if (!names_own_row) return false;
  }
  return true;
}

Lowered lower_scatter_nd(Padder& padder, const Node& node) {
  Padded data = padder.input(node, 0);
  Padded indices = padder.input(node, 1);
  Padded updates = padder.input(node, 2);
  const int64_t depth = indices.axes.back().size;
  const int64_t outer = indices.rank() - 1;
  if (indices.axes.back().rows || depth < 1 || updates.rank() != outer + data.rank() - depth)
    throw Unsupported("its indices do not fit its data");
  for (int64_t axis = 0; axis < outer; ++axis) padder.align({{&indices, axis}, {&updates, axis}});
  for (int64_t axis = depth; axis < data.rank(); ++axis)
    padder.align({{&data, axis}, {&updates, outer + axis - depth}});
  if (auto selected = outer == 1 ? masked_assignment(padder, node, data, depth, indices, updates) : std::nullopt)
    return {*selected};
  if (stays_in_its_row(padder, data, indices)) {
    return {{padder.copy(node, {padder.materialize(data), padder.materialize(indices), padder.materialize(updates)})
                 .output(),
             data.axes}};
  }
  const Padded slots{flat_slots_in(padder, data, indices), {indices.axes.begin(), indices.axes.end() - 1}};
  Value* flat =
      scatter_with_spare(padder, node, flatten_front(padder, data, depth), 0, slots, padder.materialize(updates));
  return {{padder.reshape(flat, data.sizes()), data.axes}};
}

Lowered lower_scatter_elements(Padder& padder, const Node& node) {
  Padded data = padder.input(node, 0);
  Padded indices = padder.input(node, 1);
  Padded updates = padder.input(node, 2);
  const int64_t along_axis = needed(normalize_axis(node.get_int("axis"), data.rank()), "its axis");
  if (indices.rank() != data.rank() || updates.rank() != data.rank())
    throw Unsupported("its indices do not fit its data");
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    if (padder.align({{&indices, axis}, {&updates, axis}}) == data.axes[axis] || axis == along_axis) continue;
    // The indices may be shorter than the data here, and then write its first rows.
    data = padder.packed(data, axis);
    indices = padder.packed(indices, axis, data.axes[axis].size);
    updates = padder.packed(updates, axis, data.axes[axis].size);
  }
  if (auto selected = along_axis == 0 ? masked_assignment(padder, node, data, 1, indices, updates) : std::nullopt)
    return {*selected};
  const Padded slots{slots_in(padder, data, along_axis, indices), indices.axes};
  return {{scatter_with_spare(padder, node, data, along_axis, slots, padder.materialize(updates)), data.axes}};
}

}  // namespace onnxcut
