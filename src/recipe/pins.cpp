#include "recipe/pins.h"

#include <algorithm>

#include "onnxcut/infer/infer.h"
#include "onnxcut/ir/registry.h"
#include "onnxcut/recipe/select.h"
#include "recipe/validate.h"

namespace onnxcut {
namespace {

constexpr std::string_view node_domain = "onnxcut.pinned_node";
constexpr std::string_view tensor_domain = "onnxcut.pinned_tensor";

struct Names {
  std::set<std::string> tensors, nodes;

  void add(const Datum& selector, bool of_nodes) {
    if (const auto* text = selector.as<std::string>()) (of_nodes ? nodes : tensors).insert(*text);
    if (const auto* number = selector.as<int64_t>()) (of_nodes ? nodes : tensors).insert(cat(*number));
    if (const Datum* name = selector.find("name")) add(*name, of_nodes);
    for (const char* key : {"producer", "consumer"}) {
      if (const Datum* neighbour = selector.find(key)) add(*neighbour, true);
    }
  }

  void add(const Parameter& parameter, const Datum& argument) {
    const bool of_nodes = parameter.kind == Kind::Node || parameter.kind == Kind::Nodes;
    const auto add_selectors = [&](const Datum& selectors) {
      if (!is_selector(parameter.kind)) return;
      for (const Datum& selector : selectors.items()) add(selector, of_nodes);
    };
    if (!parameter.by_name) return add_selectors(argument);
    for (const auto& [key, value] : *argument.as<Datum::Map>()) {
      // A pattern for renaming is meant for whatever is left by then.
      if (parameter.keys_are_tensors && !key.starts_with("re:")) tensors.insert(key);
      add_selectors(value);
    }
  }
};

Names names_in(std::span<const PlannedStep> steps) {
  Names names;
  for (const PlannedStep& planned : steps) {
    for (const Parameter& parameter : planned.step->parameters) {
      if (planned.arguments.has(parameter.name)) names.add(parameter, planned.arguments.datum(parameter.name));
    }
  }
  return names;
}

}  // namespace

Pins::Pins(Model& model, std::span<const PlannedStep> later)
    : model_(model), output_count_(model.graph().outputs().size()) {
  const Names names = names_in(later);
  if (names.tensors.empty() && names.nodes.empty()) return;

  const Selection selection(model.graph());
  std::map<uint32_t, Value*> tensors;
  std::map<uint32_t, Node*> nodes;
  const auto add_nodes = [&](const std::string& name) {
    const std::vector<Node*> found = selection.nodes_named(name);
    for (Node* node : found) nodes[node->id()] = node;
    return !found.empty();
  };
  for (const std::string& name : names.tensors) {
    const Values found = selection.tensors_named(name);
    if (found.empty()) add_nodes(name);
    for (Value* value : found) {
      if (!value->is_input()) tensors[value->id()] = value;
    }
  }
  for (const std::string& name : names.nodes) {
    if (add_nodes(name)) continue;
    for (const Value* value : selection.tensors_named(name)) {
      if (Node* node = value->producer()) nodes[node->id()] = node;
    }
  }

  any_ = !tensors.empty() || !nodes.empty();
  if (!any_) return;
  infer_shapes(model);
  for (const auto& [id, node] : nodes) pin(*node);
  for (const auto& [id, tensor] : tensors) pin(tensor);
}

void Pins::keep_alive(Value* value) { model_.graph().add_output(value, {cat(tensor_domain, value->id())}); }

void Pins::pin(Value* tensor) {
  Node& shield = model_.graph().add_node(Op::Identity, {});
  shield.set_op(OperatorId{std::string(tensor_domain), "Pin", {}});
  Value* seen = shield.output();
  seen->name = tensor->name;
  seen->declared = tensor->facts.type;
  seen->trust_declared_type = true;
  tensor->replace_uses_with(seen);
  shield.set_inputs({tensor});
  keep_alive(seen);
}

void Pins::pin(Node& node) {
  // The overload keeps the operator's own domain until the release.
  const OperatorId id = node.operator_id();
  if (node.op() != Op::Other) node.set_op(OperatorId{std::string(node_domain), id.type, id.domain});
  for (Value* output : node.outputs()) {
    if (!output) continue;
    if (&node.graph() == &model_.graph()) keep_alive(output);
    if (output->trust_declared_type || !output->facts.type.is_known()) continue;
    output->declared = output->facts.type;
    output->trust_declared_type = true;
    trusted_.push_back(output);
  }
}

void Pins::release_tensor(Node& shield) {
  Graph& graph = model_.graph();
  Value* source = shield.input(0);
  Value* seen = shield.output();
  seen->trust_declared_type = false;
  // A source that was merged with another tensor stays apart, or a later edit of one would change both.
  const bool is_own = source->has_one_consumer() && !source->is_input() &&
                      (source->name == seen->name || !source->producer() || source->producer()->op() != Op::Other);
  if (source->name == seen->name) source->name.clear();
  if (!is_own && !source->constant()) return shield.set_op(Op::Identity);
  if (!is_own) source = graph.add_initializer(*source->constant());
  source->name = seen->name;
  seen->replace_uses_with(source);
  graph.remove(shield);
}

void Pins::release() {
  if (!any_) return;
  Graph& graph = model_.graph();
  const Values outputs = graph.outputs();
  const std::vector<Port> ports = graph.ports();
  graph.clear_outputs();
  for (size_t i = 0; i < output_count_; ++i) graph.add_output(outputs[i], ports[i]);
  for (Value* value : trusted_) value->trust_declared_type = false;
  // Consumers come first, so that a shield still sees whether its source is another pin.
  std::vector<Node*> nodes = graph.all_nodes();
  std::ranges::reverse(nodes);
  for (Node* node : nodes) {
    if (node->op() != Op::Other) continue;
    const OperatorId id = node->operator_id();
    if (id.domain == node_domain) node->set_op(find_operator(id.overload, id.type));
    if (id.domain == tensor_domain) release_tensor(*node);
  }
  infer_shapes(model_);
}

}  // namespace onnxcut
