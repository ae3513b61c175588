// The rows of operators outside the default domain. None is marked deterministic, so none is merged or moved.
#include "ir/builtin_operators.h"

namespace onnxcut {
namespace {

/// ONNX Runtime gives its operators further inputs and outputs without raising their opset, so the arity is loose.
OperatorRow microsoft(const char* type, Op underlying, size_t second_operand = 1,
                      std::vector<AttributeDefault> defaults = {}) {
  Operator description{
      .domain = "com.microsoft", .type = type, .arity = {1, 0, Arity::many}, .defaults = std::move(defaults)};
  return {.description = std::move(description), .underlying = underlying, .second_operand = second_operand};
}

}  // namespace

std::vector<OperatorRow> extension_operators() {
  using enum Op;
  return {
      // What ONNX Runtime's quantizer writes.
      microsoft("DequantizeLinear", DequantizeLinear),
      microsoft("DynamicQuantizeLSTM", LSTM),
      microsoft("DynamicQuantizeMatMul", MatMul),
      microsoft("MatMulIntegerToFloat", MatMul),
      microsoft("MatMulNBits", MatMul),
      microsoft("QAttention", MatMul),
      microsoft("QGemm", Gemm, 3),
      microsoft("QLinearAdd", Add, 3),
      microsoft("QLinearAveragePool", AveragePool),
      microsoft("QLinearConcat", Concat),
      microsoft("QLinearConv", Conv, 3),
      microsoft("QLinearGlobalAveragePool", GlobalAveragePool, 1, {{"channels_last", 0}}),
      microsoft("QLinearLeakyRelu", LeakyRelu),
      microsoft("QLinearMul", Mul, 3),
      microsoft("QLinearReduceMean", ReduceMean),
      microsoft("QLinearSigmoid", Sigmoid),
      microsoft("QLinearSoftmax", Softmax),
      microsoft("QLinearWhere", Where),
      microsoft("QuantizeLinear", QuantizeLinear),

      // What its optimizer fuses.
      microsoft("Attention", MatMul),  // it projects its input, unlike the standard operator
      microsoft("BiasGelu", Gelu),
      microsoft("FastGelu", Gelu),
      microsoft("FusedConv", Conv),
      microsoft("FusedGemm", Gemm),
      microsoft("FusedMatMul", MatMul),
      microsoft("NhwcConv", Conv),
      microsoft("QuickGelu", Gelu),
      microsoft("SkipLayerNormalization", LayerNormalization),

      // Its forerunners of standard operators.
      microsoft("GatherND", GatherND),
      microsoft("Gelu", Gelu),
      microsoft("GridSample", GridSample),
      microsoft("Pad", Pad),
      microsoft("Range", Range),
      microsoft("RotaryEmbedding", RotaryEmbedding),
      microsoft("Trilu", Trilu),
      microsoft("Unique", Unique),

      {{.domain = "ai.onnx.ml", .type = "Normalizer", .opset = 5}},
      {{.domain = "ai.onnx.ml", .type = "Scaler", .opset = 5}},
  };
}

}  // namespace onnxcut
