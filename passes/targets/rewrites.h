#pragma once

#include "targets/limits.h"

/// Rewrites of one operator into others, for nodes whose inputs have static shapes.
namespace onnxcut::targets {

// roi_align.cpp

/// Into Gathers, or MatMuls where the sampling is adaptive. It takes the maximum as ONNX Runtime does.
Replacement lower_roi_align(Node& node, Builder& build);

// top_k.cpp

/// For a runtime whose TopK orders equal values as it likes: the lower index comes first.
Replacement break_ties_by_index(Node& top_k, Rewriter& build, const Context& context);
bool gives_indices(const Node& top_k, const Context& context);
/// The same, and cheaper, for a TopK that only moves the rows with a flag to the front.
Replacement order_flags(Node& top_k, Rewriter& build, const Context& context);
bool sorts_flags(const Node& top_k, const Context& context);
/// Several TopKs, none with a larger K than `most`.
Replacement split_top_k(const Node& top_k, Builder& build, int64_t most, const Context& context);

// indexing.cpp: each becomes Gather, with Slice, Concat and arithmetic.

Replacement lower_gather_elements(Node& node, Builder& build);
Replacement lower_gather_nd(Node& node, Builder& build);
Replacement lower_scatter_elements(Node& node, Builder& build);
Replacement lower_scatter_nd(Node& node, Builder& build);
Replacement lower_where(Node& node, Builder& build);
Replacement lower_expand(Node& node, Builder& build);
Replacement lower_pad(Node& node, Builder& build);
Replacement lower_split(Node& node, Builder& build);
Replacement lower_transpose(Node& node, Builder& build);

// constants.cpp: constants that are picked at run time, so that no converter sees them as such.

bool stands_beside_constant_output(const Node& node, const Context& context);
Replacement compute_constant_outputs(Node& node, Builder& build);
bool reads_non_finite_constant(const Node& node, const Context& context);
Replacement compute_non_finite_constant(Node& node, Builder& build);

// square.cpp: post-processing without tensors of shape [n, k, k].

bool handles_square_tensor(const Node& node, const Context& context);
Replacement avoid_square_tensor(Node& node, Builder& build);

// arithmetic.cpp

/// Whether it holds only 0 and 1, and so few that their sums are exact in float32.
bool holds_only_flags(const Value* x);

Replacement lower_logic(Node& node, Builder& build);
Replacement lower_comparison(Node& node, Builder& build);
Replacement lower_mod(Node& node, Builder& build);
Replacement lower_unary(Node& node, Builder& build);
Replacement lower_reduction(Node& node, Builder& build);
Replacement lower_cum_sum(Node& node, Builder& build);
Replacement lower_generator(Node& node, Builder& build);
Replacement lower_to_reshape(Node& node, Builder& build);

}  // namespace onnxcut::targets
