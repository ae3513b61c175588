#include "tail/recognize.h"

#include <algorithm>

#include "analysis/walks.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "tail/annotations.h"
#include "tail/nms.h"

namespace onnxcut::tail {
namespace {

bool is_static(const Value* value) { return !value || value->facts.type.is_static(); }

bool is_static_nms(const Node& node) {
  return node.op() == Op::NonMaxSuppression && node.output() && !node.output()->uses().empty() &&
         std::ranges::all_of(node.inputs(), has_shape_from_inputs);
}

/// Whether only Reshapes to a fixed shape read the NMS, so that the model fails unless it gives that many rows.
bool is_reshaped_at_once(const Node& nms) {
  return is_static_nms(nms) && std::ranges::all_of(nms.output()->uses(), [](const Use& use) {
           return use.node->op() == Op::Reshape && use.index == 0 && has_shape_from_inputs(use.node->output());
         });
}

/// The NMS's rows for each image and class, where the Reshape shows that it always fills them.
std::optional<int64_t> capacity_of(const Node& nms) {
  const std::optional<Ints> limit = known_ints(nms.input(2));
  if (!is_reshaped_at_once(nms) || !limit || limit->size() != 1) return std::nullopt;
  const int64_t lists = size_of(nms.input(1), 0) * size_of(nms.input(1), 1);
  const int64_t capacity = std::min(limit->front(), size_of(nms.input(1), 2));
  const Ints sizes = nms.output()->uses()[0].node->output()->sizes().value();
  return capacity > 0 && lists > 0 && element_count(sizes) == lists * capacity * 3 ? std::optional(capacity)
                                                                                   : std::nullopt;
}

/// The boxes without the spare ones; null where there are none.
Value* real_boxes(const Node& nms, int64_t capacity) {
  const Node* pad = nms.input(0)->producer_if(Op::Pad);
  const std::optional<Padding> padding = pad ? padding_of(*pad) : std::nullopt;
  const bool adds_spares = padding && padding->mode == "constant" && padding->fill == 0.0 &&
                           padding->before == Shape{0, 0, 0} && padding->after == Shape{0, capacity, 0};
  return adds_spares ? pad->input(0) : nullptr;
}

/// The first `count` scores, without going through the Concat that added the others.
Value* real_scores(Builder& build, Value* scores, int64_t count) {
  const Node* concat = scores->producer_if(Op::Concat);
  if (concat && axis_of(*concat) == 2 && size_of(concat->inputs().back(), 2) == size_of(scores, 2) - count) {
    return build.concat({concat->inputs().begin(), concat->inputs().end() - 1}, 2);
  }
  return columns(build, scores, 0, count);
}

/// A consumer of only the last column of NonMaxSuppression's rows reads the indices themselves.
void bypass_rows(const Node& nms, Rewriter& build, Value* indices) {
  for (const Use& reshape : std::vector(nms.output()->uses())) {
    const Value* rows = reshape.node->output();
    for (const Use& use : std::vector(rows->uses())) {
      const Node& gather = *use.node;
      if (gather.op() == Op::Gather && size_of(rows, -1) == 3 && axis_of(gather) == *rows->rank() - 1 &&
          known_ints(gather.input(1)) == Ints{2}) {
        build.replace(gather.output(), build.reshape(indices, gather.output()->sizes().value()));
      }
    }
  }
}

Replacement recognize_bounded_nms(const Node& nms, Rewriter& build) {
  const std::optional<int64_t> capacity = capacity_of(nms);
  if (!capacity) return no_match;
  Value* real = real_boxes(nms, *capacity);
  Value* boxes = real ? real : nms.input(0);
  const int64_t count = size_of(boxes, 1), classes = size_of(nms.input(1), 1);
  const Selection selection = add(build, BoundedNms{.boxes = boxes,
                                                    .scores = real_scores(build, nms.input(1), count),
                                                    .iou_threshold = nms.input(3),
                                                    .score_threshold = nms.input(4),
                                                    .capacity = *capacity,
                                                    .center_boxes = nms.get_int("center_point_box") != 0});
  copy_annotations(nms, *selection.indices->producer());
  Value* indices = real ? build.where(selection.valid, selection.indices, build.scalar_int(count)) : selection.indices;
  bypass_rows(nms, build, indices);

  const int64_t rows = element_count(indices->sizes().value());
  Ints image_and_class;
  for (int64_t row = 0; row < rows; ++row) {
    image_and_class.insert(image_and_class.end(), {row / *capacity / classes, row / *capacity % classes});
  }
  return build.concat({build.constant(Tensor::of({rows, 2}, image_and_class)), build.reshape(indices, {rows, 1})}, 1);
}

Node* only_consumer(const Value* value) { return value->has_one_consumer() ? value->uses()[0].node : nullptr; }

/// The two ends of `standard_combined_nms`.
struct CombinedForm {
  const Node* by_class;  ///< The ScatterElements that reads the labels, if there are labels.
  const Node* best;      ///< The TopK.
};

std::optional<CombinedForm> combined_form_of(const Node& nms) {
  const Node* scatter = scatter_after(nms);
  if (!scatter) return std::nullopt;
  const bool has_labels = scatter->input(1) != nms.output();
  const Node* by_class = has_labels ? nms.input(1)->producer_if(Op::ScatterElements) : nullptr;
  const Node* next = only_consumer(scatter->output());
  while (next && (is_reshaping(next->op()) || next->op() == Op::Transpose)) next = only_consumer(next->output());
  const bool ends_in_top_k = next && next->op() == Op::TopK && next->input(0)->rank() == 2 && next->output(0) &&
                             next->output(1) && is_static(next->output(0));
  return ends_in_top_k && (by_class || !has_labels) ? std::optional(CombinedForm{by_class, next}) : std::nullopt;
}

Replacement recognize_combined_nms(const Node& nms, const CombinedForm& form, Rewriter& build) {
  const int64_t batch = size_of(form.best->output(), 0), count = size_of(nms.input(0), 1);
  const int64_t box_sets = size_of(nms.input(0), 0) / batch;
  CombinedNms combined{.iou_threshold = nms.input(3),
                       .score_threshold = nms.input(4),
                       .capacity = size_of(form.best->output(), 1),
                       .classes = box_sets * size_of(nms.input(1), 1)};
  combined.boxes = box_sets == 1
                       ? build.reshape(nms.input(0), {batch, count, 1, 4})
                       : build.transpose(build.reshape(nms.input(0), {batch, box_sets, count, 4}), {0, 2, 1, 3});
  if (form.by_class) {
    combined.labels = build.reshape(form.by_class->input(1), {batch, count});
    combined.scores = build.reshape(form.by_class->input(2), {batch, count, 1});
  } else {
    combined.scores = build.transpose(build.reshape(nms.input(1), {batch, combined.classes, count}), {0, 2, 1});
  }
  const Selection selection = add(build, combined);
  copy_annotations(nms, *selection.indices->producer());
  Value* scores = build.op(Op::GatherElements, {build.reshape(combined.scores, {batch, -1}), selection.indices},
                           {{"axis", int64_t{1}}});
  build.replace(form.best->output(0),
                build.where(selection.valid, scores, build.scalar(DType::Float32, dropped_score(combined))));
  build.replace(form.best->output(1), selection.indices);
  return edited;
}

Replacement recognize_top_k(const Node& top_k, Builder& build) {
  Value* keys = top_k.input(0);
  const std::optional<Dim> k = k_of(top_k);
  const std::optional<int64_t> axis = axis_of(top_k);
  if (!is_static(keys) || !axis || !k || k->constant().value_or(0) == 0) return no_match;
  if (has_annotation(top_k, Annotation::AnyTieOrder) || !top_k.output(1) || top_k.output(1)->uses().empty())
    return no_match;
  const bool largest = top_k.get_int("largest") != 0;
  Value* mask = largest ? mask_behind(keys) : nullptr;
  if (!mask) return add(build, StableTopK{keys, *k->constant(), *axis, largest}).outputs();
  const Selection first = add(build, Compact{build.reshape(mask, keys->sizes().value()), *k->constant(), *axis});
  return Values{build.cast(first.valid, keys->dtype()), first.indices};
}

PyramidRoiAlign::Level level_of(Value* features) {
  const Node* pad = features->producer_if(Op::Pad);
  const std::optional<Padding> padding = pad ? padding_of(*pad) : std::nullopt;
  if (!padding || padding->mode != "edge" || !is_static(pad->input(0))) return {features};
  const Ints before = constants(padding->before).value(), after = constants(padding->after).value();
  const bool grows_the_image = before[0] == 0 && before[1] == 0 && after[0] == 0 && after[1] == 0 &&
                               std::ranges::min(before) >= 0 && std::ranges::min(after) >= 0;
  return grows_the_image ? PyramidRoiAlign::Level{pad->input(0), before[2], before[3], after[2], after[3]}
                         : PyramidRoiAlign::Level{features};
}

Replacement recognize_pyramid(const Node& sampler, Builder& build) {
  const Node* stack = sampler.input(0)->producer_if(Op::Concat);
  if (!stack || axis_of(*stack) != 0 || !std::ranges::all_of(stack->inputs(), is_static) ||
      !std::ranges::all_of(sampler.inputs(), is_static)) {
    return no_match;
  }
  PyramidRoiAlign pyramid{{}, sampler.input(1), sampler.input(2), sampler.attributes()};
  std::ranges::transform(stack->inputs(), std::back_inserter(pyramid.levels), level_of);
  Value* pooled = add(build, pyramid);
  copy_annotations(sampler, *pooled->producer());
  return pooled;
}

}  // namespace

const Node* scatter_after(const Node& nms) {
  if (!is_static_nms(nms) || !has_annotation(nms, Annotation::CombinedNms)) return nullptr;
  const Node* column_pick = only_consumer(nms.output());
  if (column_pick && column_pick->op() != Op::Gather) return nullptr;
  const std::vector<Use>& uses = (column_pick ? column_pick : &nms)->output()->uses();
  const auto scatter =
      std::ranges::find_if(uses, [](const Use& use) { return use.node->is({Op::ScatterElements, Op::ScatterND}); });
  if (uses.size() != 2 || scatter == uses.end()) return nullptr;
  const Node* gather = scatter->node->input(2)->producer();
  return gather && gather->is({Op::Gather, Op::GatherND}) && gather->input(1) == scatter->node->input(1) &&
                 only_consumer(gather->output())
             ? scatter->node
             : nullptr;
}

bool is_in_fixed_shape_nms(const Node& node) {
  if (is_reshaped_at_once(node)) return true;
  // In a CombinedNms, a Gather may pick columns of the rows, and another then reads the scores that they point at.
  const Node* source = &node;
  if (source->is({Op::Gather, Op::GatherND}) && has_shape_from_inputs(source->input(0)))
    source = source->input(1)->producer();
  if (source && source->op() == Op::Gather) source = source->input(0)->producer();
  return source && scatter_after(*source);
}

Replacement recognize(Node& node, Rewriter& build) {
  if (node.op() == Op::TopK) return recognize_top_k(node, build);
  if (node.op() == Op::RoiAlign) return recognize_pyramid(node, build);
  if (!std::ranges::all_of(node.inputs(), is_static)) return no_match;
  const std::optional<CombinedForm> form = combined_form_of(node);
  return form ? recognize_combined_nms(node, *form, build) : recognize_bounded_nms(node, build);
}

}  // namespace onnxcut::tail
