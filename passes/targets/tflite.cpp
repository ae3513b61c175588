#include <algorithm>
#include <limits>

#include "onnxcut/base/error.h"
#include "onnxcut/ops/views.h"
#include "targets/rewrites.h"
#include "targets/suppress.h"

namespace onnxcut::targets {
namespace {

/// LiteRT selects a box until it suppresses itself, which one of no area, or of no finite one, never does. In ONNX
/// such a box overlaps nothing, so it is swapped for a proper one, in a place of its own beyond all the others.
Value* with_proper_areas(Builder& build, const Ranked& ranked, Value* ranks) {
  Value* size = build.op(Op::Sub, {columns(build, ranked.boxes, 2, 4), columns(build, ranked.boxes, 0, 2)});
  Value* area = build.op(Op::Abs, {build.op(Op::Mul, {columns(build, size, 0, 1), columns(build, size, 1, 2)})});
  Value* is_proper = build.op(
      Op::And, {build.with(Op::Greater, area, 0), build.with(Op::Less, area, std::numeric_limits<float>::max() / 2)});
  is_proper = build.op(Op::And, {is_proper, build.reshape(ranked.alive, {-1, 1})});
  Value* beyond = build.with(Op::Add, nms::extent_of(build, ranked.boxes, is_proper), 1);
  Value* unit = build.constant(Tensor::from_ints(DType::Float32, {1, 4}, {0, 0, 1, 1}));
  Value* diagonal = build.op(Op::Add, {build.reshape(ranks, {-1, 1}), unit});
  return build.where(is_proper, ranked.boxes, build.op(Op::Mul, {diagonal, beyond}));
}

Replacement lower_nms(Node& nms, Rewriter& rewriter, const Context& context) {
  if (nms.input(3) && !nms.input(3)->constant()) {
    throw RequestError(describe(nms), " reads its IoU threshold at run time, but onnx2tf takes only a constant");
  }
  return rebuild_nms(nms, rewriter, unbounded, [&](Builder& build, Ranked ranked) {
    ranked.scores = countdown(build, size_of(ranked.scores, 0));  // ranks cannot tie
    ranked.boxes = with_proper_areas(build, ranked, ranked.scores);
    ranked.iou_threshold = raised_threshold(build, ranked.iou_threshold);
    const Survivors survivors = suppress_by_operator(build, ranked, 0);
    context.mark(*survivors.node);
    return survivors;
  });
}

bool broadcasts(const Node& where, const Context& /*context*/) {
  return std::ranges::any_of(where.inputs(),
                             [&](const Value* input) { return input->sizes() != where.output()->sizes(); });
}

bool has_shape_like_indices(const Node& gather, const Context& /*context*/) {
  constexpr int64_t largest_rank = 254;  // TensorFlow's
  const Value* indices = gather.input(1);
  return indices->dtype() == DType::Int32 && !indices->constant() && indices->sizes() && indices->rank() <= 1 &&
         element_count(*indices->sizes()) <= largest_rank;
}

Replacement widen_indices(Node& gather, Builder& build) {
  return build.copy(gather, {gather.input(0), build.cast(gather.input(1), DType::Int64)}).output();
}

bool may_be_channels_last(const Node& node, const Context& /*context*/) { return node.input(0)->rank() >= 3; }

bool is_filled_with_numbers(const Value* x) {
  return is_plain(x->dtype()) && x->sizes() && element_count(*x->sizes()) > 0;
}

bool is_constant_result(const Value* output) { return output->constant() && is_filled_with_numbers(output); }

/// A constant output has no node, so the node of the first computed output answers for it.
bool stands_beside_constant_output(const Node& node, const Context& context) {
  if (!node.output() || !node.output()->is_output()) return false;
  const Values& outputs = context.model().graph().outputs();
  const auto first = std::ranges::find_if(outputs, [](const Value* x) {
    return x->producer() && x->index() == 0 && !x->constant() && is_filled_with_numbers(x);
  });
  return first != outputs.end() && *first == node.output() && std::ranges::any_of(outputs, is_constant_result);
}

/// Each constant output is picked at run time from two copies of itself, which no converter can fold.
Replacement compute_constant_outputs(Node& node, Builder& build) {
  Value* number = columns(build, build.reshape(node.output(), {-1}), 0, 1);
  Value* flag = build.cast(build.with(Op::Greater, build.cast(number, DType::Float32), 0), DType::Float32);
  // TensorFlow cannot convert a Gather whose indices come straight from a bool.
  Value* either = build.cast(build.op(Op::Relu, {flag}), DType::Int64);
  Graph& graph = build.graph();
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* output = graph.outputs()[i];
    if (!is_constant_result(output)) continue;
    Value* row = build.reshape(output, {1, -1});
    graph.set_output(i, build.reshape(build.gather(build.concat({row, row}, 0), either), *output->sizes()));
  }
  return edited;
}

}  // namespace

Limits tflite_limits() {
  return with_static_shapes({
      custom_operators(),
      {"tflite_nms",
       {Op::NonMaxSuppression},
       "LiteRT's NMS suppresses at equality, breaks ties otherwise, and repeats a box of no area",
       is_unmarked,
       lower_nms},
      {"lower_roi_align",
       {Op::RoiAlign},
       "onnx2tf gets RoiAlign wrong without a warning",
       nullptr,
       by(lower_roi_align)},
      {"lower_where",
       {Op::Where},
       "onnx2tf multiplies where a Where broadcasts, which lets NaN through",
       broadcasts,
       by(lower_where)},
      {"lower_split", {Op::Split}, "Split leaves unknown sizes in the TFLite model", nullptr, by(lower_split)},
      {"widen_indices",
       {Op::Gather},
       "tf_converter takes a short list of int32 indices for a shape",
       has_shape_like_indices,
       by(widen_indices)},
      {"lower_to_reshape",
       {Op::Squeeze, Op::Unsqueeze},
       "tf_converter loses the layout where the rank changes, as after a picture of rank 3",
       may_be_channels_last,
       by(lower_to_reshape)},
      {"avoid_square_tensor",
       {},
       "tf_converter swaps the last axes of a tensor of shape [n, k, k]",
       handles_square_tensor,
       by(avoid_square_tensor)},
      {.name = "new_operator",
       .operators = {Op::Swish, Op::RMSNormalization},
       .reason = "onnx2tf's default back end has no Swish or RMSNormalization",
       .gone_in_opset = 22},
      {"unknown_operator",
       {Op::BitCast, Op::ConcatFromSequence, Op::ImageDecoder, Op::Multinomial, Op::Optional, Op::OptionalGetElement,
        Op::RegexFullMatch, Op::SequenceAt, Op::SequenceConstruct, Op::SequenceEmpty, Op::SequenceErase,
        Op::SequenceInsert, Op::SequenceLength, Op::SequenceMap, Op::SplitToSequence, Op::StringConcat, Op::StringSplit,
        Op::TfIdfVectorizer},
       "onnx2tf's default back end has no builtin form of this operator"},
      {"compute_constant_outputs",
       {},
       "tf_converter drops a constant output, and gives its name to the next one",
       stands_beside_constant_output,
       by(compute_constant_outputs)},
      {"scan", {Op::Scan}, "onnx2tf converts a loop only where its body reads nothing from outside"},
  });
}

}  // namespace onnxcut::targets
