#include "interface.h"

#include <algorithm>
#include <set>

#include "io/names.h"
#include "io/value_info_proto.h"
#include "onnxcut/base/error.h"

namespace onnxcut::python {

void correct_declared_outputs(Model& model) {
  std::set<Dim, Dim::Less> input_sizes;
  for (const Value* input : model.graph().inputs()) {
    if (input->shape()) input_sizes.insert(input->shape()->begin(), input->shape()->end());
  }
  const auto correct = [&input_sizes](std::optional<Shape>& declared, const Shape& derived) {
    if (!declared || declared->size() != derived.size()) return;
    for (size_t axis = 0; axis < derived.size(); ++axis) {
      Dim& size = (*declared)[axis];
      if (derived[axis].depends_on(Origin::Unknown)) continue;
      if (size.is_constant() || (input_sizes.contains(size) && io::is_writable(derived[axis]))) size = derived[axis];
    }
  };
  for (Graph* graph : model.graph().all_graphs()) {
    for (size_t i = 0; i < graph->outputs().size(); ++i) {
      Value& output = *graph->outputs()[i];
      if (!output.shape() || output.trust_declared_type) continue;
      correct(graph->port(i).declared.shape, *output.shape());
      if (output.producer()) correct(output.declared.shape, *output.shape());
    }
  }
}

void check_output_types(const Graph& graph) {
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value& output = *graph.outputs()[i];
    if (output.facts.type.is_known() || graph.ports()[i].declared.is_known() || !output.producer()) continue;
    throw RequestError("the type of output ", i, ", from ", describe(*output.producer()),
                       ", cannot be inferred; set its dtype and shape");
  }
}

void name_interface(Graph& graph) {
  const auto unnamed =
      std::ranges::count(graph.ports(), "", &Port::name) + std::ranges::count(graph.inputs(), "", &Value::name);
  if (unnamed == 0) return;
  io::ValueNames names;
  const io::ValueNames::Scope scope(names, graph, std::as_const(graph).nodes(), true);
  for (Value* input : graph.inputs()) {
    if (input->name.empty()) input->name = names.of(input);
  }
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    if (graph.port(i).name.empty()) graph.port(i).name = scope.outputs()[i].name;
  }
}

}  // namespace onnxcut::python
