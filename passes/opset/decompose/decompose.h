#pragma once

#include "onnxcut/rewrite/builder.h"

/// Decompositions: an operator in simpler ones, for symbolic sizes too. Opset conversion uses them for operators that
/// an older opset lacks, and passes/lowering lists each as a lowering.
namespace onnxcut::decompose {

struct Decomposition {
  std::string name;
  std::string description;
  std::vector<Op> from;
  /// As for `Lowering::emits`.
  std::vector<Op> emits;
  /// Returns a value for each output that the node has. Throws Refusal.
  Values (*apply)(const Node& node, Builder& build);
  bool is_exact = false;
};

const std::vector<Decomposition>& decompositions();
/// Null where the operator has none.
const Decomposition* decomposition_of(Op op);

// The functions behind that table.
Values einsum(const Node& node, Builder& build);
Values grid_sample(const Node& node, Builder& build);
Values deform_conv(const Node& node, Builder& build);
Values attention(const Node& node, Builder& build);
Values rotary_embedding(const Node& node, Builder& build);
Values trilu(const Node& node, Builder& build);
Values layer_norm(const Node& node, Builder& build);
Values group_norm(const Node& node, Builder& build);
Values activation(const Node& node, Builder& build);
Values log_sum_exp(const Node& node, Builder& build);
Values bernoulli(const Node& node, Builder& build);
Values sequence_map(const Node& node, Builder& build);

// Formulas that have no row in that table, but which opset conversion and the lowerings share. Both throw Refusal.

/// Also for the batched Gemm of opset 29.
Value* gemm_by_mat_mul(const Node& gemm, Builder& build);
/// A MeanVarianceNormalization as opset 29 defines it. The older definition takes the variance as E[x²] - E[x]², which
/// cancels.
Value* mean_variance_norm(const Node& node, Builder& build);

}  // namespace onnxcut::decompose
