#include <algorithm>

#include "analysis/walks.h"
#include "base/messages.h"
#include "cut/constants.h"
#include "cut/cut.h"

namespace onnxcut {

SplitPoints prepare_split(Model& model, const Values& at) {
  Graph& graph = model.graph();
  const ValueSet asked(at.begin(), at.end());
  freeze_known_sizes(graph, asked);

  // The head computes every output of its nodes, whether `at` needs it or not.
  const ValueSet needed_by_head = upstream_of(at);
  const ValueSet varying = varying_values(model);
  Values made_by_head;
  for (const Node* node : graph.nodes()) {
    if (std::ranges::none_of(node->outputs(), [&](Value* output) { return needed_by_head.contains(output); })) continue;
    for (Value* output : results_of(*node)) {
      if (varying.contains(output) || asked.contains(output)) made_by_head.push_back(output);
    }
  }
  for (const Value* tensor : at) {
    if (!tensor->producer())
      throw RequestError(quote(tensor->name), " is an input or a constant: nothing comes before it");
  }
  const ValueSet in_head(made_by_head.begin(), made_by_head.end());

  SplitPoints points{.head_outputs = at, .tail_outputs = graph.outputs()};
  std::erase_if(points.tail_outputs, [&](const Value* output) { return in_head.contains(output); });
  if (points.tail_outputs.empty()) throw RequestError("nothing comes after ", quote_some(names_of(at)));
  const ValueSet needed_by_tail = upstream_of(points.tail_outputs, [&](const Node& node) {
    return std::ranges::any_of(node.outputs(), [&](const Value* output) { return in_head.contains(output); });
  });
  for (Value* value : made_by_head) {
    if (!asked.contains(value) && (value->is_output() || needed_by_tail.contains(value)))
      points.head_outputs.push_back(value);
  }
  const auto is_needed = [&](const Value* value) { return needed_by_tail.contains(value); };
  std::ranges::copy_if(points.head_outputs, std::back_inserter(points.tail_inputs), is_needed);
  std::ranges::copy_if(graph.inputs(), std::back_inserter(points.tail_inputs),
                       [&](const Value* input) { return is_fed(input) && is_needed(input); });
  return points;
}

}  // namespace onnxcut
