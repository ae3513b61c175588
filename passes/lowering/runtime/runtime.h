#pragma once

#include "lowering/lowering.h"
#include "opset/decompose/extent.h"
#include "opset/expand.h"

/// ONNX Runtime's own operators in standard ones, as its CPU kernels compute them, and for symbolic sizes too. Each
/// function returns a value for the node's first outputs, and throws Refusal.
namespace onnxcut::lowering::runtime {

/// The rows for the table of lowerings.
std::vector<Lowering> lowerings();

/// The results of a standard operator in simpler ones. The model's opset need not have the operator.
Values written_out(Builder& build, Op op, const Values& inputs, Attributes attributes = {}, size_t outputs = 1);
/// The operator itself, or `written_out` where the model's opset lacks it.
Value* standard(Builder& build, Op op, const Values& inputs, Attributes attributes = {});

/// An input that the operator cannot do without.
Value* operand(const Node& node, size_t index);
/// x + term, or just `x` if `term` is null.
Value* plus(Builder& build, Value* x, Value* term);

// fused.cpp
Values gelu(const Node& node, Builder& build);
Values fused_layer(const Node& node, Builder& build);
Values fused_mat_mul(const Node& node, Builder& build);
Values simplified_norm(const Node& node, Builder& build);
Values skip_norm(const Node& node, Builder& build);
Values embedding_norm(const Node& node, Builder& build);

// weights.cpp
Values mat_mul_n_bits(const Node& node, Builder& build);
Values gather_block_quantized(const Node& node, Builder& build);
Values integer_mat_mul(const Node& node, Builder& build);
Values conversion(const Node& node, Builder& build);
/// (a - a's zero point) x (b - b's) x both scales. Each list is the integers, their scale and their zero point.
Value* scaled_product(Builder& build, const Values& a, const Values& b);

// attention.cpp
Values rotary_embedding(const Node& node, Builder& build);
Values projecting_attention(const Node& node, Builder& build);
Values multi_head_attention(const Node& node, Builder& build);
Values group_query_attention(const Node& node, Builder& build);

}  // namespace onnxcut::lowering::runtime
