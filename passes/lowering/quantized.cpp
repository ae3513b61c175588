// Quantized operators in terms of float ones.
#include <algorithm>

#include "analysis/operators.h"
#include "lowering/quantization.h"
#include "lowering/rewrites.h"
#include "onnxcut/ir/registry.h"
#include "onnxcut/ops/views.h"
#include "tail/tensors.h"

namespace onnxcut::lowering {
namespace {

Attributes attributes_without(const Node& node, std::initializer_list<std::string_view> names) {
  Attributes attributes = node.attributes();
  std::erase_if(attributes, [&](const Attribute& each) { return std::ranges::count(names, each.name) > 0; });
  return attributes;
}

/// (x - zero point) * scale in float32, from DequantizeLinear's operands. `axis` is that of several scales.
Value* dequantize_by_arithmetic(Builder& build, const Values& operands, int64_t axis) {
  Value* steps = build.cast(operands[0], DType::Float32);
  const auto along_axis = [&](Value* list) {
    list = build.cast(list, DType::Float32);
    if (element_count(*list->sizes()) == 1) return build.reshape(list, {});
    return reshape_for_broadcast(build, list, normalize_axis(axis, steps->rank()).value(), *steps->rank());
  };
  Value* centered = operands[2] ? build.op(Op::Sub, {steps, along_axis(operands[2])}) : steps;
  return build.op(Op::Mul, {centered, along_axis(operands[1])});
}

/// The operand at `index`, which its scale and its zero point follow. `axis` is that of several scales.
Value* dequantized(Builder& build, const Node& node, size_t index, int64_t axis = 0) {
  const Values inputs = {node.input(index), per_tensor(build, node.input(index + 1)),
                         per_tensor(build, node.input(index + 2))};
  if (inputs[1]->rank() == 0) return build.op(Op::DequantizeLinear, inputs);
  if (build.opset() >= 13) return build.op(Op::DequantizeLinear, inputs, {{"axis", axis}});
  // Before opset 13, DequantizeLinear takes one scale.
  return dequantize_by_arithmetic(build, inputs, axis);
}

/// With the scale at `index`, and the zero point after it.
Value* quantized(Builder& build, const Node& node, Value* x, size_t index) {
  Value* zero =
      node.input(index + 1) ? per_tensor(build, node.input(index + 1)) : build.scalar(node.output()->dtype(), 0);
  return build.op(Op::QuantizeLinear, {x, per_tensor(build, node.input(index)), zero});
}

Value* pooled(Builder& build, const Node& node, Value* x) {
  Ints to_first = iota(x->rank().value()), to_last = to_first;
  if (node.get_int("channels_last") != 0) {
    std::rotate(to_first.begin() + 1, to_first.end() - 1, to_first.end());
    std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  }
  return build.transpose(
      build.op(underlying_op(node), {build.transpose(x, to_first)}, attributes_without(node, {"channels_last"})),
      to_last);
}

// Its attribute `opset` says whether it takes one axis, or all from that one on.
Value* softmax(Builder& build, const Node& node, Value* x) {
  const Ints sizes = x->sizes().value();
  const int64_t axis = normalize_axis(node.get_int("axis"), x->rank()).value_or(0);
  if (axis + 1 == x->rank() || (node.get_int("opset") < 13) == (build.opset() < 13))
    return build.op(Op::Softmax, {x}, {{"axis", axis}});
  if (node.get_int("opset") < 13) {
    Value* rows = build.reshape(x, {element_count({sizes.begin(), sizes.begin() + axis}), -1});
    return build.reshape(build.op(Op::Softmax, {rows}, {{"axis", 1}}), sizes);
  }
  Ints swapped = iota(std::ssize(sizes));
  std::swap(swapped[axis], swapped.back());
  return build.transpose(build.op(Op::Softmax, {build.transpose(x, swapped)}, {{"axis", -1}}), swapped);
}

// A Gemm or a Conv. Its bias is an integer at the scale of the product.
Value* layer(Builder& build, const Node& node, size_t bias, int64_t axis_of_channels, const Attributes& attributes) {
  Values inputs = {dequantized(build, node, 0), dequantized(build, node, 3, axis_of_channels)};
  if (node.input(bias)) {
    inputs.push_back(build.op(
        Op::Mul, {build.cast(node.input(bias), DType::Float32), build.op(Op::Mul, {node.input(1), node.input(4)})}));
  }
  return build.op(underlying_op(node), inputs, attributes);
}

// Its alpha scales the bias too. Without a scale for the result, that is float.
Value* gemm(Builder& build, const Node& node) {
  Attributes attributes = node.attributes();
  attributes.push_back({"beta", node.get_float("alpha")});
  Value* product = layer(build, node, 6, node.get_int("transB") != 0 ? 0 : 1, attributes);
  return node.input(7) ? quantized(build, node, product, 7) : product;
}

size_t index_of_last_scale(const Node& node) {
  using enum Op;
  switch (underlying_op(node)) {
    case Gemm: return 4;
    case Add:
    case Conv:
    case Mul: return 6;
    case Where: return 7;
    case Concat: return node.inputs().size() - 2;
    default: return 3;
  }
}

}  // namespace

std::vector<Op> quantized_operators() {
  std::vector<Op> ops = {Op::QLinearConv};
  for (const char* type : {"QGemm", "QLinearAdd", "QLinearAveragePool", "QLinearConcat", "QLinearGlobalAveragePool",
                           "QLinearLeakyRelu", "QLinearMul", "QLinearSigmoid", "QLinearSoftmax", "QLinearWhere"}) {
    ops.push_back(find_operator("com.microsoft", type));
  }
  return ops;
}

Replacement lower_quantized(Node& node, Builder& build) {
  using enum Op;
  const Op op = underlying_op(node);
  if (build.opset() < 11 || !node.input(index_of_last_scale(node)) || !node.output()->sizes()) return no_match;
  const auto operand = [&](size_t index) { return dequantized(build, node, index); };
  switch (op) {
    case Gemm: return gemm(build, node);
    case Conv: return quantized(build, node, layer(build, node, 8, 0, node.attributes()), 6);
    case Add:
    case Mul: return quantized(build, node, build.op(op, {operand(0), operand(3)}), 6);
    case Where: return quantized(build, node, build.where(node.input(0), operand(1), operand(4)), 7);
    case Softmax: return quantized(build, node, softmax(build, node, operand(0)), 3);
    case AveragePool:
    case GlobalAveragePool: return quantized(build, node, pooled(build, node, operand(0)), 3);
    case Concat: {
      Values parts;
      for (size_t i = 2; i < node.inputs().size(); i += 3) parts.push_back(operand(i));
      return quantized(build, node, build.concat(parts, node.get_int("axis")), 0);
    }
    default: return quantized(build, node, build.op(op, {operand(0)}, node.attributes()), 3);
  }
}

bool quantizes_whole_tensor_to_bytes(const Node& quantize) {
  const DType dtype = quantize.output()->dtype();
  return (dtype == DType::Int8 || dtype == DType::UInt8) && quantize.input(0)->dtype() == DType::Float32 &&
         scalar_value(quantize.input(1)) && !quantize.input(0)->constant();
}

Replacement quantize_by_division(Node& quantize, Builder& build) {
  const DType dtype = quantize.output()->dtype();
  Value* steps = build.op(Op::Round, {build.op(Op::Div, {quantize.input(0), per_tensor(build, quantize.input(1))})});
  if (quantize.input(2))
    steps = build.op(Op::Add, {steps, build.cast(per_tensor(build, quantize.input(2)), DType::Float32)});
  const double least = dtype == DType::Int8 ? -128 : 0;
  return build.cast(build.clip(steps, least, least + 255), dtype);
}

Replacement lower_dequantize(Node& node, Builder& build) {
  Value* x = node.input(0);
  const DType dtype = node.output()->dtype();
  if ((x->dtype() != DType::Int8 && x->dtype() != DType::UInt8) || node.get_int("block_size") != 0 ||
      dtype != DType::Float32)
    return no_match;
  return dequantize_by_arithmetic(build, {x, node.input(1), node.input(2)}, node.get_int("axis"));
}

}  // namespace onnxcut::lowering
