// NonMaxSuppression, and the smaller capacities that users may ask for around it.
#include <algorithm>
#include <limits>
#include <unordered_set>

#include "nms/block.h"
#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// Whether its choices are proposals: another NMS comes after it.
bool feeds_another(const Node& nms) {
  std::vector<const Node*> pending = {&nms};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (node != &nms && node->op() == Op::NonMaxSuppression) return true;
    for (const Value* output : node->outputs()) {
      for (const Use& use : output ? output->uses() : std::vector<Use>{}) {
        const Node* reader = use.node->op() == Op::Return ? use.node->graph().owner() : use.node;
        if (reader && seen.insert(reader).second) pending.push_back(reader);
      }
    }
  }
  return false;
}

Value* any_of(Builder& build, Value* flags) {
  return build.with(Op::Greater,
                    build.reduce(Op::ReduceMax, build.cast(flags, DType::Float32), iota(flags->rank().value()), false),
                    0.5);
}

// Keeps the best `most` candidates of a single list, best first. Returns their slots, and whether any was dropped.
std::pair<Value*, Value*> keep_best(Builder& build, NmsProblem& problem, int64_t most) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  Value* keys = build.with(Op::Max, problem.scores, std::numeric_limits<float>::lowest());
  Value* dropped = build.scalar(DType::Float32, -infinity);
  if (problem.valid) keys = build.where(problem.valid, keys, dropped);
  if (problem.score_threshold)
    keys = build.where(build.op(Op::Greater, {problem.scores, problem.score_threshold}), keys, dropped);
  const Node& sort = build.top_k(keys, most + 1);
  Value* valid = build.op(Op::Greater, {sort.output(0), dropped});
  Value* slots = build.reshape(build.narrow(sort.output(1), 2, 0, most), {most});
  problem.boxes = build.gather(problem.boxes, slots, 1);
  problem.scores = build.narrow(sort.output(0), 2, 0, most);
  problem.valid = build.narrow(valid, 2, 0, most);
  problem.score_threshold = nullptr;
  return {slots, build.reshape(build.narrow(valid, 2, most, most + 1), {})};
}

NmsProblem problem_of(Padder& padder, const Node& node, const Padded& boxes, const Padded& scores) {
  NmsProblem problem{padder.numbers(boxes), padder.numbers(scores)};
  for (int64_t axis = 0; axis < 3; ++axis) {
    if (!scores.axes[axis].rows) continue;
    Value* real = along(padder, scores.axes[axis].rows->mask, axis, 3);
    problem.valid = problem.valid ? padder.op(Op::And, {problem.valid, real}) : real;
  }
  problem.iou_threshold = padder.operand(node, 3);
  problem.score_threshold = padder.operand(node, 4);
  problem.center_boxes = node.get_int("center_point_box", 0) != 0;
  const double floor = range_of(node.input(1)).low;
  if (floor >= std::numeric_limits<float>::lowest()) problem.score_floor = static_cast<float>(floor);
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
  const auto most = fixed_limit ? fixed_limit->at(0) : static_cast<int64_t>(std::min(range_of(limit).high, 1e15));
  const int64_t proven = std::min({most, candidates.size, rows_needed(node.output(), 0)});
  if (proven <= 0 || lists == 0) return {Padder::whole(padder.filled(DType::Int64, {0, 3}, 0))};

  const bool gives_proposals = feeds_another(node);
  const int64_t asked =
      (gives_proposals ? padder.options.max_proposals : padder.options.max_detections).value_or(proven);
  const int64_t most_candidates = padder.options.max_candidates.value_or(candidates.size);
  const int64_t capacity = std::min({proven, asked, most_candidates});
  NmsProblem problem = problem_of(padder, node, boxes, scores);
  // One row more shows whether the smaller capacity has cost any.
  problem.capacity = capacity + (asked < proven ? 1 : 0);
  if (most_candidates < candidates.size && lists > 1)
    throw Unsupported("max_candidates needs one picture and one class in each NMS");
  const auto [best, lost_candidates] =
      most_candidates < candidates.size ? keep_best(padder, problem, most_candidates) : std::pair<Value*, Value*>();

  const NmsSelection selection = build_nms(padder, problem);
  Value* indices = selection.indices;
  Value* valid = selection.valid;
  if (!fixed_limit) valid = padder.op(Op::And, {valid, padder.op(Op::Less, {padder.range(problem.capacity), limit})});
  if (best) {
    indices = padder.gather(best, indices);
    Value* is_full =
        capacity == std::min(proven, asked) ? any_of(padder, padder.narrow(valid, 2, capacity - 1, capacity)) : nullptr;
    padder.overflows.push_back(is_full ? padder.op(Op::And, {lost_candidates, padder.op(Op::Not, {is_full})})
                                       : lost_candidates);
  }
  if (asked < proven) {
    Value* lost = any_of(padder, padder.narrow(valid, 2, capacity, capacity + 1));
    // Rows of several lists are not in order of score, so the first ones are not simply kept.
    (gives_proposals || lists > 1 ? padder.overflows : padder.dropped_detections).push_back(lost);
  }
  indices = padder.narrow(indices, 2, 0, capacity);
  if (lists > 1) {
    Value* starts = padder.op(Op::Mul, {padder.range(lists), padder.scalar_int(candidates.size)});
    indices = padder.op(Op::Add, {indices, padder.reshape(starts, {scores.axes[0].size, scores.axes[1].size, 1})});
  }
  const Axis chosen = padder.rows.fresh(padder.reshape(padder.narrow(valid, 2, 0, capacity), {lists * capacity}),
                                        lists == 1, candidates.rows);
  return {{nullptr, {chosen, {3}}, Slots::into(scores.axes, padder.reshape(indices, {chosen.size}))}};
}

}  // namespace onnxcut
