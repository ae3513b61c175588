#include "analysis/walks.h"

#include <algorithm>

#include "onnxcut/ir/registry.h"

namespace onnxcut {
namespace {

bool contains_match(const Model& model, const Node& outer, const NodeTest& test) {
  std::vector<const Node*> pending{&outer};
  std::unordered_set<const Function*> called;
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (test(node)) return true;
    std::vector<Graph*> bodies = node.subgraphs();
    const Function* function = model.function_of(node);
    if (function && called.insert(function).second) bodies.push_back(function->body);
    for (const Graph* body : bodies) std::ranges::copy(body->nodes(), std::back_inserter(pending));
  }
  return false;
}

}  // namespace

Values operands_of(const Node& node) {
  Values operands = node.inputs();
  std::erase(operands, nullptr);
  std::ranges::copy(node.captures(), std::back_inserter(operands));
  return operands;
}

Values results_of(const Node& node) {
  Values results = node.outputs();
  std::erase(results, nullptr);
  return results;
}

std::vector<std::string> names_of(const Values& values) {
  std::vector<std::string> names;
  for (const Value* value : values) names.push_back(value->name);
  return names;
}

std::vector<std::string> output_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Port& port : graph.ports()) names.push_back(port.name);
  return names;
}

Values defined_values(const Graph& graph) {
  Values values = graph.inputs();
  std::ranges::copy_if(graph.initializers(), std::back_inserter(values), std::not_fn(&Value::is_input));
  for (const Node* node : graph.nodes()) std::ranges::copy(results_of(*node), std::back_inserter(values));
  return values;
}

std::map<std::string, Value*> named_values(const Model& model) {
  std::map<std::string, Value*> named;
  const Graph& graph = model.graph();
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    if (graph.outputs()[i]->producer()) named.emplace(graph.ports()[i].name, graph.outputs()[i]);
  }
  for (Value* value : defined_values(graph)) {
    if (!value->name.empty() && (value->is_input() || value->producer())) named.emplace(value->name, value);
  }
  return named;
}

bool has_size_from(const Value* value, Origin origin) {
  return value && value->shape() &&
         std::ranges::any_of(*value->shape(), [origin](const Dim& dim) { return dim.depends_on(origin); });
}

bool has_shape_from_inputs(const Value* value) {
  return !value || (value->shape() && !has_size_from(value, Origin::Data) && !has_size_from(value, Origin::Unknown));
}

Values required_inputs(const Model& model) {
  Values inputs = model.graph().inputs();
  std::erase_if(inputs, std::not_fn(is_fed));
  return inputs;
}

ValueSet downstream_of(const Graph& graph, const Values& sources, const NodeTest& stops) {
  ValueSet reached(sources.begin(), sources.end());
  Values pending = sources;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const Use& use : value->uses()) {
      const Node* consumer = use.node;
      while (consumer && &consumer->graph() != &graph) consumer = consumer->graph().owner();
      if (!consumer || (stops && stops(*consumer))) continue;
      for (Value* result : consumer->outputs()) {
        if (result && reached.insert(result).second) pending.push_back(result);
      }
    }
  }
  return reached;
}

ValueSet data_values(const Model& model) {
  return downstream_of(model.graph(), required_inputs(model), reads_only_shape);
}

ValueSet upstream_of(const Values& sinks, const NodeTest& stops) {
  const Values reached =
      upstream(sinks, [&stops](const Node& node) { return stops && stops(node) ? Values{} : operands_of(node); });
  return {reached.begin(), reached.end()};
}

Values upstream(const Values& sinks, const std::function<Values(const Node&)>& follow) {
  Values reached;
  ValueSet seen;
  std::unordered_set<const Node*> asked;
  const auto reach = [&](const Values& values) {
    for (Value* value : values) {
      if (value && seen.insert(value).second) reached.push_back(value);
    }
  };
  reach(sinks);
  for (size_t next = 0; next < reached.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
    // A subgraph's inputs come from the node that owns it.
    const Node* source = reached[next]->is_input() ? reached[next]->graph().owner() : reached[next]->producer();
    if (source && asked.insert(source).second) reach(follow(*source));
  }
  return reached;
}

Values results_where(const Model& model, const NodeTest& test) {
  Values results;
  for (const Node* node : model.graph().nodes()) {
    if (contains_match(model, *node, test)) std::ranges::copy(results_of(*node), std::back_inserter(results));
  }
  return results;
}

std::map<std::string, size_t> count_operators(const Model& model) {
  std::map<std::string, size_t> counts;
  for (const Graph* graph : model.graph().all_graphs()) {
    for (const Node* node : graph->nodes()) {
      if (node->op() != Op::Constant) ++counts[std::string(node->op_type())];
    }
    if (const size_t more = std::ranges::count(graph->outputs_needing_identity(), true)) counts["Identity"] += more;
  }
  return counts;
}

bool reads_only_shape(const Node& node) { return has_trait(node.op(), Trait::ReadsOnlyShape); }

bool is_layer(const Node& node) { return has_trait(node.op(), Trait::Layer); }

bool filters(const Node& node) {
  if (has_trait(node.op(), Trait::Filters)) return true;
  // As in x[:n] or topk(n), where n is a sum of flags.
  const auto is_fixed = [](const Value* value) { return !value || value->facts.type.is_static(); };
  return node.is({Op::ConstantOfShape, Op::Range, Op::Slice, Op::TopK}) &&
         (!node.output()->shape() || has_size_from(node.output(), Origin::Data)) &&
         std::ranges::all_of(node.inputs(), is_fixed);
}

bool selects(const Node& node) { return filters(node) || node.op() == Op::TopK; }

bool moves_data(const Node& node) { return has_trait(node.op(), Trait::MovesData); }

}  // namespace onnxcut
