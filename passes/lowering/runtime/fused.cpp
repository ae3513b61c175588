// What ONNX Runtime's optimizers fuse: activations, layers with them, and normalizations.
#include <algorithm>

#include "analysis/operators.h"
#include "lowering/runtime/runtime.h"

namespace onnxcut::lowering::runtime {
namespace {

using decompose::Extent;

/// A Conv lists the parameters, and a Gemm names each.
Value* activated(Builder& build, const Node& node, Value* x) {
  using enum Op;
  const Op op = parse_op(node.get_string("activation"));
  const auto* listed = node.find<std::vector<float>>("activation_params");
  const std::vector<float> numbers = listed ? *listed : std::vector<float>();
  if (op == Clip && numbers.size() == 2) return build.clip(x, numbers[0], numbers[1]);
  const std::vector known{Elu, HardSigmoid, LeakyRelu, Relu, Selu, Sigmoid, Softplus, Softsign, Tanh, ThresholdedRelu};
  if (!node.attribute("activation")) return x;
  if (std::ranges::count(known, op) == 0) throw Refusal("its activation is not supported");
  Attributes attributes;
  size_t next = 0;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const auto* named = node.find<float>("activation_" + name)) attributes.push_back({name, *named});
    if (next < numbers.size()) attributes.push_back({name, numbers[next++]});
  }
  return build.op(op, {x}, attributes);
}

}  // namespace

Values gelu(const Node& node, Builder& build) {
  Value* x = plus(build, node.input(0), node.input(1));
  if (node.op_type() == "QuickGelu")
    return {build.op(Op::Mul, {x, build.op(Op::Sigmoid, {build.with(Op::Mul, x, node.get_float("alpha"))})})};
  return {
      standard(build, Op::Gelu, {x}, {{"approximate", std::string(node.op_type() == "FastGelu" ? "tanh" : "none")}})};
}

// A Conv's fourth input is added before the activation.
Values fused_layer(const Node& node, Builder& build) {
  Attributes attributes = node.attributes();
  std::erase_if(attributes, [](const Attribute& each) { return each.name.starts_with("activation"); });
  Values inputs{node.input(0), operand(node, 1)};
  if (node.input(2)) inputs.push_back(node.input(2));
  return {activated(build, node, plus(build, build.op(underlying_op(node), inputs, attributes), node.input(3)))};
}

// transBatch moves the first axis behind the batch, and trans then swaps the last two.
Values fused_mat_mul(const Node& node, Builder& build) {
  Values factors;
  for (const std::string side : {"A", "B"}) {
    Value* x = operand(node, factors.size());
    const bool rotates = node.get_int("transBatch" + side) != 0, swaps = node.get_int("trans" + side) != 0;
    if ((rotates || swaps) && need(x->rank(), "the ranks of its inputs") > 1) {
      Ints order = iota(*x->rank());
      if (rotates) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      if (swaps) std::swap(order.back(), order[order.size() - 2]);
      x = build.transpose(x, order);
    }
    factors.push_back(x);
  }
  Value* product = build.op(Op::MatMul, factors);
  const float alpha = node.get_float("alpha");
  return {alpha == 1 ? product : build.with(Op::Mul, product, alpha)};
}

Values simplified_norm(const Node& node, Builder& build) {
  return {standard(build, Op::RMSNormalization, {node.input(0), operand(node, 1)},
                   {{"axis", node.get_int("axis")}, {"epsilon", node.get_float("epsilon")}})};
}

// The simplified one has no shift, so its bias comes one input earlier.
Values skip_norm(const Node& node, Builder& build) {
  const Op op = underlying_op(node);
  Value* sum =
      plus(build, plus(build, node.input(0), operand(node, 1)), node.input(op == Op::RMSNormalization ? 3 : 4));
  Values inputs{sum, operand(node, 2)};
  if (op == Op::LayerNormalization && node.input(3)) inputs.push_back(node.input(3));
  return {standard(build, op, inputs, {{"epsilon", node.get_float("epsilon")}}), nullptr, nullptr, sum};
}

// The quantized one has a scale and a zero point for each of its inputs 2 to 6, and no positions.
Values embedding_norm(const Node& node, Builder& build) {
  using enum Op;
  constexpr size_t words = 2, places = 3, segments = 4, gamma = 5, beta = 6, mask = 7, to_scale = 6, to_zero_point = 11;
  const bool is_quantized = node.op_type() == "QEmbedLayerNormalization";
  const auto read = [&](size_t table, Value* rows) {
    Value* x = rows ? build.gather(operand(node, table), rows) : operand(node, table);
    if (!is_quantized) return x;
    return build.op(DequantizeLinear, {x, build.reshape(operand(node, table + to_scale), {}),
                                       build.reshape(operand(node, table + to_zero_point), {})});
  };
  Value* ids = node.input(0);
  Value* positions = !is_quantized && node.input(mask + 1) ? node.input(mask + 1) : Extent(ids, 1).positions(build);
  Value* sum = build.op(Add, {read(words, ids), read(places, positions)});
  if (node.input(1)) sum = build.op(Add, {sum, read(segments, node.input(1))});
  Value* counted = node.input(mask) ? build.with(Equal, node.input(mask), 1) : build.with(Mul, ids, 0);
  return {standard(build, LayerNormalization, {sum, read(gamma, nullptr), read(beta, nullptr)},
                   {{"epsilon", node.get_float("epsilon")}}),
          build.reduce(ReduceSum, build.cast(counted, DType::Int32), {1}, false), sum};
}

}  // namespace onnxcut::lowering::runtime
