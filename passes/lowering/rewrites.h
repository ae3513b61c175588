#pragma once

#include "lowering/lowering.h"
#include "tail/operators.h"

/// The functions behind the table in lowering.cpp, which describes each, by the file that defines them. A predicate
/// tells legalize/workarounds.cpp which nodes need the lowering that follows it.
namespace onnxcut::lowering {

// arithmetic.cpp
Replacement lower_logic(Node& node, Builder& build);
Replacement lower_comparison(Node& node, Builder& build);
Replacement lower_min(Node& node, Builder& build);
Replacement lower_mod(Node& node, Builder& build);
Replacement lower_unary(Node& node, Builder& build);
Replacement lower_float_test(Node& node, Builder& build);
Replacement lower_sum(Node& node, Builder& build);
Replacement lower_by_product(Node& node, Builder& build);
Replacement lower_round(Node& node, Builder& build);
Replacement negate_extreme(Node& node, Builder& build);

// classes.cpp
bool shifts_boxes_by_class(const Node& nms);
Replacement unshift_classes(Node& node, Builder& build, const LoweringOptions& options);
Replacement pool_classes(Node& node, Builder& build, const LoweringOptions& options);

// constants.cpp
bool stands_beside_constant_output(const Node& node);
Replacement compute_constant_outputs(Node& node, Builder& build);
bool reads_non_finite_constant(const Node& node);
Replacement compute_non_finite_constant(Node& node, Builder& build);

// decompositions.cpp
/// A row for each decomposition of passes/opset.
std::vector<Lowering> decomposition_lowerings();
Replacement expand_function(Node& node, Rewriter& build, const LoweringOptions& options);

// equivalent_forms.cpp
Replacement swap_comparison(Node& node, Builder& build);
Replacement compare_differences(Node& node, Builder& build);
Replacement broadcast_by_condition(Node& where, Builder& build);
Replacement divide_exactly(Node& div, Builder& build);
Replacement compare_with_zero(Node& cast, Builder& build);
/// Whether it turns integers into floats that Casts alone have made from floats.
bool follows_truncation(const Node& cast);
Replacement keep_truncation(Node& cast, Builder& build);
Replacement vectors_as_matrices(Node& mat_mul, Builder& build);
Replacement cast_exponent(Node& pow, Builder& build);
bool may_see_infinity(const Node& is_nan);
Replacement exclude_infinity(Node& is_nan, Builder& build);
Replacement flatten_indices(Node& gather, Builder& build);
Replacement widen_indices(Node& gather, Builder& build);
Replacement drop_unused_indices(Node& max_pool, Builder& build);
Replacement narrow_cum_sum(Node& cum_sum, Builder& build);
/// The attributes that the node leaves to their defaults, those that follow from its inputs' shapes too.
/// A ScatterND has none, since its `reduction` is better omitted.
Attributes unwritten_attributes(const Node& node);
Replacement omit_reduction(Node& scatter, Rewriter& build);
Replacement write_attributes(Node& node, Rewriter& build);
Replacement scale_attention_scores(Node& softmax, Builder& build);
bool gathers_from_shared_tensor(const Node& gather);
Replacement gather_from_copy(Node& gather, Builder& build);

// float16_rounding.cpp
bool reads_unrounded_float16(const Node& node);
Replacement round_to_float16(Node& node, Builder& build);

// float16_tail.cpp
bool has_unbounded_scores(const Node& nms);
Replacement bound_scores(Node& node, Builder& build);
bool reads_sentinel(const Node& node);
Replacement finite_sentinels(Node& node, Builder& build);

// focus.cpp
bool is_focus(const Node& concat);
bool feeds_only_focus(const Node& slice);
Replacement lower_focus(Node& concat, Builder& build);

// formulas.cpp
Replacement lower_gemm(Node& gemm, Builder& build);
Replacement lower_lp_norm(Node& node, Builder& build);
Replacement lower_global_pool(Node& node, Builder& build);

// generators.cpp
/// start, start + step and so on: a constant, or for a long list the sum of a column and a row.
Value* progression(Builder& build, DType dtype, int64_t start, int64_t step, int64_t count);
Replacement lower_generator(Node& node, Builder& build);

// in_place.cpp
bool overwrites_shared_operand(const Node& arithmetic);
Replacement copy_shared_operand(Node& arithmetic, Builder& build);

// indexing.cpp
Replacement lower_gather_elements(Node& node, Builder& build);
Replacement lower_gather_nd(Node& node, Builder& build);
Replacement lower_scatter_elements(Node& node, Builder& build);
Replacement lower_scatter_nd(Node& node, Builder& build);
Replacement drop_repeated_indices(Node& scatter, Builder& build);
Replacement lower_reducing_scatter(Node& scatter, Builder& build);
Replacement lower_where(Node& node, Builder& build);
Replacement lower_one_hot(Node& node, Builder& build);
Replacement lower_expand(Node& node, Builder& build);
Replacement lower_pad(Node& node, Builder& build);
Replacement lower_transpose(Node& node, Builder& build);

// integers.cpp
Replacement narrow_operand(Node& node, Builder& build);
Replacement narrow_padding(Node& where, Builder& build);
Replacement top_k_by_ranks(Node& top_k, Builder& build);

// matrix_nms.cpp
Replacement nms_by_matrix(Node& node, Builder& build, const LoweringOptions& options);

// more_axes.cpp
bool looks_like_mixed_layouts(const Node& arithmetic);
Replacement broadcast_at_rank_5(Node& arithmetic, Builder& build);
Replacement search_in_a_row(Node& arg_extreme, Builder& build);
Replacement normalize_planes(Node& norm, Builder& build);

// operator_nms.cpp
Replacement nms_on_ranks(Node& node, Builder& build, const LoweringOptions& options);
Replacement combined_nms_on_ranks(Node& node, Builder& build, const LoweringOptions& options);
Replacement replace_empty_boxes(Node& node, Builder& build);
Replacement raise_iou_threshold(Node& node, Builder& build);

// plugins/to_plugin.cpp
Replacement nms_by_plugin(Node& node, Rewriter& build, const LoweringOptions& options);

// pools.cpp
Replacement lower_pool(Node& pool, Builder& build);
Replacement lower_col2im(Node& node, Builder& build);
Replacement write_pads(Node& node, Rewriter& build);
/// How far a pool's windows reach past its input: all beginnings, then all ends. Absent with `auto_pad`.
std::optional<Ints> padding_read_by(const Node& pool);
Replacement pad_before_pool(Node& pool, Builder& build);

// quantized.cpp
/// QLinearConv, and the operators of ONNX Runtime's QOperator format that are not standard.
std::vector<Op> quantized_operators();
Replacement lower_quantized(Node& node, Builder& build);
bool quantizes_whole_tensor_to_bytes(const Node& quantize);
Replacement quantize_by_division(Node& quantize, Builder& build);
Replacement lower_dequantize(Node& node, Builder& build);

// rank.cpp
Replacement limit_rank(Node& node, Builder& build, const LoweringOptions& options);

// reductions.cpp
Replacement lower_reduction(Node& node, Builder& build);
Replacement swap_sum_and_mean(Node& node, Builder& build);
Replacement select_first_index(Node& node, Builder& build);
Replacement lower_hardmax(Node& hardmax, Builder& build);
Replacement lower_cum_sum(Node& node, Builder& build);
Replacement cum_sum_by_doubling(Node& cum_sum, Builder& build);

// reshaping.cpp
Replacement lower_to_reshape(Node& node, Builder& build);
Replacement lower_block_move(Node& node, Builder& build);

// resize.cpp
Replacement lower_resize(Node& node, Builder& build);
Replacement resize_by_convolutions(Node& resize, Builder& build);

// roi_align.cpp
bool takes_maximum(const Node& roi_align);
Replacement roi_align_by_gathers(Node& node, Builder& build);
Replacement roi_align_by_products(Node& node, Builder& build);
Replacement move_empty_boxes_outside(Node& roi_align, Builder& build);

// slices.cpp
Replacement gather_by_slices(Node& gather, Builder& build);
Replacement slice_by_gathers(Node& slice, Builder& build);
Replacement slice_without_steps(Node& slice, Builder& build);
Replacement lower_split(Node& node, Builder& build);

// square.cpp
bool handles_square_tensor(const Node& node);
Replacement avoid_square_tensor(Node& node, Builder& build);

// top_k.cpp
/// A standard TopK, with the annotation that its consumers do not mind how it orders ties.
Node& top_k_in_any_tie_order(Builder& build, const tail::StableTopK& top_k);
Replacement compact_by_distinct_keys(Node& node, Builder& build);
Replacement break_ties_by_index(Node& node, Builder& build);
Replacement split_top_k_by_scatter(Node& node, Builder& build, const LoweringOptions& options);
Replacement split_top_k_by_comparison(Node& node, Builder& build, const LoweringOptions& options);

// widen.cpp
bool computes_in_int32(const Node& node);
Replacement widen_integers(Node& node, Builder& build);

}  // namespace onnxcut::lowering
