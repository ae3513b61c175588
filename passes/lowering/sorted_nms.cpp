#include "lowering/sorted_nms.h"

#include <algorithm>
#include <cmath>

#include "nms/boxes.h"
#include "nms/overflow.h"
#include "onnxcut/ops/views.h"
#include "tail/nms.h"

namespace onnxcut::lowering {
namespace {

using tail::Selection;

/// The candidates that compete with each other.
struct CandidateList {
  Value* scores;     ///< [n]
  Value* threshold;  ///< Candidates score above it.
  /// The boxes and the labels, if any, at these indices.
  std::function<std::pair<Value*, Value*>(Value* indices)> gather;
};

Value* item(Builder& build, Value* x, int64_t index, const Ints& sizes) {
  return build.reshape(build.narrow(x, 0, index, index + 1), sizes);
}

Survivors keep_the_best(Builder& build, const SortedBoxes& sorted) {
  const int64_t count = size_of(sorted.alive, 0);
  Ints places = iota(sorted.capacity);
  for (int64_t& place : places) place = std::min(place, count - 1);
  Value* in_range = build.with(Op::Less, build.range(sorted.capacity), static_cast<double>(count));
  return {build.ints(places), build.op(Op::And, {build.gather(sorted.alive, build.ints(places)), in_range})};
}

/// Runs NMS on one list. The indices and the validity flags are both [capacity].
Selection select(const Node& nms, Builder& build, const CandidateList& list, int64_t max_candidates,
                 const Suppressor& suppress) {
  const int64_t count = size_of(list.scores, 0), considered = std::min(count, max_candidates);
  const int64_t capacity = size_of(nms.output(), -1);
  // One extra candidate shows whether any was left out.
  const Node& best = add(build, tail::StableTopK{list.scores, std::min(count, considered + 1)});
  Value* alive = build.op(Op::Greater, {best.output(0), list.threshold});
  Value* order = columns(build, best.output(1), 0, considered);
  const auto [boxes, labels] = list.gather(order);
  const SortedBoxes sorted{boxes, labels, columns(build, alive, 0, considered),
                           nms.input(3) ? nms.input(3) : build.scalar(DType::Float32, 0), capacity};
  const Survivors survivors = suppresses_nothing(nms) ? keep_the_best(build, sorted) : suppress(sorted);
  if (considered < count) {
    Value* has_room = build.op(Op::Not, {columns(build, survivors.valid, capacity - 1, capacity)});
    flag_overflow(build, build.op(Op::And, {columns(build, alive, considered, considered + 1), has_room}));
  }
  if (survivors.unsettled) flag_overflow(build, survivors.unsettled);
  return {build.gather(order, survivors.places), survivors.valid};
}

/// A list for each image and class. Doubled scores (see MaskedScores) give indices up to twice the box count.
std::vector<CandidateList> lists_of(Builder& build, const tail::BoundedNms& nms) {
  const tail::MaskedScores masked = masked_scores(build, nms);
  const int64_t classes = size_of(nms.scores, 1), length = size_of(masked.scores, 2);
  Value* all_boxes = masked.is_doubled ? build.concat({nms.boxes, nms.boxes}, 1) : nms.boxes;
  Value* all_scores = classes > 1 ? build.reshape(masked.scores, {-1, length}) : masked.scores;
  std::vector<CandidateList> lists;
  for (int64_t list = 0; list < size_of(all_scores, 0); ++list) {
    Value* boxes = item(build, all_boxes, list / classes, {length, 4});
    const auto gather = [&build, boxes, center_boxes = nms.center_boxes](Value* indices) {
      Value* picked = build.gather(boxes, indices);
      return std::pair<Value*, Value*>(center_boxes ? corners_from_centers(build, picked) : picked, nullptr);
    };
    lists.push_back({item(build, all_scores, list, {length}), build.scalar(DType::Float32, masked.threshold), gather});
  }
  return lists;
}

/// A list for each image.
std::vector<CandidateList> lists_of(Builder& build, const tail::CombinedNms& nms) {
  // A NaN would upset the order of the other scores. The mark stays within float16 for the threshold of `bound_scores`.
  const double threshold = dropped_score(nms);
  Value* scores = build.where(build.op(Op::Greater, {nms.scores, nms.score_threshold}), nms.scores,
                              build.scalar(DType::Float32, 1.5 * std::min(threshold, 0.0) - 1));
  std::vector<CandidateList> lists;
  for (int64_t image = 0; image < size_of(nms.boxes, 0); ++image) {
    const auto gather = [&build, nms, image](Value* indices) {
      Value* boxes = item(build, nms.boxes, image, {-1, 4});
      if (nms.labels)
        return std::pair(build.gather(boxes, indices), build.gather(item(build, nms.labels, image, {-1}), indices));
      Value* rows = build.with(Op::Div, indices, static_cast<double>(nms.classes));
      Value* labels = build.op(Op::Sub, {indices, build.with(Op::Mul, rows, static_cast<double>(nms.classes))});
      return std::pair(build.gather(boxes, size_of(nms.boxes, 2) > 1 ? indices : rows), labels);
    };
    lists.push_back({item(build, scores, image, {-1}), build.scalar(DType::Float32, threshold), gather});
  }
  return lists;
}

}  // namespace

Replacement on_sorted_boxes(const Node& nms, Builder& build, int64_t max_candidates, const Suppressor& suppress) {
  const bool is_bounded = nms.op() == tail::operators().bounded_nms;
  Values indices, valid;
  for (const CandidateList& list :
       is_bounded ? lists_of(build, tail::BoundedNms::of(nms)) : lists_of(build, tail::CombinedNms::of(nms))) {
    const Selection selection = select(nms, build, list, max_candidates, suppress);
    indices.push_back(selection.indices);
    valid.push_back(selection.valid);
  }
  const Ints sizes = nms.output()->sizes().value();
  Value* all_indices = build.concat(indices, 0);
  if (is_bounded && tail::BoundedNms::of(nms).admits_minus_infinity()) {
    all_indices = build.op(Op::Mod, {all_indices, build.scalar_int(size_of(nms.input(0), 1))});
  }
  return Values{build.reshape(all_indices, sizes), build.reshape(build.concat(valid, 0), sizes)};
}

bool suppresses_nothing(const Node& nms) { return nms.input(3) && scalar_value(nms.input(3)) >= 1.0; }

Value* corners_from_centers(Builder& build, Value* boxes) {
  // A negative size overlaps nothing, whereas flipped corners would.
  Value* size = build.op(Op::Relu, {columns(build, boxes, 2, 4)});
  return nms::to_corners(build, build.concat({columns(build, boxes, 0, 2), size}, *boxes->rank() - 1),
                         nms::BoxFormat::Cxcywh);
}

Value* countdown(Builder& build, int64_t count) {
  constexpr int64_t per_binade = 1024;
  if (count <= 2 * per_binade || count > 16 * per_binade)
    return build.op(Op::Sub, {build.scalar(DType::Float32, static_cast<double>(count)), arange(build, count)});
  std::vector<double> numbers;
  for (int64_t i = count - 1; i >= 0; --i)
    numbers.push_back(
        std::ldexp(static_cast<double>(per_binade + i % per_binade), static_cast<int>(i / per_binade) - 10));
  return build.constant(Tensor::from_doubles(DType::Float32, {count}, numbers));
}

Values ordered_corners(Builder& build, Value* boxes) {
  const Values corners{columns(build, boxes, 0, 2), columns(build, boxes, 2, 4)};
  return {build.op(Op::Min, corners), build.op(Op::Max, corners)};
}

}  // namespace onnxcut::lowering
