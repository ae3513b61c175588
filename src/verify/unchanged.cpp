#include "onnxcut/verify/unchanged.h"

#include <algorithm>

#include "flow/flow.h"

namespace onnxcut {
namespace {

using Named = std::map<std::string, Value*>;

bool has_output(const Graph& graph, const std::string& name) {
  return std::ranges::count(graph.ports(), name, &Port::name) > 0;
}

/// Makes the original start where the edited model does.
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

}  // namespace

UnchangedTensors compare_unchanged(const Model& original, const Model& edited, CompareOptions options) {
  const Model before = original.clone(), after = edited.clone();
  Graph &old_graph = before.graph(), &new_graph = after.graph();
  Named named = named_values(before);
  start_alike(old_graph, new_graph, named);
  old_graph.clear_outputs();
  const auto keep = [&](const std::string& name) {
    if (!has_output(old_graph, name)) old_graph.add_output(named.at(name), {name, Type{named.at(name)->dtype()}, {}});
  };

  UnchangedTensors unchanged;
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
    if (!has_output(new_graph, value->name)) new_graph.add_output(value, {value->name, Type{value->dtype()}, {}});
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

}  // namespace onnxcut
