#include <algorithm>

#include "analysis/neighbours.h"
#include "inspect/analysis.h"
#include "onnxcut/recipe/select.h"
#include "verify/run/runner.h"

namespace onnxcut::inspection {

Matches find_matches(const Model& original, const Analysis& analysis, const std::string& pattern) {
  const auto regex = NamePattern::parse(pattern.starts_with("re:") ? pattern : "re:" + pattern);
  const auto is_match = [&regex](std::string_view name) { return regex && !name.empty() && regex->matches(name); };
  // The analysed model has lost what was folded, and knows more about the rest.
  const Model model = verify::inferred(original);
  const std::map<std::string, Value*> analysed = named_values(analysis.model);
  const auto port_of = [&](const Value* value) {
    const auto better = &value->graph() == &model.graph() ? analysed.find(value->name) : analysed.end();
    return ModelSummary::Port{
        value->name, better == analysed.end() ? value->facts.type : analysis.labelled(better->second->facts.type)};
  };

  Matches matches;
  const auto visit = [&](const Value* value) {
    if (!is_match(value->name)) return;
    const bool is_output = value->is_output() && !value->graph().owner();
    Matches::FoundTensor found{value->name, port_of(value).type,
                               value->is_input()   ? "input"
                               : is_output         ? "output"
                               : value->producer() ? ""
                                                   : "weight"};
    if (value->producer()) found.producer = label_of(*value->producer());
    for (const Node* consumer : consumer_nodes(*value)) found.readers.push_back(label_of(*consumer));
    matches.tensors.push_back(std::move(found));
  };
  for (const Graph* graph : model.graph().all_graphs()) {
    std::ranges::for_each(defined_values(*graph), visit);
    for (const Node* node : graph->nodes()) {
      if (!is_match(node->name) && !is_match(node->op_type())) continue;
      Matches::FoundNode& found = matches.nodes.emplace_back(Matches::FoundNode{label_of(*node)});
      if (graph->owner()) found.inside = label_of(*graph->owner());
      std::ranges::transform(operands_of(*node), std::back_inserter(found.inputs), port_of);
      std::ranges::transform(results_of(*node), std::back_inserter(found.outputs), port_of);
    }
  }
  return matches;
}

}  // namespace onnxcut::inspection
