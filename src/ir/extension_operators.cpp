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
  const AttributeDefault epsilon{"epsilon", 1e-12F}, mask_filter_value{"mask_filter_value", -10000.0F};
  std::vector<OperatorRow> rows{
      // What ONNX Runtime's quantizer writes.
      microsoft("DequantizeLinear", DequantizeLinear),
      microsoft("DynamicQuantizeLSTM", LSTM),
      microsoft("DynamicQuantizeMatMul", MatMul),
      microsoft("MatMulIntegerToFloat", MatMul),
      microsoft("MatMulNBits", MatMul, 1, {{"bits", 4}}),
      microsoft("QAttention", MatMul, 1, {mask_filter_value}),
      microsoft("QGemm", Gemm, 3, {{"alpha", 1.0F}}),
      microsoft("QLinearAdd", Add, 3),
      microsoft("QLinearAveragePool", AveragePool),
      microsoft("QLinearConcat", Concat),
      microsoft("QLinearConv", Conv, 3),
      microsoft("QLinearGlobalAveragePool", GlobalAveragePool, 1, {{"channels_last", 0}}),
      microsoft("QLinearLeakyRelu", LeakyRelu),
      microsoft("QLinearMul", Mul, 3),
      microsoft("QLinearReduceMean", ReduceMean),
      microsoft("QLinearSigmoid", Sigmoid),
      microsoft("QLinearSoftmax", Softmax, 1, {{"axis", -1}}),
      microsoft("QLinearWhere", Where),
      microsoft("QuantizeLinear", QuantizeLinear),

      // What its optimizer fuses.
      microsoft("Attention", MatMul, 1, {mask_filter_value}),  // it projects its input, unlike the standard operator
      microsoft("BiasGelu", Gelu),
      microsoft("FastGelu", Gelu),
      microsoft("FusedConv", Conv),
      microsoft("FusedGemm", Gemm),
      microsoft("FusedMatMul", MatMul, 1, {{"alpha", 1.0F}}),
      microsoft("NhwcConv", Conv),
      microsoft("QuickGelu", Gelu, 1, {{"alpha", 1.702F}}),
      microsoft("SkipLayerNormalization", LayerNormalization, 1, {epsilon}),

      // Its forerunners of standard operators.
      microsoft("GatherND", GatherND),
      microsoft("Gelu", Gelu),
      microsoft("GridSample", GridSample),
      microsoft("Pad", Pad),
      microsoft("Range", Range),
      microsoft("RotaryEmbedding", RotaryEmbedding),
      microsoft("Trilu", Trilu),
      microsoft("Unique", Unique),

      // Its operators for transformers. One lies in the default domain, whatever that one's opset.
      microsoft("EmbedLayerNormalization", Other, 1, {epsilon}),
      microsoft("GatherBlockQuantized", Gather, 1, {{"bits", 4}, {"block_size", 128}, {"quantize_axis", 1}}),
      microsoft("GroupQueryAttention", Attention, 1, {{"local_window_size", -1}}),
      microsoft("MultiHeadAttention", Attention, 1, {mask_filter_value}),
      microsoft("QEmbedLayerNormalization", Other, 1, {epsilon}),
      microsoft("SkipSimplifiedLayerNormalization", RMSNormalization, 1, {epsilon}),
      {.description = {.type = "SimplifiedLayerNormalization",
                       .opset = INT32_MAX,
                       .arity = {2, 1, 2},
                       .defaults = {{"axis", -1}, {"epsilon", 1e-5F}}},
       .underlying = RMSNormalization},
  };
  for (const char* type : {"ArrayFeatureExtractor", "Binarizer", "CastMap", "CategoryMapper", "DictVectorizer",
                           "FeatureVectorizer", "Imputer", "LabelEncoder", "LinearClassifier", "LinearRegressor",
                           "Normalizer", "OneHotEncoder", "SVMClassifier", "SVMRegressor", "Scaler", "TreeEnsemble",
                           "TreeEnsembleClassifier", "TreeEnsembleRegressor", "ZipMap"}) {
    rows.push_back({{.domain = "ai.onnx.ml", .type = type, .opset = 5, .arity = {1, 0, Arity::many}}});
  }
  return rows;
}

}  // namespace onnxcut
