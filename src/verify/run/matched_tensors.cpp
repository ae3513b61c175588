#include "verify/run/matched_tensors.h"

#include <algorithm>

#include "analysis/walks.h"
#include "onnxcut/infer/infer.h"
#include "verify/run/runner.h"

namespace onnxcut::verify {
namespace {

using ValuePairs = std::vector<std::pair<Value*, Value*>>;

/// How much of each model's tensors is held at a time.
constexpr size_t batch_bytes = size_t{256} << 20;

Model at_fed_sizes(const FedModel& fed) {
  Model model = fed.model.clone();
  for (Value* input : model.graph().inputs()) {
    if (fed.feeds.contains(input->name)) input->declared = Type::of(fed.feeds.at(input->name));
  }
  infer_shapes(model);
  return model;
}

std::vector<const Node*> operators_of(const Model& model) {
  std::vector<const Node*> nodes = model.graph().nodes();
  std::erase_if(nodes, [](const Node* node) { return node->op() == Op::Constant; });
  return nodes;
}

/// Computed tensors that correspond, in the reference's order: by name, or by place in graphs of the same operators.
ValuePairs match_tensors(const Model& reference, const Model& other) {
  const std::vector<const Node*> nodes = operators_of(reference), other_nodes = operators_of(other);
  const bool same_operators = std::ranges::equal(nodes, other_nodes, {}, &Node::op, &Node::op);
  const std::map<std::string, Value*> named = named_values(other);
  std::map<const Value*, Value*> namesakes;
  for (const auto& [name, value] : named_values(reference)) {
    if (named.contains(name)) namesakes[value] = named.at(name);
  }
  ValuePairs pairs;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (Value* value : results_of(*nodes[i])) {
      Value* counterpart = namesakes.contains(value) ? namesakes[value]
                           : same_operators          ? other_nodes[i]->output(value->index())
                                                     : nullptr;
      if (counterpart && counterpart->producer() && is_plain(value->dtype()) && is_plain(counterpart->dtype()))
        pairs.emplace_back(value, counterpart);
    }
  }
  return pairs;
}

size_t bytes_of(const Value& value) {
  return value.sizes() ? byte_size(value.dtype(), *value.sizes()) : size_t{1} << 20;
}

}  // namespace

MatchedModels::MatchedModels(const FedModel& fed_reference, const FedModel& fed_other)
    : reference(at_fed_sizes(fed_reference)),
      other(at_fed_sizes(fed_other)),
      reference_feeds(fed_reference.feeds),
      other_feeds(fed_other.feeds) {}

void MatchedModels::visit_matches(const std::vector<std::string>& outputs,
                                  const std::function<bool(const MatchedTensor&)>& visit) const {
  const Graph& graph = reference.graph();
  Values sinks;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    if (outputs.empty() || std::ranges::count(outputs, graph.ports()[i].name) > 0) sinks.push_back(graph.outputs()[i]);
  }
  const ValueSet relevant = upstream_of(sinks);
  ValuePairs pairs = match_tensors(reference, other);
  std::erase_if(pairs, [&relevant](const auto& pair) { return !relevant.contains(pair.first); });

  for (auto next = pairs.begin(); next != pairs.end();) {
    Values values, others;
    for (size_t bytes = 0; next != pairs.end() && bytes < batch_bytes; ++next) {
      values.push_back(next->first);
      others.push_back(next->second);
      bytes += bytes_of(*next->first);
    }
    const std::vector<Tensor> expected = record(reference, values, reference_feeds),
                              actual = record(other, others, other_feeds);
    for (size_t i = 0; i < values.size(); ++i) {
      if (!visit({*values[i], *others[i], expected[i], actual[i]})) return;
    }
  }
}

}  // namespace onnxcut::verify
