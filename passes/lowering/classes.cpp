// Two ways in which exports keep classes apart in NMS, as one list of boxes with labels.
#include <algorithm>
#include <cmath>

#include "analysis/look_through.h"
#include "lowering/rewrites.h"
#include "lowering/sorted_nms.h"
#include "nms/boxes.h"
#include "nms/overflow.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "tail/nms.h"

namespace onnxcut::lowering {
namespace {

using tail::BoundedNms;
using tail::CombinedNms;

/// Labels are compared as floats, and float16 counts no further.
constexpr int64_t most_classes = 2048;
/// Up to here a block for each class is small enough, and needs no common limit on the candidates.
constexpr int64_t most_separate_classes = 4;

/// NonMaxSuppression takes a score for each class of each box. Past this many, only the best boxes take part.
constexpr int64_t most_scores = 1 << 18;

/// boxes + labels * step, as torchvision's batched_nms has it.
struct ShiftedBoxes {
  Value *boxes, *labels, *step;
  int64_t classes;
};

int64_t elements_of(const Value* x) { return x->sizes() ? element_count(*x->sizes()) : -1; }

/// How many classes there are, where `labels` is proven to hold small whole numbers that are not negative.
std::optional<int64_t> class_count(const Value* labels) {
  const Value* source = look_through(labels, Through::Reshapes);
  if (const Node* cast = source->producer_if(Op::Cast)) source = cast->input(0);
  const auto is_whole = [](double number) { return number == std::floor(number); };
  if (!is_integer(source->dtype()) &&
      !(source->constant() && std::ranges::all_of(source->constant()->doubles(), is_whole)))
    return std::nullopt;
  const ValueRange range = range_of(source);
  return range.low >= 0 && range.high < most_classes ? std::optional(static_cast<int64_t>(range.high) + 1)
                                                     : std::nullopt;
}

std::optional<ShiftedBoxes> shifted_boxes_of(Value* given) {
  const Node* sum = look_through(given, Through::Reshapes)->producer_if(Op::Add);
  const int64_t count = elements_of(given) / 4;
  for (size_t side = 0; sum && side < 2; ++side) {
    Value *boxes = sum->input(side), *offsets = sum->input(1 - side);
    const Node* product = look_through(offsets, Through::Reshapes)->producer_if(Op::Mul);
    if (!product || elements_of(boxes) != 4 * count || elements_of(offsets) != count || offsets->rank() == 0 ||
        size_of(offsets, -1) != 1 || size_of(boxes, -1) != 4)
      continue;
    for (size_t factor = 0; factor < 2; ++factor) {
      Value *labels = product->input(factor), *step = product->input(1 - factor);
      const std::optional<int64_t> classes = elements_of(step) == 1 ? class_count(labels) : std::nullopt;
      if (classes) return ShiftedBoxes{boxes, labels, step, *classes};
    }
  }
  return std::nullopt;
}

/// bool [1]. The shift lets two classes overlap where a box reaches more than one step before the largest coordinate,
/// on both axes. That decides anything only if the threshold's share of the box lies there.
Value* classes_may_overlap(Builder& build, Value* boxes, Value* is_candidate, Value* step, Value* iou_threshold) {
  const Values corners = ordered_corners(build, boxes);
  Value *low = corners[0], *high = corners[1];
  Value* own_largest = build.op(Op::Max, {columns(build, high, 0, 1), columns(build, high, 1, 2)});
  Value* largest = build.reduce(
      Op::ReduceMax, build.where(is_candidate, own_largest, build.scalar(DType::Float32, -infinity)), {0}, true);
  Value* reach = build.op(Op::Sub, {build.op(Op::Sub, {largest, build.reshape(step, {1, 1})}), low});
  Value* shares = build.clip(build.op(Op::Div, {reach, build.op(Op::Sub, {high, low})}), 0, 1);
  Value* share = build.op(Op::Mul, {columns(build, shares, 0, 1), columns(build, shares, 1, 2)});
  Value* reaches = build.op(Op::And, {is_candidate, build.op(Op::Greater, {share, iou_threshold})});
  return build.with(Op::Greater, build.reduce(Op::ReduceMax, build.cast(reaches, DType::Float32), {0}, false), 0.5);
}

Value* iou_threshold_of(Builder& build, const BoundedNms& nms) {
  return nms.iou_threshold ? nms.iou_threshold : build.scalar(DType::Float32, 0);
}

/// int64 [batch, classes + 1]: where each class begins in the sorted float32 `labels` [batch, n], which go up to
/// `classes`. It finds the block first and then the place in it, so it compares with only 2 sqrt(n) labels.
Value* class_starts(Builder& build, Value* labels, int64_t classes) {
  const int64_t batch = size_of(labels, 0), count = size_of(labels, 1);
  const int64_t block = std::llround(std::sqrt(count)), blocks = count / block + 1;
  Value* padding = build.filled(DType::Float32, {batch, blocks * block - count}, static_cast<double>(classes));
  Value* table = build.reshape(build.concat({labels, padding}, 1), {batch, blocks, block});
  const auto count_lower = [&](Value* rows) {
    Value* is_lower = build.op(Op::Greater, {build.reshape(arange(build, classes + 1), {1, -1, 1}), rows});
    return build.cast(build.reduce(Op::ReduceSum, build.cast(is_lower, DType::Float32), {2}, false), DType::Int64);
  };
  Value* passed = count_lower(build.reshape(columns(build, table, block - 1, block), {batch, 1, blocks}));
  return build.op(Op::Add, {build.with(Op::Mul, passed, static_cast<double>(block)),
                            count_lower(nms::gather_rows(build, table, passed))});
}

}  // namespace

bool shifts_boxes_by_class(const Node& nms) {
  // A saved NMS has spare boxes after the real ones.
  const Node* pad = nms.op() == Op::NonMaxSuppression ? nms.input(0)->producer_if(Op::Pad) : nullptr;
  return nms.get_int("center_point_box") == 0 && nms.input(1)->sizes() &&
         size_of(nms.input(1), 0) * size_of(nms.input(1), 1) == 1 &&
         shifted_boxes_of(pad ? pad->input(0) : nms.input(0));
}

Replacement unshift_classes(Node& node, Builder& build, const LoweringOptions& options) {
  const BoundedNms nms = BoundedNms::of(node);
  if (!shifts_boxes_by_class(node) || nms.admits_minus_infinity()) return no_match;
  const ShiftedBoxes shifted = shifted_boxes_of(nms.boxes).value();
  const tail::MaskedScores masked = masked_scores(build, nms);
  Value* threshold = build.scalar(DType::Float32, masked.threshold);
  Value* is_candidate = build.op(Op::Greater, {build.reshape(masked.scores, {-1, 1}), threshold});
  flag_overflow(build, classes_may_overlap(build, build.reshape(shifted.boxes, {-1, 4}), is_candidate, shifted.step,
                                           iou_threshold_of(build, nms)));
  Value *boxes = build.reshape(shifted.boxes, {-1, 4}), *scores = build.reshape(masked.scores, {-1});
  Value* labels = build.reshape(build.cast(shifted.labels, DType::Int64), {-1});
  const int64_t count = size_of(scores, 0), most = options.max_candidates;
  const Node* best = count > most && count * shifted.classes > most_scores && most >= nms.capacity
                         ? &add(build, tail::StableTopK{scores, most + 1})
                         : nullptr;
  Value* order = best ? columns(build, best->output(1), 0, most) : nullptr;
  const auto best_rows_of = [&](Value* x, const Ints& sizes) {
    return build.reshape(order ? build.gather(x, order) : x, sizes);
  };
  auto [indices, valid] = add(build, CombinedNms{best_rows_of(boxes, {1, -1, 1, 4}), best_rows_of(scores, {1, -1, 1}),
                                                 best_rows_of(labels, {1, -1}), iou_threshold_of(build, nms), threshold,
                                                 nms.capacity, shifted.classes});
  if (best) {
    Value* has_room = build.op(Op::Not, {build.reshape(columns(build, valid, nms.capacity - 1, nms.capacity), {1})});
    Value* has_dropped = build.op(Op::Greater, {columns(build, best->output(0), most, most + 1), threshold});
    flag_overflow(build, build.op(Op::And, {has_dropped, has_room}));
    indices = build.gather(order, indices);
  }
  return Values{build.reshape(indices, {1, 1, -1}), build.reshape(valid, {1, 1, -1})};
}

// One NMS runs over the best pairs of a box and a class, and then each class takes its own survivors.
Replacement pool_classes(Node& node, Builder& build, const LoweringOptions& options) {
  const BoundedNms nms = BoundedNms::of(node);
  const Ints sizes = nms.scores->sizes().value();
  const int64_t batch = sizes[0], classes = sizes[1], count = sizes[2];
  const int64_t pooled = std::min(classes * count, options.max_candidates);
  // With nothing to keep candidates out, the limit would always be passed.
  const bool would_overflow = pooled < classes * count && !nms.score_threshold && !nms.valid;
  if (classes <= most_separate_classes || classes > most_classes || nms.admits_minus_infinity() || would_overflow ||
      pooled < nms.capacity)
    return no_match;
  const tail::MaskedScores masked = masked_scores(build, nms);
  Value* threshold = build.scalar(DType::Float32, masked.threshold);
  Value* scores = build.reshape(masked.scores, {batch, -1});
  const Node& best = add(build, tail::StableTopK{scores, std::min(classes * count, pooled + 1), 1});
  if (pooled < classes * count) {
    Value* next = build.reduce(Op::ReduceMax, columns(build, best.output(0), pooled, pooled + 1), {0}, false);
    flag_overflow(build, build.op(Op::Greater, {next, threshold}));
  }
  Value* pairs = columns(build, best.output(1), 0, pooled);
  Value* labels = build.with(Op::Div, pairs, static_cast<double>(count));
  Value* rows = build.op(Op::Sub, {pairs, build.with(Op::Mul, labels, static_cast<double>(count))});
  Value* boxes = nms::gather_rows(build, nms.boxes, rows);
  if (nms.center_boxes) boxes = corners_from_centers(build, boxes);
  const tail::Selection kept =
      add(build, CombinedNms{build.reshape(boxes, {batch, pooled, 1, 4}),
                             build.reshape(columns(build, best.output(0), 0, pooled), {batch, pooled, 1}), labels,
                             iou_threshold_of(build, nms), threshold, pooled, classes});

  Value* kept_labels =
      build.where(kept.valid, build.cast(nms::gather_rows(build, labels, kept.indices), DType::Float32),
                  build.scalar(DType::Float32, static_cast<double>(classes)));
  const Node& by_class = add(build, tail::StableTopK{kept_labels, pooled, 1, false});
  Value* starts = build.reshape(class_starts(build, by_class.output(0), classes), {batch, -1, 1});
  Value* places = build.op(Op::Add, {build.narrow(starts, 1, 0, classes), build.range(nms.capacity)});
  Value* valid = build.op(Op::Greater, {build.narrow(starts, 1, 1, classes + 1), places});
  places = build.reshape(build.op(Op::Mul, {places, build.cast(valid, DType::Int64)}), {batch, -1});
  Value* sorted_rows = nms::gather_rows(build, nms::gather_rows(build, rows, kept.indices), by_class.output(1));
  return Values{build.reshape(nms::gather_rows(build, sorted_rows, places), {batch, classes, nms.capacity}), valid};
}

}  // namespace onnxcut::lowering
