#include "lowering/lowering.h"

#include "ir/plugins.h"
#include "lowering/plugins/plugins.h"
#include "lowering/rewrites.h"
#include "lowering/runtime/runtime.h"
#include "lowering/saturate.h"
#include "tail/standard.h"

namespace onnxcut::lowering {
namespace {

using Table = std::vector<Lowering>;

/// For a rewrite that takes no options.
template <class Build>
auto by(Replacement (*rewrite)(Node&, Build&)) {
  return [rewrite](Node& node, Rewriter& build, const LoweringOptions& /*options*/) { return rewrite(node, build); };
}

Replacement standard_operators(Node& node, Builder& build) { return tail::standard_form(build, node); }

// clang-format off
Table tail_lowerings() {
  using enum Accuracy;
  using enum Op;
  using C = Constraint;
  const auto [bounded_nms, combined_nms, compact, stable_top_k, pyramid_roi_align] = tail::operators();
  return {
      {"bound_scores", "Takes scores below -8192 as -8192, which leaves room in float16 to mark padding",
       {bounded_nms}, {}, {Greater, Where, And, ReduceSum}, WithinCapacity, by(bound_scores)},
      {"unshift_classes", "NMS on boxes with labels, where the export shifts each class's boxes away from the others",
       {bounded_nms}, {}, {Greater, Where, combined_nms, stable_top_k, Not, And, Clip, ReduceMax}, WithinCapacity, unshift_classes},
      {"pool_classes", "One NMS on the best pairs of a box and a class, in place of one for each of five or more classes",
       {bounded_nms}, {C::Operator, C::SingleClass}, {stable_top_k, combined_nms, Where, And, ReduceMax, ReduceSum, Range},
       WithinCapacity, pool_classes},
      {"finite_sentinels", "float16's largest numbers in place of infinity and of float32's largest",
       {Concat, ConstantOfShape, Equal, Expand, Gather, Greater, GreaterOrEqual, Less, LessOrEqual, NonMaxSuppression, Pad, Where},
       {}, {}, ChangesRounding, by(finite_sentinels)},
      {"nms_by_plugin", "TensorRT's EfficientNMS_TRT for each list of boxes, with the ranks of the best as scores",
       {bounded_nms, combined_nms}, {},
       {operators_of({Plugin::EfficientNms}).front(), stable_top_k, ArgMax, Where, And, Not, Or, Less, Mod, Range}, WithinCapacity,
       nms_by_plugin},
      {"nms_on_ranks", "One NMS for each image and class, on the best boxes, with their ranks as scores",
       {bounded_nms}, {C::SingleClass, C::MaxBoxes}, {bounded_nms, stable_top_k, Where, And, Not, Or, Less, Mod, Range},
       WithinCapacity, nms_on_ranks},
      {"nms_by_matrix", "NMS by matrices of overlaps, in a fixed number of rounds",
       {bounded_nms, combined_nms}, {C::Operator, C::SingleClass, C::MaxBoxes},
       {MatMul, TopK, stable_top_k, Where, And, Not, Or, Less, Mod, Range, ConstantOfShape}, WithinCapacity, nms_by_matrix},
      {"combined_nms_on_ranks", "One NMS for each image, over all classes, with the ranks of the boxes as scores",
       {combined_nms}, {}, {combined_nms, stable_top_k, Where, And, Not, Or, Less, Range}, WithinCapacity, combined_nms_on_ranks},
      {"replace_empty_boxes", "Swaps each box of no area for a proper one that overlaps nothing",
       {bounded_nms, combined_nms}, {}, {Where, Abs, And, Less, ReduceMax, Range}, Exact, by(replace_empty_boxes)},
      {"raise_iou_threshold", "Raises the IoU threshold to the next float, so that suppressing at equality is right",
       {bounded_nms, combined_nms}, {}, {Clip, stable_top_k, Where, And, Not, Less, Mod, Range}, Exact, by(raise_iou_threshold)},
      {"compact_by_distinct_keys", "Moves the valid rows to the front by sorting keys that cannot tie",
       {compact}, {C::StableTopK}, {TopK, stable_top_k, Range}, Exact, by(compact_by_distinct_keys)},
      {"split_top_k_by_scatter", "Several smaller TopKs; a scatter excludes what each has taken",
       {TopK, stable_top_k}, {C::MaxK}, {ScatterElements, TopK, stable_top_k, GatherElements, Where, Not, Neg, Mod, ConstantOfShape},
       Exact, split_top_k_by_scatter},
      {"split_top_k_by_comparison", "Several smaller TopKs; each leaves the keys that come after its last one",
       {TopK, stable_top_k}, {C::MaxK}, {Greater, stable_top_k, GatherElements, Where, And, Or, Not, Neg, Mod, Range},
       Exact, split_top_k_by_comparison},
      {"break_ties_by_index", "Two more TopKs, on integer keys, put equal values in the order of their indices",
       {stable_top_k}, {C::StableTopK}, {TopK, CumSum, GatherElements, Where, Not, Range}, Exact, by(break_ties_by_index)},
      {"roi_align_by_gathers", "RoiAlign with up to 4 samples across a bin, or their maximum: a Gather for each corner",
       {RoiAlign, pyramid_roi_align}, {C::Operator}, {Gather, Transpose, Pad, Clip, Floor, Ceil, Where}, ChangesRounding,
       by(roi_align_by_gathers)},
      {"roi_align_by_products", "Averaging RoiAlign as row weights x features x column weights",
       {RoiAlign, pyramid_roi_align}, {C::Operator}, {MatMul, TopK, Transpose, Pad, Clip, Floor, Ceil, Expand, ReduceSum, Where, Not},
       ChangesRounding, by(roi_align_by_products)},
      {"move_empty_boxes_outside", "Moves each RoiAlign box of no area outside the image, where it gives zeros",
       {RoiAlign}, {}, {Where, ReduceMin}, Exact, by(move_empty_boxes_outside)},
      {"standard_operators", "Internal post-processing in the form that a static model is saved in",
       {bounded_nms, combined_nms, compact, stable_top_k, pyramid_roi_align}, {C::TailOperator},
       {Reshape, NonMaxSuppression, TopK, stable_top_k, RoiAlign, Pad, Where, And, Not, Less, Mod, Transpose, GatherND, ScatterND,
        ScatterElements, ConstantOfShape},
       Exact, by(standard_operators)},
  };
}

Table operator_lowerings() {
  using enum Accuracy;
  using enum Op;
  const std::vector lacking{Constraint::Operator};
  const Op stable_top_k = tail::operators().stable_top_k;
  return {
      {"lower_gather_nd", "One Gather from the flattened rows", {GatherND}, lacking, {Gather}, Exact, by(lower_gather_nd)},
      {"lower_gather_elements", "One Gather from the flattened elements", {GatherElements}, lacking, {Gather}, Exact,
       by(lower_gather_elements)},
      {"lower_scatter_nd", "Each row gathers the last update that names it; up to 2^26 pairs of index and row",
       {ScatterND}, lacking, {Gather, TopK, Range}, Exact, by(lower_scatter_nd)},
      {"lower_scatter_elements", "Each element gathers the last update that names it; up to 2^26 pairs of index and element",
       {ScatterElements, Scatter}, lacking, {GatherElements, TopK, Range}, Exact, by(lower_scatter_elements)},
      {"lower_reducing_scatter", "Each row reduces the updates that name it; up to 2^26 pairs of index and element",
       {ScatterElements, ScatterND}, lacking, {Gather, ReduceSum, ReduceProd, ReduceMax, ReduceMin, Range, ConstantOfShape},
       ChangesRounding, by(lower_reducing_scatter)},
      {"select_first_index", "The first extreme of the reversed axis", {ArgMax, ArgMin}, {Constraint::Form}, {Gather}, Exact,
       by(select_first_index)},
      {"lower_quantized", "The float operator behind a quantized one, between DequantizeLinear and QuantizeLinear",
       quantized_operators(), lacking,
       {QuantizeLinear, DequantizeLinear, AveragePool, Conv, Gemm, GlobalAveragePool, LeakyRelu, Sigmoid, Softmax, Transpose, Where},
       ChangesRounding, by(lower_quantized)},
      {"lower_gemm", "A MatMul and an Add", {Gemm}, lacking, {MatMul, Transpose}, ChangesRounding, by(lower_gemm)},
      {"lower_lp_norm", "A division by the norm", {LpNormalization}, lacking, {ReduceSum, Abs, Sqrt}, ChangesRounding,
       by(lower_lp_norm)},
      {"lower_round", "Floor, and a step up", {Round}, lacking, {Floor, And, Or}, Exact, by(lower_round)},
      {"lower_hardmax", "Compares each place with an ArgMax", {Hardmax}, lacking, {ArgMax, Range}, Exact, by(lower_hardmax)},
      {"lower_float_test", "Comparisons in float32", {IsInf, IsNaN}, lacking, {Greater, Not, Or, Abs, ConstantOfShape}, Exact,
       by(lower_float_test)},
      {"write_pads", "The padding that auto_pad stands for", {AveragePool, Conv, LpPool, MaxPool}, {Constraint::Form}, {}, Exact,
       by(write_pads)},
      {"lower_pool", "A Gather for each tap along each axis; up to 64 taps, and without indices", {AveragePool, LpPool, MaxPool},
       lacking, {Gather, Abs, Pow, ConstantOfShape}, ChangesRounding, by(lower_pool)},
      {"lower_global_pool", "A reduction", {GlobalAveragePool, GlobalMaxPool}, lacking, {ReduceMax, ReduceMean}, ChangesRounding,
       by(lower_global_pool)},
      {"lower_col2im", "A Gather for each block that overlaps a place, along each axis", {Col2Im}, lacking,
       {Gather, Transpose, ConstantOfShape}, ChangesRounding, by(lower_col2im)},
      {"lower_cum_sum", "The prefix sums of a mask, as products with a triangular matrix",
       {CumSum}, lacking, {MatMul, Transpose, ConstantOfShape}, Exact, by(lower_cum_sum)},
      {"narrow_padding", "Pads int64 rows with the first or last int32, for a target whose values all fit that", {Where}, {}, {},
       Exact, by(narrow_padding)},
      {"broadcast_by_condition", "A Where whose scalars take the condition's shape from a Mul and a Sub", {Where}, {}, {Where}, Exact,
       by(broadcast_by_condition)},
      {"lower_where", "A Gather from both sides, so that no NaN leaks from the other", {Where}, lacking, {Gather}, Exact,
       by(lower_where)},
      {"lower_logic", "Arithmetic on 0 and 1", {And, Or, Xor, Not}, lacking, {Equal}, Exact, by(lower_logic)},
      {"lower_comparison", "Greater and Equal", {Less, LessOrEqual, GreaterOrEqual}, lacking, {Greater, Or}, Exact,
       by(lower_comparison)},
      {"lower_min", "-Max(-a, -b), or a Where for integers", {Min}, lacking, {Max, Where}, Exact, by(lower_min)},
      {"lower_mod", "a - a / b * b on integers", {Mod}, lacking, {Div}, Exact, by(lower_mod)},
      {"lower_unary", "Min, Max, Mul and Cast", {Abs, Neg, Clip, Floor, Ceil}, lacking, {Max, Where, Less}, Exact, by(lower_unary)},
      {"lower_reduction", "A sum as a MatMul, and an extreme as a TopK", {ReduceSum, ReduceMax, ReduceMin, ArgMax, ArgMin},
       lacking, {MatMul, TopK, stable_top_k, ConstantOfShape}, ChangesRounding, by(lower_reduction)},
      {"lower_generator", "A constant", {Range, ConstantOfShape}, lacking, {Reshape, Expand}, Exact, by(lower_generator)},
      {"lower_one_hot", "Compares each place with the index", {OneHot}, lacking, {Gather, Range, Where, Less}, Exact,
       by(lower_one_hot)},
      {"lower_expand", "A Gather for each axis that repeats", {Expand, Tile}, lacking, {Gather}, Exact, by(lower_expand)},
      {"lower_pad", "A Gather for each axis", {Pad}, lacking, {Gather, ConstantOfShape}, Exact,
       by(lower_pad)},
      {"lower_resize", "A weighted Gather for each tap along each axis; not with a crop, nor antialiasing beyond a factor of 16", {Resize}, lacking, {Gather},
       ChangesRounding, by(lower_resize)},
      {"lower_split", "A Slice for each part", {Split}, lacking, {Slice}, Exact, by(lower_split)},
      {"lower_to_reshape", "A Reshape", {Squeeze, Unsqueeze, Flatten}, lacking, {Reshape}, Exact, by(lower_to_reshape)},
      {"lower_sum", "An Add for each further operand", {Sum, Mean}, lacking, {Add}, ChangesRounding, by(lower_sum)},
      {"lower_by_product", "A Mul, for a constant divisor or a square", {Div, Pow}, lacking, {Mul}, ChangesRounding,
       by(lower_by_product)},
      {"lower_block_move", "A Transpose of rank 6", {DepthToSpace, SpaceToDepth}, lacking, {Transpose}, Exact, by(lower_block_move)},
      {"gather_by_slices", "A Slice for each run of constant indices; up to 64 runs", {Gather}, lacking, {Slice}, Exact,
       by(gather_by_slices), true},
      {"slice_by_gathers", "A Gather for each axis", {Slice}, lacking, {Gather}, Exact, by(slice_by_gathers)},
      {"limit_rank", "Merges the axes that a node treats alike, and transposes in several steps",
       {}, {Constraint::Rank}, {Reshape}, ChangesRounding, limit_rank},
      {"lower_transpose", "A Gather with constant indices", {Transpose}, lacking, {Gather}, Exact, by(lower_transpose)},
      {"expand_function", "The operator's definition in the ONNX standard, where it has one",
       {}, lacking, {}, ChangesRounding, expand_function},
  };
}

Table workaround_lowerings() {
  using enum Accuracy;
  using enum Op;
  return {
      {"swap_comparison", "Less, with the operands swapped", {Greater, GreaterOrEqual}, {}, {Less, LessOrEqual}, Exact,
       by(swap_comparison)},
      {"compare_differences", "Compares a - b with b - a, which have the same shape", {Greater, Less}, {}, {Sub}, Exact,
       by(compare_differences)},
      {"divide_exactly", "Subtracts the remainder before it divides", {Div}, {}, {Mod}, Exact, by(divide_exactly)},
      {"gather_from_copy", "Gathers from a copy of the tensor, which a Max makes", {Gather}, {}, {Max, Where}, Exact,
       by(gather_from_copy)},
      {"copy_shared_operand", "Computes on a copy of the operand, which a Max makes", {Add, Div, Mul, Sub}, {}, {Max, Where, Less}, Exact,
       by(copy_shared_operand)},
      {"widen_integers", "int64 in place of int32; a sum that would wrap around does not", {}, {}, {Cast}, Exact, by(widen_integers)},
      {"widen_indices", "int64 indices", {Gather}, {}, {Cast}, Exact, by(widen_indices)},
      {"drop_unused_indices", "A MaxPool without the indices that nothing reads", {MaxPool}, {}, {}, Exact, by(drop_unused_indices)},
      {"narrow_cum_sum", "Sums in int32, where the sums are proven to fit", {CumSum}, {}, {Cast}, Exact, by(narrow_cum_sum)},
      {"cum_sum_by_doubling", "Adds the tensor to itself, shifted by 1, 2, 4 and so on", {CumSum}, {Constraint::Operator},
       {Add, ConstantOfShape}, ChangesRounding, by(cum_sum_by_doubling)},
      {"vectors_as_matrices", "A row or a column in place of a MatMul's vector", {MatMul}, {Constraint::Form}, {MatMul},
       Exact, by(vectors_as_matrices)},
      {"negate_extreme", "The opposite extreme of the negated operands", {Max, Min}, {}, {Mul}, Exact, by(negate_extreme)},
      {"compare_with_zero", "Not(Equal(x, 0)) in place of a Cast to bool", {Cast}, {}, {Equal, Not}, Exact, by(compare_with_zero)},
      {"keep_truncation", "Max(i, i) between a Cast to integers and the Cast back", {Cast}, {}, {Max, Where}, Exact,
       by(keep_truncation)},
      {"saturate_cast", "A Clip before a Cast to int64 whose result is only clamped or compared", {Cast}, {}, {Clip}, Exact,
       by(saturate_cast)},
      {"lower_dequantize", "A Cast, a Sub and a Mul, for 8 bits", {DequantizeLinear}, {}, {Mul}, Exact, by(lower_dequantize)},
      {"quantize_by_division", "A Div, a Round and a Clip, for 8 bits and one scale", {QuantizeLinear}, {}, {Round, Clip}, Exact,
       by(quantize_by_division)},
      {"round_to_float16", "Rounds an operand to float16's 11 bits by float32 arithmetic", {}, {}, {Clip}, Exact,
       by(round_to_float16)},
      {"broadcast_at_rank_5", "Computes under a leading axis of 1", {Add, Div, Max, Min, Mul, Sub}, {}, {Reshape}, Exact,
       by(broadcast_at_rank_5)},
      {"search_in_a_row", "Searches a list as a matrix of one row", {ArgMax, ArgMin}, {}, {Reshape}, Exact, by(search_in_a_row)},
      {"flatten_indices", "A Gather with one list of indices, and a Reshape", {Gather}, {Constraint::Form}, {Gather}, Exact,
       by(flatten_indices)},
      {"cast_exponent", "A float32 exponent in place of an integer", {Pow}, {Constraint::Form}, {Cast}, ChangesRounding,
       by(cast_exponent)},
      {"exclude_infinity", "IsNaN and not IsInf", {IsNaN}, {}, {IsInf, And, Not}, Exact, by(exclude_infinity)},
      {"narrow_operand", "Compares in int32, where the values are proven to fit", {ArgMax, ArgMin, ReduceMax, ReduceMin, TopK},
       {Constraint::Form}, {Cast}, Exact, by(narrow_operand)},
      {"top_k_by_ranks", "An int64 TopK as an int32 one, on the ranks of the elements; up to 2^26 pairs of them", {TopK},
       {Constraint::Form}, {TopK, GatherElements, ReduceSum, And, Or, Range}, Exact, by(top_k_by_ranks)},
      {"drop_repeated_indices", "Sorts a scatter's indices, and keeps the last update of each", {ScatterElements, ScatterND, Scatter},
       {}, {ScatterND, TopK, tail::operators().stable_top_k, Range}, Exact, by(drop_repeated_indices)},
      {"lower_focus", "A Transpose of rank 4 for each axis of Slices with steps that together take every element",
       {Concat}, {}, {Transpose}, Exact, by(lower_focus), true},
      {"slice_without_steps", "Takes the first of each group of elements, after a Reshape", {Slice}, {}, {Reshape}, Exact,
       by(slice_without_steps)},
      {"sum_by_mean", "The mean times the number of terms", {ReduceSum}, {}, {ReduceMean}, ChangesRounding, by(swap_sum_and_mean)},
      {"mean_by_sum", "The sum over the number of terms", {ReduceMean}, {}, {ReduceSum}, ChangesRounding, by(swap_sum_and_mean)},
      {"pad_before_pool", "A Pad with zeros or the edge, and a pool without padding", {MaxPool, AveragePool}, {}, {Pad},
       ChangesRounding, by(pad_before_pool)},
      {"resize_by_convolutions", "A 1 x 1 Conv along each axis, for finite values", {Resize}, {}, {Conv, Transpose},
       ChangesRounding, by(resize_by_convolutions)},
      {"scale_attention_scores", "Doubles a MatMul's operand, and halves its result before the Softmax", {Softmax}, {}, {MatMul},
       ChangesRounding, by(scale_attention_scores)},
      {"normalize_planes", "Normalizes at rank 4", {InstanceNormalization}, {}, {Reshape}, Exact, by(normalize_planes)},
      {"avoid_square_tensor", "Computes on [1, n, k, k] instead of [n, k, k]", {}, {}, {Reshape}, Exact, by(avoid_square_tensor)},
      {"compute_constant_outputs", "Picks a constant output at run time from two copies of itself", {}, {}, {Gather}, Exact,
       by(compute_constant_outputs)},
      {"compute_non_finite_constant", "Makes an infinity or a NaN at run time, by a division by zero",
       {Concat, Equal, Gather, Greater, Less, Mul, Sub, Where}, {}, {Div}, Exact, by(compute_non_finite_constant)},
      {"omit_reduction", "A ScatterND without the attribute that says it does not reduce", {ScatterND}, {}, {}, Exact,
       by(omit_reduction)},
      {"write_attributes", "Sets every attribute that has a default", {}, {}, {}, Exact, by(write_attributes)},
  };
}
// clang-format on

}  // namespace

const Table& lowerings() {
  static const Table all = [] {
    Table table = tail_lowerings();
    for (const Table& more : {plugin_lowerings(), runtime::lowerings(), decomposition_lowerings(), operator_lowerings(),
                              workaround_lowerings()})
      table.insert(table.end(), more.begin(), more.end());
    return table;
  }();
  return all;
}

}  // namespace onnxcut::lowering
