// Operators outside the default domain, for which libonnx derives nothing.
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

void quantized_unary(Inference& in) { in.result() = in.input(0).facts.type; }

/// The result has the type of the input `like`: the zero point, or the scale.
template <size_t like>
void conversion(Inference& in) {
  in.set_dtype(in.node.input(like) ? in.input(like).dtype() : DType::UInt8);
  in.result().shape = in.shape(0);
}

void elementwise_to_float(Inference& in) {
  in.set_dtype(DType::Float32);
  in.result().shape = in.shape(0);
}

}  // namespace

void attach_extension_inference() {
  const auto microsoft = [](std::string_view type) { return find_operator("com.microsoft", type); };
  attach_inference({microsoft("QLinearConcat")}, quantized_concat);
  attach_inference({microsoft("QLinearGlobalAveragePool")}, quantized_global_pool);
  attach_inference({microsoft("QLinearAdd"), microsoft("QLinearMul")}, quantized_binary);
  attach_inference({microsoft("QLinearLeakyRelu"), microsoft("QLinearSigmoid"), microsoft("QLinearSoftmax")},
                   quantized_unary);
  attach_inference({microsoft("QuantizeLinear")}, conversion<2>);
  attach_inference({microsoft("DequantizeLinear")}, conversion<1>);
  attach_inference({find_operator("ai.onnx.ml", "Normalizer"), find_operator("ai.onnx.ml", "Scaler")},
                   elementwise_to_float);
}

}  // namespace onnxcut
