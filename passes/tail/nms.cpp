#include "tail/nms.h"

#include <algorithm>
#include <limits>

#include "onnxcut/ops/views.h"
#include "tail/annotations.h"

namespace onnxcut::tail {
namespace {

constexpr float lowest = std::numeric_limits<float>::lowest();

/// Scores below the real ones: dropped <= threshold < spare <= real. A real box wins a tie by its lower index.
struct ScoreLevels {
  double dropped, threshold, spare;
};

/// Levels that are well apart stay apart when a converter rounds them to float16.
std::optional<ScoreLevels> levels_below(std::optional<double> floor) {
  if (!floor || !(*floor > lowest / 8)) return std::nullopt;
  const auto spare = static_cast<float>(2 * std::min(*floor, 0.0) - 1);
  return ScoreLevels{3 * spare, 2 * spare, spare};
}

/// `scores` where the rows of `places` point, and `dropped` elsewhere. Its shape is static, however many rows there
/// are.
Value* scores_at(Builder& build, Value* scores, Value* places, double dropped) {
  Value* rest = build.filled(DType::Float32, scores->sizes().value(), dropped);
  if (scores->rank() == 1) return build.op(Op::ScatterElements, {rest, places, build.gather(scores, places)});
  return build.op(Op::ScatterND, {rest, places, build.op(Op::GatherND, {scores, places})});
}

}  // namespace

Selection padded(Builder& build, const Selection& selection, int64_t capacity) {
  const Ints missing{size_of(selection.valid, 0), capacity - size_of(selection.valid, 1)};
  if (missing[1] == 0) return selection;
  const auto pad = [&](Value* x) { return build.concat({x, build.filled(x->dtype(), missing, 0)}, 1); };
  return {pad(selection.indices), pad(selection.valid)};
}

Value* candidates_of(Builder& build, const BoundedNms& nms) {
  if (!nms.score_threshold) return nms.valid;
  Value* above = build.op(Op::Greater, {nms.scores, nms.score_threshold});
  return nms.valid ? build.op(Op::And, {nms.valid, above}) : above;
}

MaskedScores masked_scores(Builder& build, const BoundedNms& nms) {
  std::optional<ScoreLevels> apart = levels_below(nms.score_floor);
  if (!apart && nms.score_threshold) apart = levels_below(scalar_value(nms.score_threshold));
  const ScoreLevels levels = apart.value_or(ScoreLevels{-infinity, -infinity, lowest});

  // No threshold lets -inf through, so such scores need a second place each.
  MaskedScores masked{nms.scores, nms.admits_minus_infinity(), levels.threshold, levels.spare};
  if (masked.is_doubled) {
    masked.scores = keys_above_minus_infinity(build, nms.scores, nms.valid, 2);
  } else if (Value* candidates = candidates_of(build, nms)) {
    masked.scores = build.where(candidates, nms.scores, build.scalar(DType::Float32, levels.dropped));
  }
  return masked;
}

// NonMaxSuppression gets `capacity` spare boxes of no area, which overlap nothing and come last. So it always fills
// every row, and an index past the real boxes marks a row as padding.
Selection standard_bounded_nms(Builder& build, const Node& original) {
  const BoundedNms nms = BoundedNms::of(original);
  const Ints sizes = nms.scores->sizes().value();
  const int64_t batch = sizes[0], classes = sizes[1], count = sizes[2], capacity = nms.capacity;
  const MaskedScores masked = masked_scores(build, nms);
  Value* boxes = masked.is_doubled ? build.concat({nms.boxes, nms.boxes}, 1) : nms.boxes;

  const Values operands{
      build.pad(boxes, {0, 0, 0, 0, capacity, 0}),
      build.concat({masked.scores, build.filled(DType::Float32, {batch, classes, capacity}, masked.spare)}, 2),
      build.ints({capacity}), nms.iou_threshold ? nms.iou_threshold : build.scalar(DType::Float32, 0),
      build.scalar(DType::Float32, masked.threshold)};
  Attributes attributes;
  if (nms.center_boxes) attributes.push_back({"center_point_box", int64_t{1}});
  Value* selected = build.op(Op::NonMaxSuppression, operands, attributes);
  copy_annotations(original, *selected->producer());

  Value* rows = build.op(Op::Reshape, {selected, build.ints({batch, classes, capacity, 3})});
  Value* indices = build.gather(rows, build.scalar_int(2), 3);
  Value* valid = build.op(Op::Less, {indices, build.scalar_int(size_of(masked.scores, 2))});
  indices = build.where(valid, indices, build.scalar_int(0));
  return {masked.is_doubled ? build.op(Op::Mod, {indices, build.scalar_int(count)}) : indices, valid};
}

// Converters multiply by masks where they scatter, so a finite number is safer than -inf.
double dropped_score(const CombinedNms& nms) { return scalar_value(nms.score_threshold).value_or(-infinity); }

// NonMaxSuppression keeps the classes apart itself: shifting each class's boxes would round them. Spare boxes would
// cost capacity² comparisons for each class, so the survivors' scores are scattered into a static tensor instead.
Selection standard_combined_nms(Builder& build, const Node& original) {
  const CombinedNms nms = CombinedNms::of(original);
  const int64_t batch = size_of(nms.boxes, 0), count = size_of(nms.boxes, 1), box_sets = size_of(nms.boxes, 2);
  const auto select = [&](Value* boxes, Value* scores) {
    Value* selected =
        build.op(Op::NonMaxSuppression, {build.reshape(boxes, {-1, count, 4}), scores, build.ints({nms.capacity}),
                                         nms.iou_threshold, nms.score_threshold});
    copy_annotations(original, *selected->producer());
    annotate(*selected->producer(), Annotation::CombinedNms);
    return selected;
  };

  const double dropped = dropped_score(nms);
  Value* survivors = nullptr;
  if (nms.labels) {
    // Well below the threshold, since a chip may round this to float16 and leave the threshold to a CPU.
    const double other_class = 2 * std::min(dropped, 0.0) - 1;
    Value* by_class =
        build.op(Op::ScatterElements,
                 {build.filled(DType::Float32, {batch, nms.classes, count}, other_class),
                  build.reshape(nms.labels, {batch, 1, count}), build.reshape(nms.scores, {batch, 1, count})},
                 {{"axis", int64_t{1}}});
    // One image needs no ScatterND, which onnx2tf's tf_converter takes only with constant indices.
    Value* places = build.gather(select(nms.boxes, by_class), batch == 1 ? build.scalar_int(2) : build.ints({0, 2}), 1);
    Value* scores = build.reshape(nms.scores, batch == 1 ? Ints{count} : Ints{batch, count});
    survivors = build.reshape(scores_at(build, scores, places, dropped), {batch, count});
  } else {
    // A class with boxes of its own counts as an image.
    Value* by_class = build.reshape(build.transpose(nms.scores, {0, 2, 1}), {batch * box_sets, -1, count});
    Value* boxes = box_sets > 1 ? build.transpose(nms.boxes, {0, 2, 1, 3}) : nms.boxes;
    survivors =
        build.reshape(scores_at(build, by_class, select(boxes, by_class), dropped), {batch, nms.classes, count});
    survivors = build.reshape(build.transpose(survivors, {0, 2, 1}), {batch, -1});
  }
  const Node& best = add(build, StableTopK{survivors, std::min(nms.capacity, size_of(survivors, 1)), 1});
  return padded(build, {best.output(1), build.with(Op::Greater, best.output(0), dropped)}, nms.capacity);
}

}  // namespace onnxcut::tail
