#include "nms/block.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "onnxcut/ops/views.h"

namespace onnxcut {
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

}  // namespace

Value* candidates_of(Builder& build, const NmsProblem& problem) {
  if (!problem.score_threshold) return problem.valid;
  Value* above = build.op(Op::Greater, {problem.scores, problem.score_threshold});
  return problem.valid ? build.op(Op::And, {problem.valid, above}) : above;
}

bool is_full_nms(const Node& node) {
  if (node.op() != Op::NonMaxSuppression || !node.output() || node.output()->uses().empty()) return false;
  const auto is_fixed = [](const Value* value) { return !value || value->facts.type.is_static(); };
  return std::ranges::all_of(node.inputs(), is_fixed) &&
         std::ranges::all_of(node.output()->uses(), [&](const Use& use) {
           return use.node->op() == Op::Reshape && use.index == 0 && is_fixed(use.node->output());
         });
}

// The operator gets `capacity` spare boxes of no area, which overlap nothing and come last. So it always fills every
// row, and an index past the real boxes marks a row as padding.
NmsSelection build_nms(Builder& build, const NmsProblem& problem) {
  const Ints sizes = problem.scores->sizes().value();
  const int64_t batch = sizes[0], classes = sizes[1], count = sizes[2], capacity = problem.capacity;

  std::optional<ScoreLevels> apart = levels_below(problem.score_floor);
  if (!apart && problem.score_threshold) apart = levels_below(scalar_value(problem.score_threshold));
  const ScoreLevels levels = apart.value_or(ScoreLevels{-infinity, -infinity, lowest});

  Value* boxes = problem.boxes;
  Value* scores = problem.scores;
  // The operator drops padding by its threshold, and no threshold lets -inf through.
  const bool is_doubled = problem.admits_minus_infinity();
  if (is_doubled) {
    boxes = build.concat({boxes, boxes}, 1);
    scores = keys_above_minus_infinity(build, scores, problem.valid, 2);
  } else if (Value* candidates = candidates_of(build, problem)) {
    scores = build.where(candidates, scores, build.scalar(DType::Float32, levels.dropped));
  }

  const Values operands{
      build.pad(boxes, {0, 0, 0, 0, capacity, 0}),
      build.concat({scores, build.filled(DType::Float32, {batch, classes, capacity}, levels.spare)}, 2),
      build.ints({capacity}), problem.iou_threshold ? problem.iou_threshold : build.scalar(DType::Float32, 0),
      build.scalar(DType::Float32, levels.threshold)};
  Attributes attributes;
  if (problem.center_boxes) attributes.push_back({"center_point_box", int64_t{1}});
  Value* selected = build.op(Op::NonMaxSuppression, operands, attributes);

  Value* rows = build.op(Op::Reshape, {selected, build.ints({batch, classes, capacity, 3})});
  Value* indices = build.gather(rows, build.scalar_int(2), 3);
  Value* valid = build.op(Op::Less, {indices, build.scalar_int(size_of(scores, 2))});
  indices = build.where(valid, indices, build.scalar_int(0));
  return {is_doubled ? build.op(Op::Mod, {indices, build.scalar_int(count)}) : indices, valid, selected->producer()};
}

}  // namespace onnxcut
