#include "legalize/workarounds.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/look_through.h"
#include "lowering/rewrites.h"
#include "lowering/saturate.h"
#include "lowering/shapes.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "tail/annotations.h"

namespace onnxcut::legalization {
namespace {

using tail::Annotation;

auto lacks(Annotation annotation) {
  return [annotation](const Node& node) { return !has_annotation(node, annotation); };
}

bool computes_iou_threshold(const Node& nms) { return nms.input(3) && !nms.input(3)->constant(); }

bool omits_score_threshold(const Node& nms) { return !nms.input(4); }

bool may_have_no_samples(const Node& roi_align) {
  return roi_align.get_int("sampling_ratio") <= 0 && is_half_pixel(roi_align) && !lowering::takes_maximum(roi_align) &&
         !has_annotation(roi_align, Annotation::NoEmptyBoxes);
}

bool compares_floats(const Node& node) { return is_float(node.input(0)->dtype()); }

bool divides_reduced_integers(const Node& div) {
  const Node* source = look_through(div.input(0), Through::Reshapes | Through::Casts)->producer();
  return is_integer(div.input(0)->dtype()) && source && is_reduction(source->op());
}

bool broadcasts(const Node& node) {
  return std::ranges::any_of(node.inputs(), [&](const Value* x) { return x->sizes() != node.output()->sizes(); });
}

bool broadcasts_many_floats(const Node& comparison) {
  constexpr int64_t worth_two_nodes = 10'000;
  const std::optional<Ints> sizes = comparison.output()->sizes();
  return comparison.input(0)->dtype() == DType::Float32 && sizes && element_count(*sizes) >= worth_two_nodes &&
         broadcasts(comparison);
}

bool repeats_edge(const Node& pad) { return pad.get_string("mode") == "edge"; }

bool has_shape_like_indices(const Node& gather) {
  constexpr int64_t largest_rank = 254;  // TensorFlow's
  const Value* indices = gather.input(1);
  return indices->dtype() == DType::Int32 && !indices->constant() && indices->sizes() && indices->rank() <= 1 &&
         element_count(*indices->sizes()) <= largest_rank;
}

bool keeps_only_axis(const Node& node) { return node.input(0)->rank() == 1 && node.get_int("keepdims") != 0; }

bool gives_indices(const Node& max_pool) { return max_pool.output(1) != nullptr; }

bool sums_int64(const Node& cum_sum) { return cum_sum.input(0)->dtype() == DType::Int64; }

bool may_be_channels_last(const Node& node) { return node.input(0)->rank() >= 3; }

bool has_scalar_index(const Node& gather) { return gather.input(1)->constant() && gather.input(1)->rank() == 0; }

bool has_steps(const Node& slice) {
  const std::optional<SliceOperands> operands = slice_operands_of(slice);
  return operands && std::ranges::any_of(operands->steps, [](int64_t step) { return step != 1; });
}

bool has_one_axis_as_input(const Node& reduction) {
  return reduction.input(1) && reduction.input(1)->sizes() == Ints{1};
}

bool reduces_channels(const Node& mean) {
  const std::optional<Ints> axes = axes_of(mean);
  return mean.input(0)->rank() == 4 && axes && std::ranges::count(*axes, 1) > 0;
}

/// Padding that TensorFlow's own pools cannot express.
bool has_foreign_padding(const Node& pool) {
  const std::optional<Ints> pads = lowering::padding_read_by(pool);
  if (!pads || std::ranges::max(*pads) == 0) return false;
  if (pool.op() == Op::AveragePool) return pool.get_int("count_include_pad") != 0;
  return pool.input(0)->sizes() != pool.output()->sizes() ||
         !std::equal(pads->begin(), pads->begin() + std::ssize(*pads) / 2, pads->begin() + std::ssize(*pads) / 2);
}

bool has_odd_factor(const Node& resize) {
  const std::optional<Ints> in = resize.input(0)->sizes(), out = resize.output()->sizes();
  if (!in || !out || in->size() != 4) return true;
  if ((*in)[2] * (*in)[3] == 1) return false;
  const int64_t corner = resize.get_string("coordinate_transformation_mode") == "align_corners" ? 1 : 0;
  return resize.get_string("mode") == "cubic" || std::ranges::none_of(Ints{2, 4, 8}, [&](int64_t factor) {
           const auto scaled = [&](int64_t size) { return (size - corner) * factor + corner; };
           return *out == Ints{(*in)[0], (*in)[1], scaled((*in)[2]), scaled((*in)[3])};
         });
}

bool reads_unscaled_scores(const Node& softmax) {
  const Node* product = softmax.input(0)->producer_if(Op::MatMul);
  return product && !product->input(0)->constant() && !product->input(1)->constant();
}

bool has_no_planes(const Node& norm) { return norm.input(0)->rank() != 4; }

bool has_unwritten_attributes(const Node& node) { return !lowering::unwritten_attributes(node).empty(); }

/// Indices of a dynamic shape are what an NMS has selected, and those are distinct.
bool may_repeat_an_index(const Node& scatter) {
  if (scatter.get_string("reduction") != "none" || !lowering::has_elements(scatter.input(1))) return false;
  return scatter.op() == Op::ScatterND ? !has_annotation(scatter, Annotation::DistinctIndices)
                                       : size_of(scatter.input(1), scatter.get_int("axis")) > 1;
}

bool has_more_indices_than_places(const Node& scatter) {
  const std::optional<Ints> data = scatter.input(0)->sizes(), indices = scatter.input(1)->sizes();
  return data && indices && !std::ranges::equal(*indices, *data, std::less_equal());
}

bool names_no_reduction(const Node& scatter) {
  return scatter.attribute("reduction") && scatter.get_string("reduction") == "none";
}

bool just_misses(double bound, double whole) { return bound != whole && std::abs(bound - whole) < 2e-5; }

/// Those of Relu, of Relu6, or of a clip to [0, 1] or [-1, 1].
bool nearly_has_activation_bounds(const Node& node) {
  if (node.op() != Op::Clip) {
    return std::ranges::any_of(node.inputs(), [&](const Value* x) {
      return just_misses(scalar_value(x).value_or(infinity), node.op() == Op::Max ? 0 : 1);
    });
  }
  const auto [low, high] = clip_bounds_of(node).value_or(ClipBounds{});
  return just_misses(low, 0) || just_misses(low, -1) || just_misses(high, 1) || just_misses(high, 6);
}

bool has_crossed_bounds(const Node& clip) {
  const auto [low, high] = clip_bounds_of(clip).value_or(ClipBounds{});
  return low > high;
}

bool is_quantized_next(const Node& slice) {
  const auto quantizes = [](const Use& use) { return use.node->op() == Op::QuantizeLinear; };
  return slice.input(0)->rank() == 4 && std::ranges::any_of(slice.output()->uses(), quantizes);
}

bool gives_weights_to_float_conv(const Node& dequantize) {
  return std::ranges::any_of(dequantize.output()->uses(), [](const Use& use) {
    return use.node->op() == Op::Conv && use.index == 1 && !use.node->input(0)->producer_if(Op::DequantizeLinear);
  });
}

bool casts_floats_to_bool(const Node& cast) { return compares_floats(cast) && cast.output()->dtype() == DType::Bool; }

bool casts_negatives_to_bool(const Node& cast) {
  return is_integer(cast.input(0)->dtype()) && cast.output()->dtype() == DType::Bool && range_of(cast.input(0)).low < 0;
}

bool crops(const Node& pad) {
  const std::optional<Padding> padding = padding_of(pad);
  const auto is_negative = [](const Dim& amount) { return amount.constant().value_or(0) < 0; };
  return padding &&
         (std::ranges::any_of(padding->before, is_negative) || std::ranges::any_of(padding->after, is_negative));
}

bool has_slopes_along_other_axis(const Node& prelu) {
  const std::optional<Ints> slopes = prelu.input(1)->sizes();
  const int64_t rank = prelu.input(0)->rank().value_or(0);
  if (!slopes || rank < 2) return true;
  return lowering::at_rank(*slopes, std::max<size_t>(rank, slopes->size()))[1] != element_count(*slopes);
}

/// Whether the sizes of a Resize's images do not tell where it samples.
bool needs_more_than_sizes(const Node& resize) {
  const std::optional<Ints> in = resize.input(0)->sizes(), out = resize.output()->sizes();
  if (!in || !out || in->size() < 3) return in && out;
  const Value* given = resize_operands_of(resize).scales;
  const std::vector<double> scales = given && given->constant() ? given->constant()->doubles() : std::vector<double>{};
  const bool is_pytorchs = resize.get_string("coordinate_transformation_mode") == "pytorch_half_pixel";
  for (size_t axis = 0; axis < in->size(); ++axis) {
    const int64_t from = (*in)[axis], to = (*out)[axis];
    if (from != to && (axis < 2 || (is_pytorchs && to == 1))) return true;
    if (scales.size() == in->size() && scales[axis] != static_cast<float>(to) / static_cast<float>(from)) return true;
  }
  return false;
}

bool steps_backwards(const Node& slice) {
  const std::optional<SliceOperands> operands = slice_operands_of(slice);
  return operands && std::ranges::any_of(operands->steps, [](int64_t step) { return step < 0; });
}

bool may_have_negative_indices(const Node& node) {
  return range_of(node.input(node.op() == Op::OneHot ? 0 : 1)).low < 0;
}

/// The limits of a Slice and of NMS are clamped instead.
bool reads_wide_constant(const Node& node) {
  const auto is_wide = [](const Value* x) {
    if (!x || !x->constant() || x->dtype() != DType::Int64) return false;
    return std::ranges::any_of(x->constant()->ints(), [](int64_t each) { return !std::in_range<int32_t>(each); });
  };
  return node.is({Op::Slice, Op::NonMaxSuppression}) ? is_wide(node.input(0))
                                                     : std::ranges::any_of(node.inputs(), is_wide);
}

bool pads_with_wide_constant(const Node& where) {
  return has_annotation(where, Annotation::RanksLast) && reads_wide_constant(where);
}

// clang-format off
std::vector<Workaround> table() {
  using enum Op;
  const std::vector nms{NonMaxSuppression, tail::operators().bounded_nms, tail::operators().combined_nms};
  return {
      {"raise_iou_threshold", "NMS suppresses at an IoU equal to the threshold",
       nms, lacks(Annotation::RaisedThreshold), {"raise_iou_threshold"}},
      {"nms_on_ranks", "NMS does not break ties by index",
       nms, lacks(Annotation::RanksAsScores), {"pool_classes", "nms_on_ranks", "combined_nms_on_ranks"}},
      {"replace_empty_boxes", "NMS selects a box of no area again and again",
       nms, lacks(Annotation::NoEmptyBoxes), {"nms_on_ranks", "combined_nms_on_ranks", "replace_empty_boxes"}},
      {"nms_by_plugin", "NMS has a shape that depends on the data, which EfficientNMS_TRT has not",
       nms, [](const Node& /*nms*/) { return true; }, {"pool_classes", "nms_by_plugin"}},
      {"unshift_classes", "boxes that are shifted by their class lose whole pixels in float16",
       {NonMaxSuppression, tail::operators().bounded_nms}, lowering::shifts_boxes_by_class, {"unshift_classes"}},
      {"bound_scores", "float16 cannot tell the lowest score from padding",
       {NonMaxSuppression, tail::operators().bounded_nms}, lowering::has_unbounded_scores, {"bound_scores"}},
      {"finite_sentinels", "a constant infinity does not survive float16 or a quantizer",
       {Concat, ConstantOfShape, Equal, Expand, Gather, Greater, GreaterOrEqual, Less, LessOrEqual, NonMaxSuppression, Pad, Where},
       lowering::reads_sentinel, {"finite_sentinels"}, true},
      {"constant_iou_threshold", "NMS takes only a constant IoU threshold",
       nms, computes_iou_threshold, {"nms_by_matrix"}},
      {"explicit_score_threshold", "NMS takes an omitted score threshold as 0",
       {NonMaxSuppression}, omits_score_threshold, {"standard_operators"}},
      {"move_empty_boxes_outside", "adaptive RoiAlign gives NaN for an empty box",
       {RoiAlign}, may_have_no_samples, {"move_empty_boxes_outside"}},
      {"gather_max_roi_align", "RoiAlign takes another maximum than ONNX Runtime's",
       {RoiAlign}, lowering::takes_maximum, {"roi_align_by_gathers"}},
      {"swap_comparison", "a NaN is greater than any threshold",
       {Greater, GreaterOrEqual}, compares_floats, {"swap_comparison"}},
      {"divide_exactly", "the quotient of an integer sum is rounded to the nearest",
       {Div}, divides_reduced_integers, {"divide_exactly"}},
      {"gather_broadcast_where", "a Where that broadcasts becomes a product, which lets NaN through",
       {Where}, broadcasts, {"broadcast_by_condition", "lower_where"}},
      {"compare_differences", "a comparison that broadcasts is slow",
       {Greater, Less}, broadcasts_many_floats, {"compare_differences"}, true},
      {"gather_edge_pad", "a Pad repeats an edge by copying the whole tensor for each row or column",
       {Pad}, repeats_edge, {"lower_pad"}, true},
      {"widen_indices", "a short list of int32 indices is taken for a shape",
       {Gather}, has_shape_like_indices, {"widen_indices"}},
      {"gather_from_copy", "the compiler hangs, or merges the two, where two Gathers read one tensor",
       {Gather}, lowering::gathers_from_shared_tensor, {"gather_from_copy"}},
      {"copy_shared_operand", "integer arithmetic overwrites a reshaped operand that is read again later",
       {Add, Div, Mul, Sub}, lowering::overwrites_shared_operand, {"copy_shared_operand"}},
      {"widen_integers", "int32 arithmetic crashes the compiler",
       {}, lowering::computes_in_int32, {"widen_integers"}, true},
      {"drop_unused_indices", "MaxPool gives no indices",
       {MaxPool}, gives_indices, {"drop_unused_indices"}},
      {"narrow_cum_sum", "the results of an int64 CumSum are read as int32",
       {CumSum}, sums_int64, {"narrow_cum_sum", "cum_sum_by_doubling"}},
      {"narrow_padding", "the int64 that ranks padding last loses the bits beyond 32",
       {Where}, pads_with_wide_constant, {"narrow_padding"}},
      {"refuse_wide_constants", "an int64 constant loses the bits beyond 32",
       {}, reads_wide_constant, {}},
      {"drop_repeated_indices", "a scatter adds up the updates of a repeated index",
       {Scatter, ScatterElements, ScatterND}, may_repeat_an_index, {"drop_repeated_indices"}},
      {"shorten_scatter_indices", "ScatterElements takes no more indices along its axis than there are places",
       {Scatter, ScatterElements}, has_more_indices_than_places, {"drop_repeated_indices"}},
      {"omit_reduction", "a ScatterND that has the attribute 'reduction' at all is refused",
       {ScatterND}, names_no_reduction, {"omit_reduction"}},
      {"keep_tiny_bounds", "a bound such as 1e-12 is rounded to that of an activation",
       {Clip, Max, Min}, nearly_has_activation_bounds, {"lower_unary", "negate_extreme"}},
      {"uncross_bounds", "Clip's lower bound may not be above its upper one",
       {Clip}, has_crossed_bounds, {"lower_unary"}},
      {"gather_quantized_slice", "a Slice before a QuantizeLinear takes the wrong axis",
       {Slice}, is_quantized_next, {"slice_by_gathers"}},
      {"dequantize_weights", "a Conv of floats takes no quantized weights",
       {DequantizeLinear}, gives_weights_to_float_conv, {"lower_dequantize"}},
      {"quantize_by_division", "QuantizeLinear takes a value just below half a step, as class labels often are, to the step above",
       {QuantizeLinear}, lowering::quantizes_whole_tensor_to_bytes, {"quantize_by_division"}, true},
      {"round_to_float16", "float16 is computed in float32 and never rounded, so that other scores tie and other boxes overlap",
       {}, lowering::reads_unrounded_float16, {"round_to_float16"}, true},
      {"broadcast_at_rank_5", "an operand whose shape is the other's with the channels last is transposed, and not broadcast",
       {Add, Div, Max, Min, Mul, Sub}, lowering::looks_like_mixed_layouts, {"broadcast_at_rank_5"}},
      {"search_in_a_row", "the ArgMax of a list is a scalar, whatever 'keepdims' says",
       {ArgMax, ArgMin}, keeps_only_axis, {"search_in_a_row"}},
      {"exclude_infinity", "IsNaN is true for an infinity",
       {IsNaN}, lowering::may_see_infinity, {"exclude_infinity"}},
      {"compare_with_zero", "a Cast to bool makes a fraction false",
       {Cast}, casts_floats_to_bool, {"compare_with_zero"}},
      {"compare_negatives_with_zero", "a Cast to bool makes a negative integer false",
       {Cast}, casts_negatives_to_bool, {"compare_with_zero"}},
      {"keep_truncation", "a Cast from floats to integers and back is dropped, so the fractions stay",
       {Cast}, lowering::follows_truncation, {"keep_truncation"}},
      {"saturate_cast", "a Cast to int64 is wrong for a float beyond 32 bits",
       {Cast}, lowering::needs_saturation, {"saturate_cast"}},
      {"gather_cropping_pad", "Pad takes no negative amounts",
       {Pad}, crops, {"lower_pad"}},
      {"expand_prelu", "PRelu takes its slopes for those of the channels",
       {PRelu}, has_slopes_along_other_axis, {"expand_function"}},
      {"gather_odd_resize", "Resize takes only the height and the width, and samples by their ratios",
       {Resize}, needs_more_than_sizes, {"lower_resize"}},
      {"gather_backward_slice", "Slice takes no negative steps",
       {Slice}, steps_backwards, {"slice_by_gathers"}},
      {"wrap_negative_indices", "a negative index does not count from the end",
       {GatherElements, GatherND, OneHot}, may_have_negative_indices, {"lower_gather_elements", "lower_gather_nd", "lower_one_hot"}},
      {"reshape_for_squeeze", "Squeeze and Unsqueeze lose a channels-last layout",
       {Squeeze, Unsqueeze}, may_be_channels_last, {"lower_to_reshape"}},
      {"slice_for_scalar_gather", "a Gather of one constant index crashes the compiler",
       {Gather}, has_scalar_index, {"gather_by_slices"}},
      {"slice_without_steps", "Slice takes no steps",
       {Slice, Concat}, [](const Node& node) { return node.op() == Slice ? has_steps(node) : lowering::is_focus(node); },
       {"lower_focus", "slice_without_steps"}},
      {"sum_by_mean", "a ReduceSum over one axis sums nothing",
       {ReduceSum}, has_one_axis_as_input, {"sum_by_mean"}},
      {"mean_by_sum", "ReduceMean does not take the channels",
       {ReduceMean}, reduces_channels, {"mean_by_sum"}},
      {"pad_before_pool", "a pool with padding that TensorFlow lacks is wrong in int8",
       {AveragePool, MaxPool}, has_foreign_padding, {"pad_before_pool"}},
      {"resize_by_convolutions", "Resize only enlarges both axes by 2, 4 or 8",
       {Resize}, has_odd_factor, {"resize_by_convolutions"}},
      {"scale_attention_scores", "attention crashes the compiler unless a Mul stands between its MatMul and its Softmax",
       {Softmax}, reads_unscaled_scores, {"scale_attention_scores"}},
      {"write_pad_mode", "a Pad needs an explicit mode",
       {Pad}, has_unwritten_attributes, {"write_attributes"}},
      {"write_norm_attributes", "a LayerNormalization needs explicit attributes",
       {LayerNormalization}, has_unwritten_attributes, {"write_attributes"}},
      {"normalize_planes", "InstanceNormalization takes rank 4 only",
       {InstanceNormalization}, has_no_planes, {"normalize_planes"}},
      {"avoid_square_tensor", "the last axes of a tensor of shape [n, k, k] are swapped",
       {}, lowering::handles_square_tensor, {"avoid_square_tensor"}, true},
      {"compute_constant_outputs", "a constant output is dropped, and its name goes to the next one",
       {}, lowering::stands_beside_constant_output, {"compute_constant_outputs"}},
      {"compute_non_finite_constant", "a constant infinity or NaN becomes finite",
       {Concat, Equal, Gather, Greater, Less, Mul, Sub, Where}, lowering::reads_non_finite_constant, {"compute_non_finite_constant"}, true},
      {"write_attributes", "an absent attribute may get another default than ONNX's",
       {}, has_unwritten_attributes, {"write_attributes"}},
  };
}
// clang-format on

}  // namespace

const std::vector<Workaround>& workarounds() {
  static const std::vector<Workaround> all = table();
  return all;
}

}  // namespace onnxcut::legalization
