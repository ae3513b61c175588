#include "ir/weight_inputs.h"

#include "onnxcut/base/text.h"

namespace onnxcut {

std::map<std::string, Tensor> turn_weights_into_inputs(Graph& main, size_t least_bytes) {
  std::map<std::string, Tensor> weights;
  const auto replace = [&](Value* value) {
    const Tensor* tensor = value ? value->constant() : nullptr;
    if (!tensor || tensor->byte_size() < least_bytes) return;
    Value* input = main.add_input(cat("onnxcut::weight::", weights.size()), Type::of(*tensor));
    weights.emplace(input->name, *tensor);
    value->replace_uses_with(input);
  };
  for (Value* input : main.inputs()) {
    if (!input->initializer() || input->initializer()->byte_size() < least_bytes) continue;
    weights.emplace(input->name, *input->initializer());
    input->set_initializer(std::nullopt);
  }
  for (const Graph* graph : main.all_graphs()) {
    for (Value* initializer : graph->initializers()) replace(initializer);
    for (const Node* node : graph->nodes()) replace(node->output());
  }
  main.remove_dead_code();
  return weights;
}

}  // namespace onnxcut
