#include "verify/unchanged.h"

#include <algorithm>
#include <set>

#include "analysis/walks.h"
#include "verify/outputs/output_traits.h"

namespace onnxcut {
namespace {

using Named = std::map<std::string, Value*>;

/// Cuts the original at the edited model's inputs.
void start_alike(Graph& original, const Graph& edited, Named& named) {
  for (const Value* input : edited.inputs()) {
    const auto inner = named.find(input->name);
    if (inner == named.end() || inner->second->is_input()) continue;
    Value* start = original.add_input(input->name, input->declared);
    inner->second->replace_uses_with(start);
    inner->second = start;
  }
}

void drop_unread_inputs(Graph& original, const Graph& edited) {
  original.remove_dead_code();
  Values inputs = original.inputs();
  std::erase_if(inputs, [&edited](const Value* input) {
    return input->uses().empty() && std::ranges::count(edited.inputs(), input->name, &Value::name) == 0;
  });
  original.set_inputs(inputs);
}

/// `before` and `after` are clones, and get modified. `named` are the tensors of `before` that may be compared.
SharedComparison compare_shared(Model& before, Model& after, Named named, CompareOptions options) {
  Graph &old_graph = before.graph(), &new_graph = after.graph();
  start_alike(old_graph, new_graph, named);
  old_graph.clear_outputs();
  std::set<std::string> old_outputs, new_outputs;
  for (const Port& port : new_graph.ports()) new_outputs.insert(port.name);
  const auto keep = [&](const std::string& name) {
    if (old_outputs.insert(name).second)
      old_graph.add_output(named.at(name), {name, Type{named.at(name)->dtype()}, {}});
  };

  SharedComparison unchanged;
  Values fresh;
  for (size_t i = 0; i < new_graph.ports().size(); ++i) {
    const std::string& name = new_graph.ports()[i].name;
    if (named.contains(name)) {
      keep(name);
    } else {
      unchanged.new_outputs.push_back(name);
      fresh.push_back(new_graph.outputs()[i]);
    }
  }
  const ValueSet data = data_values(after);
  const auto is_shared = [&named](const Value* value) { return named.contains(value->name); };
  const auto unless_shared = [&](const Node& node) {
    return std::ranges::any_of(results_of(node), is_shared) ? Values{} : operands_of(node);
  };
  for (Value* value : upstream(fresh, unless_shared)) {
    if (!is_shared(value) || value->is_input() || !data.contains(value)) continue;
    keep(value->name);
    if (!new_outputs.insert(value->name).second) continue;
    // An inner tensor's type is no part of the interface.
    const DType dtype = named.at(value->name)->dtype();
    const bool casts = is_float(dtype) && is_float(value->dtype()) && dtype != value->dtype();
    Value* shown =
        casts ? new_graph.add_node(Op::Cast, {value}, {{"to", static_cast<int64_t>(dtype)}}).output() : value;
    new_graph.add_output(shown, {value->name, Type{casts ? dtype : value->dtype()}, {}});
  }
  if (old_graph.outputs().empty()) {
    unchanged.comparison.reason = "no tensor of the original is left to compare";
    return unchanged;
  }
  drop_unread_inputs(old_graph, new_graph);
  options.locate = false;
  unchanged.comparison = compare(before, after, options);
  return unchanged;
}

}  // namespace

SharedComparison compare_shared_tensors(const Model& original, const Model& edited, CompareOptions options) {
  Model before = original.clone(), after = edited.clone();
  return compare_shared(before, after, named_values(before), std::move(options));
}

SharedComparison compare_with_float16(const Model& original, const Model& converted, CompareOptions options) {
  Model before = original.clone(), after = converted.clone();
  Named named = named_values(before);
  const ValueSet data = data_values(after);
  Values halves = defined_values(after.graph());
  std::erase_if(halves,
                [&data](const Value* value) { return value->dtype() != DType::Float16 || !data.contains(value); });
  const ValueSet unsteady = verify::after_decisions(after, halves);
  for (const auto& [name, value] : named_values(after)) {
    if (unsteady.contains(value)) named.erase(name);
  }
  options.least_rounding = 5e-2;
  return compare_shared(before, after, std::move(named), std::move(options));
}

}  // namespace onnxcut
