#include "edit/float16/fused.h"

#include <algorithm>
#include <map>

#include "edit/float16/types.h"

namespace onnxcut {
namespace {

/// The float32 inputs and outputs that keep their type where all others become float16.
struct Fixed {
  std::vector<size_t> inputs, outputs;
};

const Fixed* fixed_places_of(const OperatorId& id) {
  static const Fixed simplified_layer_normalization{.outputs = {1}};
  static const std::map<std::string_view, Fixed> microsoft{
      {"Attention", {}},
      {"BiasGelu", {}},
      {"EmbedLayerNormalization", {}},
      {"FastGelu", {}},
      {"FusedConv", {}},
      {"FusedGemm", {}},
      {"FusedMatMul", {}},
      {"GatherBlockQuantized", {}},
      {"Gelu", {}},
      {"GroupQueryAttention", {.inputs = {12, 13}}},  // the scales of a quantized cache
      {"MatMulNBits", {}},
      {"MultiHeadAttention", {}},
      {"QuickGelu", {}},
      {"RotaryEmbedding", {}},
      {"SkipLayerNormalization", {.outputs = {1, 2}}},  // the mean and the inverse deviation
      {"SkipSimplifiedLayerNormalization", {.outputs = {1, 2}}}};
  if (id.domain.empty() && id.type == "SimplifiedLayerNormalization") return &simplified_layer_normalization;
  return id.domain == "com.microsoft" && microsoft.contains(id.type) ? &microsoft.at(id.type) : nullptr;
}

std::vector<size_t> float32_places(const Values& values, const std::vector<size_t>& fixed) {
  std::vector<size_t> places;
  for (size_t i = 0; i < values.size(); ++i) {
    if (is_float32(values[i]) && std::ranges::count(fixed, i) == 0) places.push_back(i);
  }
  return places;
}

}  // namespace

Float16Form fused_float16_form(const Node& node) {
  const Fixed* fixed = fixed_places_of(node.operator_id());
  if (!fixed) return {};
  return {float32_places(node.inputs(), fixed->inputs), float32_places(node.outputs(), fixed->outputs)};
}

}  // namespace onnxcut
