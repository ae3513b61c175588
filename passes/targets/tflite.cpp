#include <algorithm>
#include <limits>

#include "onnxcut/base/error.h"
#include "onnxcut/infer/range.h"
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

bool repeats_edge(const Node& pad, const Context& context) {
  return pad.get_string("mode", "constant") == "edge" && context.is_post_processing(pad);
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

bool sums_int64(const Node& cum_sum, const Context& /*context*/) { return cum_sum.input(0)->dtype() == DType::Int64; }

/// Only where the sums are known to fit.
Replacement narrow_cum_sum(Node& cum_sum, Builder& build) {
  const auto [low, high] = range_of(cum_sum.output());
  if (std::max(-low, high) > std::numeric_limits<int32_t>::max()) return no_match;
  Value* sums = build.copy(cum_sum, {build.cast(cum_sum.input(0), DType::Int32), cum_sum.input(1)}).output();
  return build.cast(sums, DType::Int64);
}

bool may_be_channels_last(const Node& node, const Context& /*context*/) { return node.input(0)->rank() >= 3; }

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
      {"lower_pad",
       {Op::Pad},
       "tf_converter repeats an edge by copying the whole tensor for each row or column",
       repeats_edge,
       by(lower_pad)},
      {"widen_indices",
       {Op::Gather},
       "tf_converter takes a short list of int32 indices for a shape",
       has_shape_like_indices,
       by(widen_indices)},
      {"narrow_cum_sum",
       {Op::CumSum},
       "onnx2tf reads the results of an int64 CumSum as int32",
       sums_int64,
       by(narrow_cum_sum)},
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
      {"compute_infinities",
       {Op::Concat, Op::Equal, Op::Gather, Op::Greater, Op::Less, Op::Where},
       "tf_converter makes a constant infinity or NaN finite",
       reads_non_finite_constant,
       by(compute_non_finite_constant)},
  });
}

}  // namespace onnxcut::targets
