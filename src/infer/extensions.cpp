// Operators outside the default domain, for which libonnx derives nothing.
#include <algorithm>

#include "infer/inference.h"

namespace onnxcut {
namespace {

/// Its inputs are the result's scale and zero point, then each part with its own two.
void quantized_concat(Inference& in) {
  in.set_dtype(in.input(2).dtype());
  Shape shape = in.shape(2);
  const int64_t joined = known(normalize_axis(in.node.get_int("axis"), std::ssize(shape)));
  for (size_t part = 5; part < in.node.inputs().size(); part += 3) {
    const Shape& next = in.shape(part);
    if (next.size() != shape.size()) throw Inference::Unknown();
    shape[joined] = shape[joined] + next[joined];
  }
  in.result().shape = shape;
}

void quantized_global_pool(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  Shape shape = in.shape(0);
  const size_t channels = in.node.get_int("channels_last") != 0 ? shape.size() - 1 : 1;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    if (axis != channels) shape[axis] = 1;
  }
  in.result().shape = shape;
}

/// Each quantized operand is followed by its scale and its zero point.
void quantized_binary(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  in.result().shape = in.broadcast_shapes(in.shape(0), in.shape(3));
}

void quantized_where(Inference& in) {
  in.set_dtype(in.input(1).dtype());
  in.result().shape = in.broadcast_shapes(in.shape(0), in.broadcast_shapes(in.shape(1), in.shape(4)));
}

/// The shape that the standard operator behind the node gives for these operands.
Shape underlying_shape(const Inference& in, const std::vector<Shape>& operands) {
  Model scratch;
  Values inputs;
  for (const Shape& shape : operands) {
    inputs.push_back(scratch.graph().add_input({}, {}));
    inputs.back()->facts.type = {DType::Float32, shape};
  }
  Node& standard = scratch.graph().add_node(row_of(in.node.op()).underlying, inputs, in.node.attributes());
  if (const auto conflict = infer_node(in.model, standard)) throw Inference::Conflict(conflict->reason);
  return known(standard.output()->facts.type.shape);
}

const Shape& weights_of(const Inference& in) { return in.shape(row_of(in.node.op()).second_operand); }

/// A convolution or a pool, whose channels may come last.
void windowed(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  std::vector<Shape> operands = {in.shape(0)};
  if (row_of(in.node.op()).underlying == Op::Conv) operands.push_back(weights_of(in));
  const bool channels_last = in.node.get_int("channels_last") != 0;
  Shape& image = operands[0];
  in.require(image.size() > 2, "its input has the shape ", image);
  if (channels_last) std::rotate(image.begin() + 1, image.end() - 1, image.end());
  Shape& result = in.result().shape.emplace(underlying_shape(in, operands));
  if (channels_last) std::rotate(result.begin() + 1, result.begin() + 2, result.end());
}

/// A Gemm, a MatMul or a GridSample, whose result has the type of the input `like`; without that it is float32.
template <size_t like>
void binary(Inference& in) {
  in.set_dtype(in.node.input(like) ? in.input(like).dtype() : DType::Float32);
  in.result().shape = underlying_shape(in, {in.shape(0), weights_of(in)});
}

void fused_matrix_product(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  std::vector<Shape> operands = {in.shape(0), in.shape(1)};
  for (const size_t i : {0, 1}) {
    Shape& shape = operands[i];
    if (in.node.get_int(i == 0 ? "transBatchA" : "transBatchB") != 0 && shape.size() > 2)
      std::rotate(shape.begin(), shape.begin() + 1, shape.end() - 1);
    if (in.node.get_int(i == 0 ? "transA" : "transB") != 0 && shape.size() > 1)
      std::swap(shape.back(), shape.end()[-2]);
  }
  in.result().shape = underlying_shape(in, operands);
}

/// Its weights are packed, so an attribute says how many columns they have.
void packed_matrix_product(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  Shape shape = in.shape(0);
  if (shape.empty() || in.node.get_int("N") <= 0) throw Inference::Unknown();
  shape.back() = in.node.get_int("N");
  in.result().shape = shape;
}

/// The result has the type of the input `like`: the zero point, or the scale.
template <size_t like>
void conversion(Inference& in) {
  in.set_dtype(in.node.input(like) ? in.input(like).dtype() : DType::UInt8);
  in.result().shape = in.shape(0);
}

}  // namespace

void attach_extension_inference() {
  const auto microsoft = [](std::string_view type) { return find_operator("com.microsoft", type); };
  attach_inference({microsoft("QLinearConcat")}, quantized_concat);
  attach_inference({microsoft("QLinearGlobalAveragePool")}, quantized_global_pool);
  attach_inference({microsoft("QLinearAdd"), microsoft("QLinearMul")}, quantized_binary);
  attach_inference({microsoft("QLinearLeakyRelu"), microsoft("QLinearSigmoid"), microsoft("QLinearSoftmax")},
                   infer_like_first_input);
  attach_inference({microsoft("BiasGelu"), microsoft("FastGelu"), microsoft("Gelu"), microsoft("QuickGelu")},
                   infer_like_first_input);
  attach_inference({microsoft("QLinearWhere")}, quantized_where);
  attach_inference({microsoft("FusedConv"), microsoft("QLinearAveragePool"), microsoft("QLinearConv")}, windowed);
  attach_inference({microsoft("FusedGemm"), microsoft("GridSample")}, binary<0>);
  attach_inference({microsoft("DynamicQuantizeMatMul"), microsoft("MatMulIntegerToFloat")}, binary<2>);
  attach_inference({microsoft("QGemm")}, binary<8>);
  attach_inference({microsoft("FusedMatMul")}, fused_matrix_product);
  attach_inference({microsoft("MatMulNBits")}, packed_matrix_product);
  attach_inference({microsoft("QuantizeLinear")}, conversion<2>);
  attach_inference({microsoft("DequantizeLinear")}, conversion<1>);
}

}  // namespace onnxcut
