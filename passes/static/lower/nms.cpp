// NonMaxSuppression, and the smaller capacities that users may ask for around it.
#include <algorithm>
#include <limits>

#include "static/lower/lower.h"
#include "tail/nms.h"

namespace onnxcut {
namespace {

Value* any_of(Builder& build, Value* flags) {
  if (element_count(flags->sizes().value()) == 1) return build.reshape(flags, {});
  return build.with(Op::Greater,
                    build.reduce(Op::ReduceMax, build.cast(flags, DType::Float32), iota(flags->rank().value()), false),
                    0.5);
}

// Turns slots [images, classes, k], each of its own list of `length`, into slots of all lists together.
Value* across_lists(Builder& build, Value* slots, int64_t length) {
  const Ints sizes = slots->sizes().value();
  if (sizes[0] * sizes[1] == 1) return slots;
  Value* starts = build.op(Op::Mul, {build.range(sizes[0] * sizes[1]), build.scalar_int(length)});
  return build.op(Op::Add, {slots, build.reshape(starts, {sizes[0], sizes[1], 1})});
}

// Keeps the best `most` candidates of each image and class, best first. Each such list then has boxes of its own, so it
// counts as an image. Returns the kept slots, flattened, and for each list whether any candidate was dropped.
std::pair<Value*, Value*> keep_best(Builder& build, tail::BoundedNms& problem, int64_t most) {
  const Ints sizes = problem.scores->sizes().value();
  const int64_t lists = sizes[0] * sizes[1];
  Value* dropped = build.scalar(DType::Float32, -infinity);
  Value* keys = problem.scores;
  if (problem.admits_minus_infinity()) {
    keys = keys_above_minus_infinity(build, keys, problem.valid, 2);
  } else if (Value* candidates = candidates_of(build, problem)) {
    keys = build.where(candidates, keys, dropped);
  }
  const Node& sort = add(build, tail::StableTopK{build.reshape(keys, {lists, 1, size_of(keys, 2)}), most + 1, 2});
  Value* valid = build.op(Op::Greater, {sort.output(0), dropped});
  Value* slots = build.narrow(sort.output(1), 2, 0, most);
  if (problem.admits_minus_infinity()) slots = build.op(Op::Mod, {slots, build.scalar_int(sizes[2])});
  Value* box_slots = across_lists(build, build.reshape(slots, {sizes[0], 1, sizes[1] * most}), sizes[2]);
  problem.boxes =
      build.gather(build.reshape(problem.boxes, {sizes[0] * sizes[2], 4}), build.reshape(box_slots, {lists, most}));
  problem.scores = build.narrow(sort.output(0), 2, 0, most);
  problem.valid = build.narrow(valid, 2, 0, most);
  problem.score_threshold = nullptr;
  problem.score_floor = problem.score_floor.value_or(std::numeric_limits<float>::lowest());
  return {build.reshape(slots, {lists * most}), build.narrow(valid, 2, most, most + 1)};
}

tail::BoundedNms problem_of(Padder& padder, const Node& node, const Padded& boxes, const Padded& scores) {
  tail::BoundedNms problem{padder.materialize(boxes), padder.materialize(scores)};
  for (int64_t axis = 0; axis < 3; ++axis) {
    if (!scores.axes[axis].rows) continue;
    Value* real = reshape_for_broadcast(padder, scores.axes[axis].rows->mask, axis, 3);
    problem.valid = problem.valid ? padder.op(Op::And, {problem.valid, real}) : real;
  }
  problem.iou_threshold = padder.operand(node, 3);
  problem.score_threshold = padder.operand(node, 4);
  problem.center_boxes = node.get_int("center_point_box") != 0;
  const double floor = range_of(node.input(1)).low;
  if (floor >= std::numeric_limits<float>::lowest()) problem.score_floor = static_cast<float>(floor);
  if (problem.score_floor && !problem.score_threshold) {
    // Without a threshold, the original selects a box whose score is NaN. BoundedNms would drop it.
    Value* least = padder.scalar(DType::Float32, floor);
    problem.scores = padder.where(padder.op(Op::Greater, {problem.scores, least}), problem.scores, least);
  }
  return problem;
}

}  // namespace

Lowered lower_nms(Padder& padder, const Node& node) {
  Padded boxes = padder.input(node, 0);
  Padded scores = padder.input(node, 1);
  if (boxes.rank() != 3 || scores.rank() != 3 || boxes.axes[2] != Axis{4})
    throw Unsupported("its inputs are not boxes and scores");
  padder.align({{&boxes, 0}, {&scores, 0}});
  const Axis candidates = padder.align({{&boxes, 1}, {&scores, 2}});
  const int64_t lists = scores.axes[0].size * scores.axes[1].size;
  Value* limit = padder.operand(node, 2);
  const auto fixed_limit = limit ? known_ints(limit) : Ints{0};
  if (fixed_limit && fixed_limit->size() != 1) throw Unsupported("its limit is not one number");
  const int64_t most = fixed_limit ? fixed_limit->front() : bound_of(range_of(limit).high);
  const int64_t proven = std::min({most, candidates.size, rows_needed(node.output(), 0)});
  if (proven <= 0 || lists == 0) return {Padder::whole(padder.filled(DType::Int64, {0, 3}, 0))};

  const auto later_nodes = nodes_after(node);
  const bool gives_proposals = std::ranges::count(later_nodes, Op::NonMaxSuppression, &Node::op) > 0;
  const int64_t asked =
      (gives_proposals ? padder.options.max_proposals : padder.options.max_detections).value_or(proven);
  const int64_t most_candidates = padder.options.max_candidates.value_or(candidates.size);
  const int64_t capacity = std::min({proven, asked, most_candidates});
  tail::BoundedNms problem = problem_of(padder, node, boxes, scores);
  // One extra row shows whether the user's capacity has dropped a box.
  problem.capacity = capacity + (asked < proven ? 1 : 0);
  const auto [best, lost_candidates] =
      most_candidates < candidates.size ? keep_best(padder, problem, most_candidates) : std::pair<Value*, Value*>();

  const tail::Selection selection = add(padder, problem);
  Value* indices = selection.indices;
  Value* valid = selection.valid;
  if (!fixed_limit) valid = padder.op(Op::And, {valid, padder.op(Op::Less, {padder.range(problem.capacity), limit})});
  if (best) {
    indices = padder.gather(best, across_lists(padder, indices, most_candidates));
    Value* lost = lost_candidates;
    if (capacity == std::min(proven, asked)) {
      lost = padder.op(Op::And, {lost, padder.op(Op::Not, {padder.narrow(valid, 2, capacity - 1, capacity)})});
    }
    padder.overflows.push_back(any_of(padder, lost));
  }
  indices = across_lists(padder, padder.narrow(indices, 2, 0, capacity), candidates.size);
  const Axis chosen = padder.rows.fresh(padder.reshape(padder.narrow(valid, 2, 0, capacity), {lists * capacity}),
                                        lists == 1, candidates.rows);
  if (asked < proven) {
    Value* lost = any_of(padder, padder.narrow(valid, 2, capacity, capacity + 1));
    // Several lists are not jointly sorted by score, so a dropped row could have been among the first.
    padder.truncations.push_back({chosen.rows, lost, later_nodes, gives_proposals || lists > 1});
  }
  return {{nullptr, {chosen, {3}}, PaddedIndices::into(scores.axes, padder.reshape(indices, {chosen.size}))}};
}

}  // namespace onnxcut
