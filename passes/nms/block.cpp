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

/// Which boxes take part; null where all do.
Value* candidates_of(Builder& build, const NmsProblem& problem) {
  if (!problem.score_threshold) return problem.valid;
  Value* above = build.op(Op::Greater, {problem.scores, problem.score_threshold});
  return problem.valid ? build.op(Op::And, {problem.valid, above}) : above;
}

}  // namespace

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

  Value* scores = problem.scores;
  Value* threshold = nullptr;
  double spare = -infinity;
  if (Value* candidates = candidates_of(build, problem)) {
    std::optional<ScoreLevels> levels = levels_below(problem.score_floor);
    if (!levels && problem.score_threshold) levels = levels_below(scalar_value(problem.score_threshold));
    if (!levels) {
      levels = {-infinity, -infinity, lowest};
      // No threshold lets -inf through, so it has to share a rank with the next float.
      if (!problem.score_threshold) scores = build.with(Op::Max, scores, lowest);
    }
    scores = build.where(candidates, scores, build.scalar(DType::Float32, levels->dropped));
    threshold = build.scalar(DType::Float32, levels->threshold);
    spare = levels->spare;
  }

  Values operands{build.pad(problem.boxes, {0, 0, 0, 0, capacity, 0}),
                  build.concat({scores, build.filled(DType::Float32, {batch, classes, capacity}, spare)}, 2),
                  build.ints({capacity}),
                  problem.iou_threshold ? problem.iou_threshold : build.scalar(DType::Float32, 0)};
  if (threshold) operands.push_back(threshold);
  Attributes attributes;
  if (problem.center_boxes) attributes.push_back({"center_point_box", int64_t{1}});
  Value* selected = build.op(Op::NonMaxSuppression, operands, attributes);

  Value* rows = build.op(Op::Reshape, {selected, build.ints({batch, classes, capacity, 3})});
  Value* indices = build.gather(rows, build.scalar_int(2), 3);
  Value* valid = build.op(Op::Less, {indices, build.scalar_int(count)});
  return {build.where(valid, indices, build.scalar_int(0)), valid, selected->producer()};
}

}  // namespace onnxcut
