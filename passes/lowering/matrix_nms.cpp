#include <utility>

#include "lowering/rewrites.h"
#include "lowering/sorted_nms.h"

// Greedy NMS is the only fixed point of keep = Relu(alive - keep * S), where S[i, j] says that box i outranks and
// overlaps box j; iterating finds it. S for all boxes would be huge, so each chunk of boxes is compared only with
// itself and with the boxes kept so far.
namespace onnxcut::lowering {
namespace {

/// Chunks of 256 would save a tenth of the time, for 60% more nodes.
constexpr int64_t chunk_size = 512;

/// [m, 5]: the low corner, the high corner and the area. The labels, if any, are a sixth column.
Value* table_of(Builder& build, Value* boxes, Value* labels) {
  // A power of two changes no overlap, and keeps areas within float16.
  Value* scaled = build.with(Op::Mul, boxes, 1.0 / 32);
  const Values corners = ordered_corners(build, scaled);
  Value *low = corners[0], *high = corners[1];
  Value* size = build.op(Op::Sub, {high, low});
  Value* area = build.op(Op::Mul, {columns(build, size, 0, 1), columns(build, size, 1, 2)});
  // An empty box intersects nothing, so any area will do that avoids 0 / 0.
  Value* is_empty = build.cast(build.with(Op::Equal, area, 0), DType::Float32);
  Values table{low, high, build.op(Op::Add, {area, is_empty})};
  if (labels) table.push_back(build.reshape(build.cast(labels, DType::Float32), {-1, 1}));
  return build.concat(table, 1);
}

/// [a, b]: 1 where a row of one table overlaps a row of the other, and of its class, by more than the threshold.
Value* overlaps(Builder& build, Value* a, Value* b, Value* threshold) {
  const auto combine = [&](Op op, int64_t column) {
    return build.op(op, {columns(build, a, column, column + 1),
                         build.reshape(columns(build, b, column, column + 1), {1, size_of(b, 0)})});
  };
  const auto shared_length = [&](int64_t axis) {
    return build.op(Op::Relu, {build.op(Op::Sub, {combine(Op::Min, axis + 2), combine(Op::Max, axis)})});
  };
  Value* width = shared_length(0);
  Value* shared = build.op(Op::Mul, {width, shared_length(1)});
  Value* iou = build.op(Op::Div, {shared, build.op(Op::Sub, {combine(Op::Add, 4), shared})});
  Value* overlap = build.cast(build.op(Op::Greater, {iou, threshold}), DType::Float32);
  return size_of(a, 1) > 5 ? build.op(Op::Mul, {overlap, build.cast(combine(Op::Equal, 5), DType::Float32)}) : overlap;
}

/// [m, m]: -1 above the diagonal.
Value* minus_outranks(Builder& build, int64_t count) {
  Value* ranks = arange(build, count);
  Value* outranks = build.op(Op::Greater, {ranks, build.reshape(ranks, {count, 1})});
  return build.with(Op::Mul, build.cast(outranks, DType::Float32), -1);
}

/// Rows of the table, and float32 [1, rows] with 1 for each that is a survivor.
struct Kept {
  Value* places;
  Value* flags;
};

/// The first `count` rows, once the survivors have moved to the front.
Kept compacted(Builder& build, const Kept& kept, int64_t count) {
  Value* keys = build.op(Op::Mul, {kept.flags, countdown(build, size_of(kept.flags, 1))});
  const Node& first = top_k_in_any_tie_order(build, {keys, count, 1});  // only padding ties
  return {build.gather(kept.places, build.reshape(first.output(1), {count})), build.with(Op::Min, first.output(0), 1)};
}

Survivors suppress(Builder& build, const SortedBoxes& sorted, int64_t rounds) {
  const int64_t count = size_of(sorted.boxes, 0), capacity = sorted.capacity;
  Value* table = table_of(build, sorted.boxes, sorted.labels);
  Value* all_alive = build.reshape(build.cast(sorted.alive, DType::Float32), {1, count});
  // Where every box has room, the survivors move to the front only once, after the last chunk.
  const bool all_fit = capacity >= count;
  const int64_t padding = all_fit ? capacity - count + 1 : capacity;
  Kept kept{build.filled(DType::Int64, {padding}, 0), build.filled(DType::Float32, {1, padding}, 0)};
  Value* unsettled = nullptr;

  for (int64_t start = 0; start < count; start += chunk_size) {
    const int64_t size = std::min(chunk_size, count - start);
    Value* chunk = build.narrow(table, 0, start, start + size);
    Value* alive = columns(build, all_alive, start, start + size);
    if (start > 0) {
      Value* suppression = overlaps(build, build.gather(table, kept.places), chunk, sorted.iou_threshold);
      // Once `capacity` boxes are kept, later ones are switched off, so that they cannot set `overflow`.
      if (!all_fit) alive = build.op(Op::Sub, {alive, columns(build, kept.flags, capacity - 1, capacity)});
      alive = build.op(Op::Relu, {build.op(Op::Sub, {alive, build.op(Op::MatMul, {kept.flags, suppression})})});
    }
    // With a Sub after each product, OpenVINO negates the whole matrix in every round.
    Value* minus_suppression =
        build.op(Op::Mul, {overlaps(build, chunk, chunk, sorted.iou_threshold), minus_outranks(build, size)});
    Value* keep = alive;
    Value* before = alive;
    for (int64_t round = 0; round < std::min(rounds, size - 1); ++round) {
      Value* losses = build.op(Op::MatMul, {keep, minus_suppression});
      before = std::exchange(keep, build.op(Op::Relu, {build.op(Op::Add, {losses, alive})}));
    }
    if (rounds < size - 1) {
      Value* change = build.op(Op::Sub, {keep, before});
      Value* changes = build.op(Op::MatMul, {change, build.reshape(change, {size, 1})});
      unsettled = unsettled ? build.op(Op::Add, {unsettled, changes}) : changes;
    }
    Value* places = build.with(Op::Add, build.range(size), static_cast<double>(start));
    kept = {build.concat({kept.places, places}, 0), build.concat({kept.flags, keep}, 1)};
    if (!all_fit || start + size == count) kept = compacted(build, kept, capacity);
  }
  const auto is_set = [&](Value* flags) { return build.with(Op::Greater, build.reshape(flags, {-1}), 0); };
  return {kept.places, is_set(kept.flags), unsettled ? is_set(unsettled) : nullptr};
}

}  // namespace

Replacement nms_by_matrix(Node& node, Builder& build, const LoweringOptions& options) {
  return on_sorted_boxes(node, build, options.max_candidates,
                         [&](const SortedBoxes& sorted) { return suppress(build, sorted, options.rounds); });
}

}  // namespace onnxcut::lowering
