#include "partition/pipeline/schedule.h"

#include <algorithm>
#include <ranges>

namespace onnxcut::pipeline {

Schedule::Schedule(const Graph& graph, const ValueSet& varying) : varying_(&varying) {
  for (const Node* node : graph.nodes()) {
    if (std::ranges::none_of(node->outputs(), [&varying](Value* result) { return varying.contains(result); })) continue;
    size_t depth = 0;
    for (const Value* operand : operands_of(*node)) {
      if (const Node* producer = producer_of(operand)) depth = std::max(depth, depths_.at(producer));
    }
    depths_[node] = depth + 1;
  }
  find_early_nodes(graph);
}

Node* Schedule::producer_of(const Value* value) const {
  return depths_.contains(value->producer()) ? value->producer() : nullptr;
}

void Schedule::find_early_nodes(const Graph& graph) {
  const std::vector<const Node*> nodes = graph.nodes();
  std::unordered_set<const Node*> copies;
  const auto is_returned = [&copies](const Use& use) {
    return use.node->op() == Op::Return || copies.contains(use.node);
  };
  const auto is_only_returned = [&](const Value* value) { return std::ranges::all_of(value->uses(), is_returned); };
  for (const Node* node : nodes | std::views::reverse) {
    if ((moves_data(*node) || node->op() == Op::Concat) && std::ranges::all_of(results_of(*node), is_only_returned))
      copies.insert(node);
  }
  // The model's last nodes are no side branch.
  const auto branches_off = [&](const Value* operand) {
    return !producer_of(operand) || early_.contains(operand->producer()) || !is_only_returned(operand);
  };
  for (const Node* node : nodes) {
    const bool is_copy = copies.contains(node) && std::ranges::all_of(operands_of(*node), branches_off);
    if (depths_.contains(node) && (is_copy || reads_only_shape(*node))) early_.insert(node);
  }
}

void Schedule::sort_deepest_last(Values& values) const {
  std::ranges::reverse(values);
  std::ranges::stable_sort(
      values, {}, [this](const Value* value) { return producer_of(value) ? depths_.at(value->producer()) : 0; });
}

void Schedule::add_stage(Values values) {
  sort_deepest_last(values);
  const auto is_missing = [this](const Value* value) {
    return producer_of(value) && !placed_.contains(value->producer());
  };
  while (!values.empty()) {
    Value* value = values.back();
    Values missing = is_missing(value) ? operands_of(*value->producer()) : Values{};
    std::erase_if(missing, std::not_fn(is_missing));
    sort_deepest_last(missing);
    std::ranges::copy(missing, std::back_inserter(values));
    if (!missing.empty()) continue;
    values.pop_back();
    if (is_missing(value)) append(*value->producer());
  }
  ends_.push_back(nodes_.size());
}

void Schedule::append(Node& first) {
  const auto is_there = [this](const Value* value) {
    return !producer_of(value) || placed_.contains(value->producer());
  };
  for (std::vector<Node*> pending{&first}; !pending.empty();) {
    Node* node = pending.back();
    pending.pop_back();
    if (!placed_.insert(node).second) continue;
    nodes_.push_back(node);
    Values touched = operands_of(*node);
    std::ranges::copy(results_of(*node), std::back_inserter(touched));
    for (const Value* value : touched) {
      if (!varying_->contains(value) || !seen_.insert(value).second) continue;
      for (const Use& use : value->uses()) {
        if (early_.contains(use.node) && std::ranges::all_of(operands_of(*use.node), is_there))
          pending.push_back(use.node);
      }
    }
  }
}

Values weights_of(const Node& node, const ValueSet& varying) {
  Values weights = operands_of(node);
  std::erase_if(weights, [&varying](const Value* operand) { return varying.contains(operand); });
  weights = upstream(weights);
  for (const Graph* subgraph : node.subgraphs()) {
    for (const Graph* graph : subgraph->all_graphs())
      std::ranges::copy(defined_values(*graph), std::back_inserter(weights));
  }
  std::erase_if(weights, [](const Value* value) { return !value->constant(); });
  return weights;
}

double bytes_of(const Values& weights) {
  double bytes = 0;
  for (const Value* weight : weights) bytes += static_cast<double>(weight->constant()->byte_size());
  return bytes;
}

}  // namespace onnxcut::pipeline
