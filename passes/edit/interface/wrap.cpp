#include "edit/interface/wrap.h"

#include <algorithm>
#include <utility>

#include "onnxcut/base/error.h"

namespace onnxcut {

Value* wrap_input(Model& model, Value* old, Type type, const Convert& convert) {
  if (old->initializer()) throw RequestError(quote(old->name), " has a default value, which would no longer fit");
  Graph& graph = model.graph();
  for (const Port& port : graph.ports()) {
    if (port.name == old->name) throw RequestError(quote(old->name), " is an output too; rename or remove that first");
  }
  Values inputs = graph.inputs();
  Value* input = graph.add_input(old->name, std::move(type));
  input->info_extra = old->info_extra;
  Builder build(model);
  old->replace_uses_with(convert(build, input));
  std::ranges::replace(inputs, old, input);
  graph.set_inputs(inputs);
  return input;
}

void wrap_output(Model& model, size_t index, Type type, const Convert& convert) {
  Graph& graph = model.graph();
  Value* old = graph.outputs().at(index);
  if (old->is_input()) throw RequestError(quote(old->name), " is an input too; rename or remove that output first");
  Builder build(model);
  Value* output = convert(build, old);
  output->name = std::exchange(old->name, {});
  graph.set_output(index, output);
  graph.port(index).declared = std::move(type);
}

}  // namespace onnxcut
