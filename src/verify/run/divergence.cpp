#include "verify/run/divergence.h"

#include <algorithm>
#include <ranges>

#include "flow/flow.h"
#include "onnxcut/infer/infer.h"
#include "verify/outputs/tensor_comparator.h"
#include "verify/run/runner.h"

namespace onnxcut::verify {
namespace {

using Twins = std::vector<std::pair<Value*, Value*>>;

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

std::vector<Node*> operators_of(const Model& model) {
  std::vector<Node*> nodes = model.graph().nodes();
  std::erase_if(nodes, [](const Node* node) { return node->op() == Op::Constant; });
  return nodes;
}

/// Computed tensors that correspond, in the reference's order: by name, or by place in graphs of the same operators.
Twins twins_of(const Model& reference, const Model& other) {
  const std::vector<Node*> nodes = operators_of(reference), other_nodes = operators_of(other);
  const bool same_operators = std::ranges::equal(nodes, other_nodes, {}, &Node::op, &Node::op);
  const std::map<std::string, Value*> named = named_values(other);
  std::map<const Value*, Value*> namesakes;
  for (const auto& [name, value] : named_values(reference)) {
    if (named.contains(name)) namesakes[value] = named.at(name);
  }
  Twins twins;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (Value* value : results_of(*nodes[i])) {
      Value* twin = namesakes.contains(value) ? namesakes[value]
                    : same_operators          ? other_nodes[i]->output(value->index())
                                              : nullptr;
      if (twin && twin->producer() && is_plain(value->dtype()) && is_plain(twin->dtype()))
        twins.emplace_back(value, twin);
    }
  }
  return twins;
}

size_t bytes_of(const Value& value) {
  return value.sizes() ? byte_size(value.dtype(), *value.sizes()) : size_t{1} << 20;
}

class Search {
 public:
  Search(const FedModel& reference, const FedModel& other, const Criteria& criteria)
      : reference_(at_fed_sizes(reference)),
        other_(at_fed_sizes(other)),
        reference_feeds_(reference.feeds),
        other_feeds_(other.feeds),
        criteria_(criteria) {}

  std::optional<Divergence> run(const std::vector<std::string>& outputs) {
    const Graph& graph = reference_.graph();
    Values sinks;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      if (outputs.empty() || std::ranges::count(outputs, graph.ports()[i].name) > 0)
        sinks.push_back(graph.outputs()[i]);
    }
    const ValueSet relevant = upstream_of(sinks);
    Twins twins = twins_of(reference_, other_);
    std::erase_if(twins, [&relevant](const auto& pair) { return !relevant.contains(pair.first); });

    for (auto next = twins.begin(); next != twins.end();) {
      Values values, others;
      for (size_t bytes = 0; next != twins.end() && bytes < batch_bytes; ++next) {
        values.push_back(next->first);
        others.push_back(next->second);
        bytes += bytes_of(*next->first);
      }
      const std::vector<Tensor> expected = record(reference_, values, reference_feeds_),
                                actual = record(other_, others, other_feeds_);
      for (size_t i = 0; i < values.size(); ++i) {
        if (auto found = check(*values[i], *others[i], expected[i], actual[i])) return found;
      }
    }
    return std::nullopt;
  }

 private:
  std::optional<Divergence> check(const Value& value, const Value& twin, const Tensor& expected, const Tensor& actual) {
    std::string explanation;
    if (expected.shape() == actual.shape()) {
      double rounding = rounding_of(expected.dtype());
      for (const auto& [name, traits] : criteria_.traits) rounding = std::max(rounding, traits.rounding);
      const Errors errors = TensorComparator(expected, actual, criteria_.tolerances, rounding).measure_all();
      if (errors.differing == 0) {
        agreeing_.insert(&twin);
        return std::nullopt;
      }
      explanation = explain(errors);
    } else if (value.sizes().has_value() != twin.sizes().has_value()) {
      return std::nullopt;  // One of them is padded, and we do not know which of its rows are real.
    } else {
      explanation = cat(to_string(to_dims(expected.shape())), " became ", to_string(to_dims(actual.shape())));
    }
    const Node& node = *twin.producer();
    if (!data_) data_ = downstream_of(other_.graph(), other_.graph().inputs());
    const bool inputs_agree = std::ranges::all_of(operands_of(node), [this](const Value* operand) {
      return operand->is_input() || !data_->contains(operand) || agreeing_.contains(operand);
    });
    return Divergence{twin.name.empty() ? value.name : twin.name, node.name, std::string(node.op_type()), inputs_agree,
                      explanation};
  }

  Model reference_, other_;
  const Feeds &reference_feeds_, &other_feeds_;
  const Criteria& criteria_;
  ValueSet agreeing_;
  std::optional<ValueSet> data_;
};

}  // namespace

std::optional<Divergence> first_divergence(const FedModel& reference, const FedModel& other,
                                           const std::vector<std::string>& outputs, const Criteria& criteria) {
  return Search(reference, other, criteria).run(outputs);
}

}  // namespace onnxcut::verify
