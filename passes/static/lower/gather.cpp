// Reading at indices.
#include <algorithm>

#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// Whether each row of the indices is one slot of exactly this axis.
bool names_slots_of(const Padded& indices, const Axis& axis) {
  return indices.slots && indices.slots->coordinates.size() == 1 && indices.slots->coordinates[0].axis == axis;
}

// The indices' slots; null where those are all the axis's slots in order, so that no Gather is needed.
Value* slot_list_or_all(Padder& padder, const Padded& indices, const Axis& axis) {
  const bool are_all =
      !indices.slots->flat && indices.slots->extent == axis.size && indices.axes[indices.row_axis()].size == axis.size;
  return are_all ? nullptr : padder.slot_list(indices, 0);
}

// A Gather of constant columns from PaddedIndices only selects among their coordinates, and needs no node.
std::optional<Padded> picked_coordinates(const Padded& x, int64_t axis, const Value* indices) {
  const auto picks = known_ints(indices);
  if (!x.slots || x.axes[axis].rows || !picks || picks->empty() || indices->rank() > 1) return std::nullopt;
  const auto& all = x.slots->coordinates;
  if (all.size() > 1 && std::ssize(all) != x.axes[axis].size) return std::nullopt;
  Padded result = x;
  result.axes[axis] = {std::ssize(*picks)};
  if (indices->rank() == 0) result.axes.erase(result.axes.begin() + axis);
  if (all.size() == 1) return result;
  result.slots->coordinates.clear();
  for (const int64_t pick : *picks) {
    result.slots->coordinates.push_back(all[needed(normalize_axis(pick, std::ssize(all)), "its index")]);
  }
  return result;
}

Axes spliced(const Axes& data, int64_t axis, const Axes& indices) {
  Axes axes(data.begin(), data.begin() + axis);
  axes.insert(axes.end(), indices.begin(), indices.end());
  axes.insert(axes.end(), data.begin() + axis + 1, data.end());
  return axes;
}

Padded coordinate_of(Padder& padder, const Padded& indices, int64_t place) {
  Value* pick = padder.scalar_int(place);
  if (auto picked = picked_coordinates(indices, indices.rank() - 1, pick)) return *picked;
  return {padder.gather(padder.materialize(indices), pick, indices.rank() - 1),
          {indices.axes.begin(), indices.axes.end() - 1}};
}

Value* from_the_front(Padder& padder, Value* indices, Value* size) {
  if (range_of(indices).low >= 0) return indices;
  indices = padder.cast(indices, DType::Int64);
  return padder.where(padder.with(Op::Less, indices, 0), padder.op(Op::Add, {indices, size}), indices);
}

}  // namespace

Value* harmless_indices(Padder& padder, const Padded& indices, int64_t size) {
  Value* numbers = padder.materialize(indices);
  const auto [low, high] = range_of(numbers);
  const auto end = static_cast<double>(size);
  if ((low >= -end && high < end) || element_count(indices.sizes()) == 0) return numbers;
  if (size == 0) throw Unsupported("it reads from a tensor that is always empty");
  // A real index is out of range only where the original fails or skips the node, so clipping changes no result.
  if (padder.is_speculating() || is_static(indices.axes)) return padder.clip(numbers, -end, end - 1);
  return padder.filled_out({numbers, indices.axes}, 0);
}

Value* slots_in(Padder& padder, Padded& data, int64_t axis, const Padded& indices) {
  if (names_slots_of(indices, data.axes[axis])) {
    Padded slots = indices;
    slots.slots->coordinates[0].axis.rows = nullptr;
    return padder.materialize(slots);
  }
  data = padder.packed(data, axis);
  const Axis& target = data.axes[axis];
  Value* positions = padder.materialize(indices);
  if (target.rows) positions = from_the_front(padder, positions, padder.rows.count(target));
  return harmless_indices(padder, {positions, indices.axes}, target.size);
}

Value* flat_slots_in(Padder& padder, Padded& data, const Padded& indices, int64_t batch_rank) {
  Value* flat = nullptr;
  if (batch_rank > 0) {
    Ints batch = sizes_of({data.axes.begin(), data.axes.begin() + batch_rank});
    batch.resize(indices.rank() - 1, 1);
    flat = padder.reshape(padder.range(element_count(batch)), batch);
  }
  for (int64_t axis = batch_rank; axis < batch_rank + indices.axes.back().size; ++axis) {
    Value* slots = slots_in(padder, data, axis, coordinate_of(padder, indices, axis - batch_rank));
    Value* size = padder.scalar_int(data.axes[axis].size);
    slots = from_the_front(padder, slots, size);
    flat = flat ? padder.op(Op::Add, {padder.op(Op::Mul, {flat, size}), slots}) : slots;
  }
  return flat;
}

Lowered lower_gather(Padder& padder, const Node& node) {
  Padded data = padder.input(node, 0);
  const Padded indices = padder.input(node, 1);
  const int64_t axis = needed(normalize_axis(node.get_int("axis"), data.rank()), "its axis");
  if (auto picked = picked_coordinates(data, axis, node.input(1))) return {*picked};
  if (indices.rank() == 1 && names_slots_of(indices, data.axes[axis])) {
    return {padder.taken(data, axis, slot_list_or_all(padder, indices, data.axes[axis]), indices.axes[0])};
  }
  Value* slots = slots_in(padder, data, axis, indices);
  // If `data` holds the slots 0, 1, 2, ..., these indices become its slots as they are, so none may be negative.
  const bool stay_slots = indices.rank() == 1 && (!data.slots || data.slots->flat || range_of(slots).low >= 0);
  if (stay_slots && slots->dtype() == DType::Int64) return {padder.taken(data, axis, slots, indices.axes[0])};
  return {{padder.gather(padder.materialize(data), slots, axis), spliced(data.axes, axis, indices.axes)}};
}

Lowered lower_gather_nd(Padder& padder, const Node& node) {
  Padded data = padder.input(node, 0);
  Padded indices = padder.input(node, 1);
  const int64_t batch_rank = node.get_int("batch_dims");
  const int64_t depth = batch_rank + indices.axes.back().size;
  if (indices.axes.back().rows || batch_rank < 0 || batch_rank >= indices.rank() || depth == batch_rank ||
      depth > data.rank())
    throw Unsupported("its indices do not fit its data");
  for (int64_t axis = 0; axis < batch_rank; ++axis) padder.align({{&data, axis}, {&indices, axis}});
  const PaddedIndices all = PaddedIndices::into({data.axes.begin(), data.axes.begin() + depth}, nullptr);
  if (indices.slots && indices.rank() == 2 && indices.slots->coordinates == all.coordinates &&
      indices.slots->extent == all.extent) {
    Value* list = indices.slots->flat || indices.axes[0].size == all.extent ? indices.slots->flat
                                                                            : padder.range(indices.axes[0].size);
    return {padder.taken(flatten_front(padder, data, depth), 0, list, indices.axes[0])};
  }
  Value* flat = flat_slots_in(padder, data, indices, batch_rank);
  data = flatten_front(padder, data, depth);
  return {{padder.gather(padder.materialize(data), flat),
           spliced(data.axes, 0, {indices.axes.begin(), indices.axes.end() - 1})}};
}

Lowered lower_gather_elements(Padder& padder, const Node& node) {
  Padded data = padder.input(node, 0);
  Padded indices = padder.input(node, 1);
  const int64_t along_axis = needed(normalize_axis(node.get_int("axis"), data.rank()), "its axis");
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    if (axis == along_axis || data.axes[axis] == indices.axes.at(axis)) continue;
    // The indices may be shorter than the data here, and then read its first rows.
    indices = padder.packed(indices, axis);
    data = padder.resized(padder.packed(data, axis), axis, indices.axes[axis]);
  }
  Value* slots = slots_in(padder, data, along_axis, indices);
  return {{padder.copy(node, {padder.materialize(data), slots}).output(), indices.axes}};
}

}  // namespace onnxcut
