#include "targets/suppress.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "nms/block.h"
#include "nms/overflow.h"
#include "onnxcut/base/error.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::targets {
namespace {

/// The boxes without the spare ones that `build_nms` pads them with; null where it did not make this node.
Value* real_boxes(const Node& nms, int64_t capacity) {
  const Node* pad = nms.input(0)->producer_if(Op::Pad);
  const std::optional<Padding> padding = pad ? padding_of(*pad) : std::nullopt;
  const bool is_block = padding && padding->mode == "constant" && padding->fill == 0.0 &&
                        padding->before == Shape{0, 0, 0} && padding->after == Shape{0, capacity, 0};
  return is_block ? pad->input(0) : nullptr;
}

/// The first `count` scores, without going through the Concat that added the others.
Value* real_scores(Builder& build, Value* scores, int64_t count) {
  const Node* concat = scores->producer_if(Op::Concat);
  if (concat && axis_of(*concat) == 2 && size_of(concat->inputs().back(), 2) == size_of(scores, 2) - count) {
    return build.concat({concat->inputs().begin(), concat->inputs().end() - 1}, 2);
  }
  return columns(build, scores, 0, count);
}

Value* corners_of(Builder& build, const Node& nms, Value* boxes) {
  if (nms.get_int("center_point_box", 0) == 0) return boxes;
  // A negative size overlaps nothing, whereas flipped corners would.
  Value* size = build.op(Op::Relu, {columns(build, boxes, 2, 4)});
  return nms::to_corners(build, build.concat({columns(build, boxes, 0, 2), size}, 1), nms::BoxFormat::Cxcywh);
}

Survivors keep_the_best(Builder& build, const Ranked& ranked) {
  const int64_t count = size_of(ranked.alive, 0);
  Ints places = iota(ranked.capacity);
  for (int64_t& place : places) place = std::min(place, count - 1);
  Value* in_range = build.with(Op::Less, build.range(ranked.capacity), static_cast<double>(count));
  return {build.ints(places), build.op(Op::And, {build.gather(ranked.alive, build.ints(places)), in_range})};
}

/// The indices that the operator selects for one picture and class, with `filler` in the rows of padding.
Value* select(const Node& nms, Builder& build, Value* boxes, Value* scores, int64_t capacity, int64_t filler,
              int64_t max_candidates, const Suppressor& suppress) {
  const int64_t count = size_of(scores, 0), entrants = std::min(count, max_candidates);
  const Node& sorted = build.top_k(scores, std::min(count, entrants + 1), 0);
  Value* alive = nms.input(4) ? build.op(Op::Greater, {sorted.output(0), nms.input(4)})
                              : build.filled(DType::Bool, sorted.output(0)->sizes().value(), 1);
  Value* order = columns(build, sorted.output(1), 0, entrants);
  const Ranked ranked{corners_of(build, nms, build.gather(boxes, order)), columns(build, sorted.output(0), 0, entrants),
                      columns(build, alive, 0, entrants), nms.input(3) ? nms.input(3) : build.scalar(DType::Float32, 0),
                      capacity};
  const Survivors survivors = suppresses_nothing(nms) ? keep_the_best(build, ranked) : suppress(build, ranked);
  if (entrants < count) {
    Value* has_room = build.op(Op::Not, {columns(build, survivors.valid, capacity - 1, capacity)});
    flag_overflow(build, build.op(Op::And, {columns(build, alive, entrants, entrants + 1), has_room}));
  }
  if (survivors.unsettled) flag_overflow(build, survivors.unsettled);
  return build.where(survivors.valid, build.gather(order, survivors.places), build.scalar_int(filler));
}

/// Whoever reads only the operator's last column reads the indices themselves.
void bypass_rows(const Node& nms, Rewriter& build, Value* indices) {
  for (const Use& reshape : std::vector(nms.output()->uses())) {
    if (reshape.node->op() != Op::Reshape) continue;
    const Value* rows = reshape.node->output();
    for (const Use& use : std::vector(rows->uses())) {
      const Node& gather = *use.node;
      if (gather.op() == Op::Gather && rows->sizes() && size_of(rows, -1) == 3 &&
          axis_of(gather) == *rows->rank() - 1 && known_ints(gather.input(1)) == Ints{2}) {
        build.replace(gather.output(), build.reshape(indices, gather.output()->sizes().value()));
      }
    }
  }
}

}  // namespace

int64_t capacity_of(const Node& nms) {
  const std::optional<Ints> cap = known_ints(nms.input(2));
  if (cap && cap->size() == 1 && !nms.graph().owner()) {
    const int64_t lists = size_of(nms.input(1), 0) * size_of(nms.input(1), 1);
    const int64_t capacity = std::min(cap->front(), size_of(nms.input(1), 2));
    for (const Use& use : nms.output()->uses()) {
      const std::optional<Ints> sizes = use.node->op() == Op::Reshape ? use.node->output()->sizes() : std::nullopt;
      if (sizes && capacity > 0 && element_count(*sizes) == lists * capacity * 3) return capacity;
    }
  }
  throw RequestError(describe(nms), " selects a varying number of boxes; run --static first");
}

Replacement rebuild_nms(Node& nms, Rewriter& build, int64_t max_candidates, const Suppressor& suppress) {
  const int64_t capacity = capacity_of(nms);
  Value* real = real_boxes(nms, capacity);
  Value* boxes = real ? real : nms.input(0);
  const int64_t batch = size_of(boxes, 0), count = size_of(boxes, 1), classes = size_of(nms.input(1), 1);
  Value* scores = real_scores(build, nms.input(1), count);

  Values selections;
  Ints prefixes;
  for (int64_t b = 0; b < batch; ++b) {
    for (int64_t c = 0; c < classes; ++c) {
      Value* own_scores = build.narrow(build.narrow(scores, 0, b, b + 1), 1, c, c + 1);
      selections.push_back(select(nms, build, build.reshape(build.narrow(boxes, 0, b, b + 1), {count, 4}),
                                  build.reshape(own_scores, {count}), capacity, real ? count : count - 1,
                                  max_candidates, suppress));
      for (int64_t row = 0; row < capacity; ++row) prefixes.insert(prefixes.end(), {b, c});
    }
  }
  Value* indices = build.concat(selections, 0);
  bypass_rows(nms, build, indices);
  const int64_t rows = batch * classes * capacity;
  return build.concat({build.constant(Tensor::of({rows, 2}, prefixes)), build.reshape(indices, {rows, 1})}, 1);
}

Survivors suppress_by_operator(Builder& build, const Ranked& ranked, std::optional<float> score_floor) {
  const NmsSelection selection = build_nms(build, {.boxes = build.reshape(ranked.boxes, {1, -1, 4}),
                                                   .scores = build.reshape(ranked.scores, {1, 1, -1}),
                                                   .valid = build.reshape(ranked.alive, {1, 1, -1}),
                                                   .iou_threshold = ranked.iou_threshold,
                                                   .capacity = ranked.capacity,
                                                   .score_floor = score_floor});
  return {build.reshape(selection.indices, {-1}), build.reshape(selection.valid, {-1}), nullptr, selection.node};
}

Value* raised_threshold(Builder& build, Value* iou_threshold) {
  constexpr float smallest = std::numeric_limits<float>::min();  // anything less may be flushed to zero
  if (const std::optional<double> known = scalar_value(iou_threshold)) {
    return build.scalar(DType::Float32, std::max(std::nextafter(static_cast<float>(*known), 1.0F), smallest));
  }
  // Three quarters of epsilon is between three quarters of a step and one and a half, so it rounds to one.
  Value* step = build.with(Op::Mul, iou_threshold, 0.74 * std::numeric_limits<float>::epsilon());
  return build.clip(build.op(Op::Add, {iou_threshold, step}), smallest, 1);
}

bool suppresses_nothing(const Node& nms) { return nms.input(3) && scalar_value(nms.input(3)) >= 1.0; }

Value* countdown(Builder& build, int64_t count) {
  return build.op(Op::Sub, {build.scalar(DType::Float32, static_cast<double>(count)), arange(build, count)});
}

}  // namespace onnxcut::targets
