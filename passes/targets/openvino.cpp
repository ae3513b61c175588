#include "onnxcut/ops/traits.h"
#include "targets/rewrites.h"
#include "targets/suppress.h"

namespace onnxcut::targets {
namespace {

Replacement raise_threshold(Node& nms, Rewriter& build, const Context& context) {
  if (suppresses_nothing(nms)) return rebuild_nms(nms, build, unbounded, nullptr);
  Values operands = nms.inputs();
  if (operands.size() < 4) operands.resize(4);
  operands[3] = raised_threshold(build, operands[3] ? operands[3] : build.scalar(DType::Float32, 0));
  Node& raised = build.copy(nms, operands);
  context.mark(raised);
  return raised.output();
}

bool compares_floats(const Node& node, const Context& /*context*/) { return is_float(node.input(0)->dtype()); }

Replacement swap_comparison(Node& node, Builder& build) {
  return build.op(node.op() == Op::Greater ? Op::Less : Op::LessOrEqual, {node.input(1), node.input(0)});
}

bool divides_reduced_integers(const Node& div, const Context& /*context*/) {
  const Node* source = div.input(0)->producer();
  while (source && (source->op() == Op::Cast || is_reshaping(source->op()))) source = source->input(0)->producer();
  return is_integer(div.input(0)->dtype()) && source && is_reduction(source->op());
}

/// Without a remainder, there is nothing to round.
Replacement divide_exactly(Node& div, Builder& build) {
  Value* remainder = build.op(Op::Mod, div.inputs(), {{"fmod", int64_t{1}}});
  return build.op(Op::Div, {build.op(Op::Sub, {div.input(0), remainder}), div.input(1)});
}

bool takes_maximum(const Node& roi_align, const Context& /*context*/) {
  return roi_align.get_string("mode", "avg") == "max";
}

bool may_have_no_samples(const Node& roi_align, const Context& context) {
  return roi_align.get_int("sampling_ratio", 0) <= 0 && is_half_pixel(roi_align, context.model().opset()) &&
         !takes_maximum(roi_align, context) && !context.is_marked(roi_align);
}

/// A box without samples gives zeros in ONNX Runtime. So does a small one far outside.
Replacement move_empty_boxes_outside(Node& roi_align, Rewriter& build, const Context& context) {
  Value* boxes = roi_align.input(1);
  const float scale = roi_align.get_float("spatial_scale", 1);
  // Rounding may empty a box, so its size is taken as the operator takes it.
  Value* cells = build.with(Op::Sub, scale == 1 ? boxes : build.with(Op::Mul, boxes, scale), 0.5);
  Value* size = build.op(Op::Sub, {columns(build, cells, 2, 4), columns(build, cells, 0, 2)});
  Value* has_samples = build.with(Op::Greater, build.reduce(Op::ReduceMin, size, {1}, true), 0);
  Value* outside =
      build.constant(Tensor::from_doubles(boxes->dtype(), {4}, {-4 / scale, -4 / scale, -3 / scale, -3 / scale}));
  Node& guarded =
      build.copy(roi_align, {roi_align.input(0), build.where(has_samples, boxes, outside), roi_align.input(2)});
  context.mark(guarded);
  return guarded.output();
}

}  // namespace

Limits openvino_limits() {
  return with_static_shapes({
      custom_operators(),
      {"openvino_nms", {Op::NonMaxSuppression}, "OpenVINO's NMS suppresses at equality", is_unmarked, raise_threshold},
      {"openvino_top_k", {Op::TopK}, "OpenVINO's TopK breaks ties otherwise", gives_indices, break_ties_by_index},
      {"swap_comparison",
       {Op::Greater, Op::GreaterOrEqual},
       "in OpenVINO a NaN is greater than any threshold",
       compares_floats,
       by(swap_comparison)},
      {"divide_exactly",
       {Op::Div},
       "OpenVINO rounds the quotient of an integer sum to the nearest",
       divides_reduced_integers,
       by(divide_exactly)},
      {"openvino_roi_align",
       {Op::RoiAlign},
       "OpenVINO's RoiAlign gives NaN for an empty box",
       may_have_no_samples,
       move_empty_boxes_outside},
      {"lower_roi_align",
       {Op::RoiAlign},
       "OpenVINO's RoiAlign takes another maximum than ONNX Runtime's",
       takes_maximum,
       by(lower_roi_align)},
  });
}

}  // namespace onnxcut::targets
