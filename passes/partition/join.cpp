#include <algorithm>
#include <map>

#include "cut/cut.h"
#include "edit/graft/graft.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/rewrite/builder.h"
#include "opset/opset.h"
#include "partition/partition.h"

namespace onnxcut {
namespace {

/// The tensors that the model's inputs and the parts so far provide.
class Tensors {
 public:
  explicit Tensors(Model& model) : build_(model) {}

  void provide(const Port& port, Value* value) {
    value->facts.type = port.declared;
    if (!by_name_.emplace(port.name, value).second) throw InputError("two parts give a tensor ", quote(port.name));
  }

  Value* take(const std::string& name, const Type& type, std::string_view taker) {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) throw InputError(taker, " needs ", quote(name), ", which no earlier part gives");
    Value* value = found->second;
    const Type& given = value->facts.type;
    if (may_fit(given, type)) return value;
    if (value->is_input() && given.shape && type.shape) {
      Type batched = given;
      while (batched.shape->size() < type.shape->size()) batched.shape->insert(batched.shape->begin(), 1);
      if (batched == type) return build_.unsqueeze(value, iota(std::ssize(*type.shape) - std::ssize(*given.shape)));
    }
    throw InputError(taker, " takes ", quote(name), " as ", printable(to_string(type)), ", but it is ",
                     printable(to_string(given)), "; a quantizer must leave the parts' inputs and outputs as they are");
  }

 private:
  Builder build_;
  std::map<std::string, Value*> by_name_;
};

}  // namespace

Model join(const Partition& partition) {
  if (partition.parts.empty()) throw InputError("the model computes nothing, so it has no parts");
  Model model;
  Graph& graph = model.graph();
  // A quantizer or a target may have raised the opset of some parts.
  int64_t opset = 0;
  for (const Part& part : partition.parts) opset = std::max(opset, part.model.opset());
  model.set_opset("", opset);
  const Model& last = partition.parts.back().model;
  model.ir_version = last.ir_version;
  model.extra = last.extra;
  graph.name = last.graph().name;
  graph.extra = last.graph().extra;

  Tensors tensors(model);
  for (const Port& input : partition.inputs) tensors.provide(input, graph.add_input(input.name, input.declared));
  for (size_t index = 0; index < partition.parts.size(); ++index) {
    const Model& part = partition.parts[index].model;
    model.external_data |= part.external_data;
    Graft graft(model, part.clone());
    Values arguments;
    for (const Value* input : graft.parameters())
      arguments.push_back(tensors.take(input->name, input->declared, cat("part ", index)));
    const Values results = graft.copy(graph, arguments);
    for (size_t i = 0; i < results.size(); ++i) tensors.provide(part.graph().ports()[i], results[i]);
  }
  for (const Port& port : partition.outputs)
    graph.add_output(tensors.take(port.name, port.declared, "the model"), port);
  graph.remove_dead_code();
  if (const auto conflict = infer_shapes(model))
    throw InputError(describe(*conflict->node), " cannot run: ", conflict->reason);
  return model;
}

}  // namespace onnxcut
