// NMS for runtimes whose NonMaxSuppression is not quite ONNX's.
#include <algorithm>
#include <cmath>
#include <limits>

#include "lowering/rewrites.h"
#include "lowering/sorted_nms.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/ops/views.h"
#include "tail/annotations.h"
#include "tail/nms.h"

namespace onnxcut::lowering {
namespace {

using tail::Annotation;
using tail::BoundedNms;

Values annotated_copy(Builder& build, const Node& nms, size_t index, Value* operand, Annotation annotation) {
  Values operands = nms.inputs();
  operands.resize(std::max(operands.size(), index + 1));
  operands[index] = operand;
  Node& copy = build.copy(nms, operands);
  annotate(copy, annotation);
  return copy.outputs();
}

Survivors ranked_survivors(Builder& build, const Node& original, const tail::Selection& selection) {
  tail::copy_annotations(original, *selection.indices->producer());
  annotate(*selection.indices->producer(), Annotation::RanksAsScores);
  return {build.reshape(selection.indices, {-1}), build.reshape(selection.valid, {-1})};
}

Value* raised(Builder& build, Value* iou_threshold) {
  constexpr float smallest = std::numeric_limits<float>::min();  // anything less may be flushed to zero
  if (const std::optional<double> known = iou_threshold ? scalar_value(iou_threshold) : 0) {
    return build.scalar(DType::Float32, std::max(std::nextafter(static_cast<float>(*known), 1.0F), smallest));
  }
  // x * 0.74 * epsilon lies between 0.74 and 1.48 ulps of x, so the sum rounds to the next float.
  Value* step = build.with(Op::Mul, iou_threshold, 0.74 * std::numeric_limits<float>::epsilon());
  return build.clip(build.op(Op::Add, {iou_threshold, step}), smallest, 1);
}

}  // namespace

Replacement nms_on_ranks(Node& node, Builder& build, const LoweringOptions& options) {
  const BoundedNms nms = BoundedNms::of(node);
  // The spare boxes of the standard form count towards the limit too.
  const int64_t room = options.max_boxes - nms.capacity;
  if (has_annotation(node, Annotation::RanksAsScores) && size_of(nms.scores, 2) <= room) return no_match;
  if (room < nms.capacity) {
    throw Remediable<RequestError>(
        cat("an NMS keeps ", nms.capacity, " boxes, and the target has room for ", options.max_boxes / 2),
        {{"If it feeds another NMS, lower that number", remedy::SetParameter{"max_proposals", "N"}},
         {"If it is the last", remedy::SetParameter{"max_detections", "N"}}});
  }
  return on_sorted_boxes(node, build, room, [&](const SortedBoxes& sorted) {
    const tail::Selection selection =
        add(build, BoundedNms{.boxes = build.reshape(sorted.boxes, {1, -1, 4}),
                              .scores = build.reshape(countdown(build, size_of(sorted.boxes, 0)), {1, 1, -1}),
                              .valid = build.reshape(sorted.alive, {1, 1, -1}),
                              .iou_threshold = sorted.iou_threshold,
                              .capacity = sorted.capacity,
                              .score_floor = 0});
    return ranked_survivors(build, node, selection);
  });
}

// Ranking sorts all candidates. With every class of every box those are too many, so only the best take part.
Replacement combined_nms_on_ranks(Node& node, Builder& build, const LoweringOptions& options) {
  if (has_annotation(node, Annotation::RanksAsScores)) return no_match;
  const auto nms = tail::CombinedNms::of(node);
  return on_sorted_boxes(node, build, nms.labels ? unbounded : options.max_candidates, [&](const SortedBoxes& sorted) {
    Value* ranks =
        build.op(Op::Mul, {countdown(build, size_of(sorted.boxes, 0)), build.cast(sorted.alive, DType::Float32)});
    return ranked_survivors(build, node,
                            add(build, tail::CombinedNms{.boxes = build.reshape(sorted.boxes, {1, -1, 1, 4}),
                                                         .scores = build.reshape(ranks, {1, -1, 1}),
                                                         .labels = build.reshape(sorted.labels, {1, -1}),
                                                         .iou_threshold = sorted.iou_threshold,
                                                         .score_threshold = build.scalar(DType::Float32, 0),
                                                         .capacity = sorted.capacity,
                                                         .classes = nms.classes}));
  });
}

// LiteRT selects a box again until it suppresses itself, which never happens if its area is 0 or not finite. In ONNX
// such a box overlaps nothing, so we swap it for a proper box that lies apart from all others.
Replacement replace_empty_boxes(Node& node, Builder& build) {
  // This needs what ranking leaves: a single list of boxes, given by their corners.
  if (!has_annotation(node, Annotation::RanksAsScores)) return no_match;
  const bool is_bounded = node.op() == tail::operators().bounded_nms;
  const BoundedNms nms =
      is_bounded ? BoundedNms::of(node)
                 : BoundedNms{.boxes = node.input(0), .scores = node.input(1), .score_threshold = node.input(4)};
  const int64_t count = size_of(nms.boxes, 1);
  Value* boxes = build.reshape(nms.boxes, {count, 4});
  Value* size = build.op(Op::Sub, {columns(build, boxes, 2, 4), columns(build, boxes, 0, 2)});
  Value* area = build.op(Op::Abs, {build.op(Op::Mul, {columns(build, size, 0, 1), columns(build, size, 1, 2)})});
  Value* is_proper = build.op(
      Op::And, {build.with(Op::Greater, area, 0), build.with(Op::Less, area, std::numeric_limits<float>::max() / 2)});
  if (Value* candidates = candidates_of(build, nms)) {
    is_proper = build.op(Op::And, {is_proper, build.reshape(candidates, {-1, 1})});
  }
  Value* reach = build.reduce(Op::ReduceMax, build.op(Op::Abs, {boxes}), {1}, true);
  reach = build.reduce(Op::ReduceMax, build.where(is_proper, reach, build.scalar(DType::Float32, 0)), {0}, true);
  Value* beyond = build.with(Op::Add, reach, 1);
  Value* unit = build.constant(Tensor::from_ints(DType::Float32, {1, 4}, {0, 0, 1, 1}));
  Value* diagonal = build.op(Op::Add, {build.reshape(build.with(Op::Add, arange(build, count), 1), {-1, 1}), unit});
  Value* proper = build.where(is_proper, boxes, build.op(Op::Mul, {diagonal, beyond}));
  return annotated_copy(build, node, 0, build.reshape(proper, nms.boxes->sizes().value()), Annotation::NoEmptyBoxes);
}

Replacement raise_iou_threshold(Node& node, Builder& build) {
  // No valid threshold lies above 1.
  if (suppresses_nothing(node)) return on_sorted_boxes(node, build, unbounded, nullptr);
  return annotated_copy(build, node, 3, raised(build, node.input(3)), Annotation::RaisedThreshold);
}

}  // namespace onnxcut::lowering
