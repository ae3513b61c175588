#include "cut/constants.h"

#include <algorithm>

#include <utility>
#include "ops/traits.h"

#include "onnxcut/ops/views.h"

namespace onnxcut {

ValueSet varying_values(const Model& model) {
  ValueSet varying;
  for (const Graph* graph : model.graph().all_graphs()) {
    std::ranges::copy_if(graph->inputs(), std::inserter(varying, varying.end()), is_fed);
  }
  const auto varies = [&varying](const Value* value) { return varying.contains(value); };
  for (const Node* node : model.graph().all_nodes()) {
    if (!is_deterministic(*node) || std::ranges::any_of(operands_of(*node), varies))
      std::ranges::copy(results_of(*node), std::inserter(varying, varying.end()));
  }
  return varying;
}

bool freeze_if_known(Value* value) {
  if (!value->producer() || value->constant() || !value->facts.elements || !value->sizes()) return false;
  const std::optional<Ints> numbers = known_ints(value);
  if (!numbers) return false;
  const Tensor tensor = Tensor::from_ints(value->dtype(), *value->sizes(), *numbers);
  value->replace_uses_with(value->graph().add_initializer(tensor, std::exchange(value->name, {})));
  return true;
}

void freeze_known_sizes(Graph& graph, const ValueSet& kept) {
  for (const Node* node : graph.nodes()) {
    for (Value* result : results_of(*node)) {
      if (!kept.contains(result)) freeze_if_known(result);
    }
  }
}

}  // namespace onnxcut
