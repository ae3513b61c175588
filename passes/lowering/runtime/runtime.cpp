#include "lowering/runtime/runtime.h"

#include <algorithm>

#include "ir/builtin_operators.h"

namespace onnxcut::lowering::runtime {
namespace {

struct Form {
  std::string name, description;
  std::vector<std::string_view> types;
  std::vector<Op> emits;
  Values (*apply)(const Node& node, Builder& build);
  /// ONNX Runtime adds inputs and attributes without raising its opset, so any but these is refused.
  size_t most_inputs;
  std::vector<std::string_view> attributes;
};

/// Whether the attribute has the value that switches its feature off.
bool is_off(const Attribute& attribute) {
  const auto* number = std::get_if<int64_t>(&attribute.value);
  return number && *number == (attribute.name == "causal" ? 1 : 0);
}

Replacement lower(const Form& form, const Node& node, Rewriter& build) try {
  for (const Attribute& attribute : node.attributes()) {
    if (std::ranges::count(form.attributes, attribute.name) == 0 && !is_off(attribute))
      throw Refusal("its attribute ", quote(attribute.name), " is not supported");
  }
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (node.input(i) && i >= form.most_inputs) throw Refusal("its input ", i, " is not supported");
    if (node.input(i) && !is_plain(node.input(i)->dtype()) && !node.input(i)->constant())
      throw Refusal("the types of its inputs must be known");
  }
  Values results = form.apply(node, build);
  results.resize(node.outputs().size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i] && node.output(i) && !node.output(i)->uses().empty())
      throw Refusal("its output ", i, " is not supported");
  }
  return results;
} catch (const Refusal& refusal) {
  return build.decline(refusal.what());
}

// clang-format off
std::vector<Form> forms() {
  using enum Op;
  const std::vector norms{ReduceMean, Pow, Sqrt, LayerNormalization, RMSNormalization, DequantizeLinear, ReduceSum, Range,
                          Op::Shape, Expand};
  const std::vector attention{MatMul, Softmax, Transpose, Where, Less, Tanh, ReduceMax, Unsqueeze, Sqrt, Range, Op::Shape,
                              Or, Not, MatMulInteger};
  return {
      {"lower_runtime_gelu", "Gelu after the bias, or a Sigmoid for QuickGelu", {"BiasGelu", "FastGelu", "Gelu", "QuickGelu"},
       {Mul, Gelu, Erf, Tanh, Sigmoid}, gelu, 2, {"alpha"}},
      {"lower_fused_layer", "The Conv or the Gemm, and then its activation", {"FusedConv", "FusedGemm"},
       {Add, Conv, Gemm, Clip, Elu, HardSigmoid, LeakyRelu, Selu, Sigmoid, Softplus, Softsign, Tanh, ThresholdedRelu}, fused_layer, 4,
       {"activation", "activation_alpha", "activation_beta", "activation_gamma", "activation_params", "alpha", "auto_pad", "beta",
        "dilations", "group", "kernel_shape", "pads", "strides", "transA", "transB"}},
      {"lower_fused_mat_mul", "Transposes, a MatMul and a Mul", {"FusedMatMul"}, {MatMul, Transpose}, fused_mat_mul, 2,
       {"alpha", "transA", "transB", "transBatchA", "transBatchB"}},
      {"lower_simplified_norm", "RMSNormalization", {"SimplifiedLayerNormalization"}, norms, simplified_norm, 2,
       {"axis", "epsilon", "stash_type"}},
      {"lower_skip_norm", "A sum, and its normalization", {"SkipLayerNormalization", "SkipSimplifiedLayerNormalization"}, norms,
       skip_norm, 5, {"epsilon"}},
      {"lower_embedding_norm", "A Gather from each table, and the normalization of their sum",
       {"EmbedLayerNormalization", "QEmbedLayerNormalization"}, norms, embedding_norm, 18, {"epsilon", "mask_index_type"}},
      {"lower_mat_mul_n_bits", "DequantizeLinear and a MatMul; 4-bit weights take a byte each before opset 21", {"MatMulNBits"},
       {MatMul, DequantizeLinear, Transpose}, mat_mul_n_bits, 6, {"K", "N", "accuracy_level", "bits", "block_size"}},
      {"lower_gather_block_quantized", "Gathers rows of bytes, and scales them", {"GatherBlockQuantized"}, {Gather},
       gather_block_quantized, 4, {"bits", "block_size", "gather_axis", "quantize_axis"}},
      {"lower_integer_mat_mul", "MatMulInteger, and a product with the scales", {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"},
       {MatMulInteger, DynamicQuantizeLinear}, integer_mat_mul, 7, {}},
      {"lower_runtime_conversion", "The standard operator of the same name; 4 and 16 bits need opset 21",
       {"DequantizeLinear", "QuantizeLinear"}, {Cast, DequantizeLinear, QuantizeLinear}, conversion, 3, {"axis"}},
      {"lower_runtime_rotary_embedding", "Products with the cosines and sines, at rank 4", {"RotaryEmbedding"},
       {Mul, Unsqueeze, Range, Op::Shape}, rotary_embedding, 4, {"interleaved", "num_heads", "rotary_embedding_dim", "scale"}},
      {"lower_projecting_attention", "A MatMul for queries, keys and values, and two more around a Softmax", {"Attention", "QAttention"},
       attention, projecting_attention, 9, {"mask_filter_value", "num_heads", "qkv_hidden_sizes", "scale", "unidirectional"}},
      {"lower_multi_head_attention", "Two MatMuls around a Softmax", {"MultiHeadAttention"}, attention, multi_head_attention, 8,
       {"mask_filter_value", "num_heads", "scale", "unidirectional"}},
      {"lower_group_query_attention", "A Gather that fills each cache, and two MatMuls around a Softmax", {"GroupQueryAttention"},
       attention, group_query_attention, 9,
       {"do_rotary", "kv_num_heads", "local_window_size", "num_heads", "qk_norm_epsilon", "rotary_interleaved", "scale", "softcap"}},
  };
}
// clang-format on

}  // namespace

std::vector<Lowering> lowerings() {
  std::vector<Lowering> rows;
  for (const Form& form : forms()) {
    std::vector<Op> from;
    for (const std::string_view type : form.types)
      from.push_back(find_operator(type == "SimplifiedLayerNormalization" ? "" : "com.microsoft", type));
    rows.push_back({.name = form.name,
                    .description = form.description,
                    .from = from,
                    .removes = {Constraint::Operator},
                    .emits = form.emits,
                    .accuracy = Accuracy::ChangesRounding,
                    .apply = [form](Node& node, Rewriter& build,
                                    const LoweringOptions& /*options*/) { return lower(form, node, build); },
                    .takes_symbolic_sizes = true});
  }
  return rows;
}

Values written_out(Builder& build, Op op, const Values& inputs, Attributes attributes, size_t outputs) {
  const Node& node = build.node(op, inputs, std::move(attributes), outputs);
  return expansion_of(node, build);
}

Value* standard(Builder& build, Op op, const Values& inputs, Attributes attributes) {
  if (build.opset() >= first_opset(op)) return build.op(op, inputs, std::move(attributes));
  return written_out(build, op, inputs, std::move(attributes)).front();
}

Value* operand(const Node& node, size_t index) {
  if (!node.input(index)) throw Refusal("it lacks input ", index);
  return node.input(index);
}

Value* plus(Builder& build, Value* x, Value* term) { return term ? build.op(Op::Add, {x, term}) : x; }

}  // namespace onnxcut::lowering::runtime
