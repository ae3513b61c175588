#include "cut/cut.h"

#include <algorithm>
#include <map>

#include "analysis/walks.h"
#include "base/messages.h"
#include "cut/constants.h"
#include "cut/end_types.h"

namespace onnxcut {
namespace {

/// A tensor that a rule has made has no name yet.
void ensure_name(Value* tensor) {
  if (tensor->name.empty())
    tensor->name = cat(tensor->producer() ? tensor->producer()->op_type() : "constant", '_', tensor->id());
}

std::vector<Port> ports_for(Model& model, const Values& tensors) {
  const Graph& graph = model.graph();
  std::map<uint32_t, Port> existing;
  for (size_t i = 0; i < graph.ports().size(); ++i) existing.emplace(graph.outputs()[i]->id(), graph.ports()[i]);
  Values fresh = tensors;
  std::erase_if(fresh, [](const Value* tensor) { return tensor->is_output(); });
  std::ranges::for_each(fresh, ensure_name);
  const std::vector<Type> types = types_at_ends(model, fresh);
  for (size_t i = 0; i < fresh.size(); ++i) existing[fresh[i]->id()] = {fresh[i]->name, types[i], fresh[i]->info_extra};
  std::vector<Port> ports;
  for (const Value* tensor : tensors) ports.push_back(existing.at(tensor->id()));
  return ports;
}

/// Makes the sizes of new inputs symbols of their own, since what they were computed from is cut away. Sizes that
/// were proven equal get one name.
class InputSymbols {
 public:
  Type rebase(Type type, const std::string& tensor_name) {
    if (!type.shape) return type;
    for (size_t axis = 0; axis < type.shape->size(); ++axis) {
      Dim& dim = (*type.shape)[axis];
      if (dim.is_constant() || (dim.symbol() && dim.symbol()->origin == Origin::Input)) continue;
      dim = symbols_.try_emplace(dim, Symbol{Origin::Input, cat(tensor_name, "_dim", axis)}).first->second;
    }
    return type;
  }

 private:
  std::map<Dim, Dim, Dim::Less> symbols_;
};

/// Returns the inputs that now stand for the tensors.
Values make_inputs(Graph& graph, const Values& tensors, const std::vector<Type>& types) {
  InputSymbols symbols;
  Values inputs;
  for (size_t i = 0; i < tensors.size(); ++i) {
    Value* tensor = tensors[i];
    if (tensor->is_input()) {
      inputs.push_back(tensor);
      continue;
    }
    Value* input = graph.add_input(tensor->name, symbols.rebase(types[i], tensor->name));
    input->info_extra = tensor->info_extra;
    tensor->replace_uses_with(input);
    tensor->name.clear();
    inputs.push_back(input);
  }
  return inputs;
}

/// The tensors that the outputs still need from beyond `inputs`, as late in the graph as they can be taken.
Values missing_tensors(Graph& graph, const Values& inputs) {
  const ValueSet after = downstream_of(graph, inputs);
  const ValueSet listed(inputs.begin(), inputs.end());
  const ValueSet needed = upstream_of(graph.outputs());
  ValueSet lacking;
  for (const Value* input : graph.inputs()) {
    if (is_fed(input) && !listed.contains(input)) lacking.insert(input);
  }
  Values missing;
  const auto take = [&](Value* value) {
    if (lacking.erase(value) > 0) missing.push_back(value);
  };
  std::vector<const Node*> tail;
  for (const Node* node : graph.nodes()) {
    const Values operands = operands_of(*node);
    if (std::ranges::none_of(node->outputs(), [&](Value* value) { return needed.contains(value); })) continue;
    if (std::ranges::any_of(operands, [&](Value* value) { return after.contains(value); })) {
      tail.push_back(node);
    } else if (std::ranges::any_of(operands, [&](Value* value) { return lacking.contains(value); })) {
      for (Value* output : node->outputs()) {
        if (output && !freeze_if_known(output)) lacking.insert(output);
      }
    }
  }
  for (const Node* node : tail) std::ranges::for_each(operands_of(*node), take);
  std::ranges::for_each(graph.outputs(), take);
  return missing;
}

[[noreturn]] void refuse_missing(const Graph& graph, const Values& missing) {
  const ValueSet sources = upstream_of(missing);
  Values fed = graph.inputs();
  std::erase_if(fed, [&](const Value* input) { return !is_fed(input) || !sources.contains(input); });
  Values unreached = missing;
  std::erase_if(unreached, [](const Value* value) { return !value->is_output(); });
  constexpr size_t most = 40;
  std::string message = cat("the cut needs more inputs: ", quote_some(names_of(missing), most));
  if (!std::ranges::is_permutation(missing, fed))
    message += cat(" (or the model's own ", quote_some(names_of(fed)), ')');
  if (!unreached.empty()) {
    message += cat("; name the outputs to keep, since nothing given leads to ", quote_some(names_of(unreached)));
  }
  throw RequestError(message);
}

}  // namespace

void cut(Model& model, const Values& inputs, const Values& outputs) {
  Graph& graph = model.graph();
  std::ranges::for_each(inputs, ensure_name);
  const std::vector<Type> input_types = types_at_ends(model, inputs);
  if (!outputs.empty()) {
    const std::vector<Port> ports = ports_for(model, outputs);
    graph.clear_outputs();
    for (size_t i = 0; i < outputs.size(); ++i) graph.add_output(outputs[i], ports[i]);
  }
  Values kept = make_inputs(graph, inputs, input_types);
  if (!inputs.empty()) {
    if (const Values missing = missing_tensors(graph, kept); !missing.empty()) refuse_missing(graph, missing);
  }
  graph.remove_dead_code();

  const ValueSet listed(kept.begin(), kept.end());
  std::ranges::copy_if(graph.inputs(), std::back_inserter(kept), [&](Value* input) { return !listed.contains(input); });
  std::erase_if(kept, [](const Value* input) { return input->uses().empty(); });
  graph.set_inputs(kept);
  graph.remove_dead_code();
}

void add_outputs(Model& model, const Values& outputs) {
  const std::vector<Port> ports = ports_for(model, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]->is_output()) model.graph().add_output(outputs[i], ports[i]);
  }
}

bool may_fit(const Type& a, const Type& b) {
  if (a.is_known() && b.is_known() && a.dtype != b.dtype) return false;
  return !a.shape || !b.shape || std::ranges::equal(*a.shape, *b.shape, std::not_fn(provably_ne));
}

void declare_type(Value* tensor, Type type) {
  const Type& proven = tensor->facts.type;
  if (!may_fit(proven, type))
    throw InputError(quote(tensor->name), " is ", printable(to_string(proven)), ", not ", printable(to_string(type)));
  fill_in(type, proven);
  for (size_t i = 0; i < tensor->graph().outputs().size(); ++i) {
    if (tensor->graph().outputs()[i] == tensor) tensor->graph().port(i).declared = type;
  }
  tensor->declared = std::move(type);
  tensor->trust_declared_type = true;
}

}  // namespace onnxcut
