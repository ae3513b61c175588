#include "recipe/editor.h"

#include <algorithm>

#include "analysis/walks.h"
#include "onnxcut/recipe/select.h"
#include "recipe/repeats.h"

namespace onnxcut {
namespace {

/// The one item that `find` gives for each selector; nothing if it gives none for some.
template <class Item, class Find>
std::vector<Item*> one_for_each(const Datum& selectors, const Find& find) {
  std::vector<Item*> items;
  for (const Datum& selector : selectors.items()) {
    items.push_back(find(selector));
    if (!items.back()) return {};
  }
  return without_repeats(std::move(items));
}

const std::string* plain_name(const Datum& selector) {
  const auto* name = selector.as<std::string>();
  return name && !NamePattern::parse(*name) ? name : nullptr;
}

}  // namespace

Editor::Editor(Model& model) : model_(model) {
  Graph& graph = model_.graph();
  const std::vector<bool> needs_identity = graph.outputs_needing_identity();
  for (size_t i = 0; i < needs_identity.size(); ++i) {
    Value* value = graph.outputs()[i];
    const std::string& name = graph.ports()[i].name;
    if (value->name == name && !needs_identity[i]) continue;
    if (needs_identity[i] || !value->name.empty()) {
      Value* copy = graph.add_node(Op::Identity, {value}).output();
      copy->facts = value->facts;
      graph.set_output(i, copy);
      bearers_.insert(copy);
    }
    graph.outputs()[i]->name = name;
  }
}

std::optional<ShapeConflict> Editor::close() {
  for (Value* bearer : bearers_) {
    Node* identity = bearer->is_removed() ? nullptr : bearer->producer_if(Op::Identity);
    if (!identity) continue;
    bearer->replace_uses_with(identity->input(0));
    model_.graph().remove(*identity);
  }
  return infer_shapes(model_);
}

void Editor::set_local(bool is_local) {
  is_local_ = is_local;
  if (!is_local || names_) return;
  Graph& main = model_.graph();
  names_.emplace(main);
  for (const Node* node : main.nodes()) positions_.emplace(node, positions_.size() + 1);
  for (const Graph* graph : main.all_graphs()) {
    for (const Value* value : defined_values(*graph)) {
      newest_value_ = std::max(newest_value_, value->id());
      has_dead_code_ |= value->producer() ? !value->producer()->is_used() : value->uses().empty() && !value->is_input();
    }
  }
}

Values Editor::tensors_named(const std::string& name) {
  Values found = names().values(name);
  std::erase_if(found, [this](const Value* value) { return &value->graph() != &model_.graph(); });
  return found;
}

Value* Editor::sole_tensor(const Datum& selector) {
  const std::string* name = plain_name(selector);
  if (!name) return nullptr;
  if (const Values found = tensors_named(*name); !found.empty()) return found.size() == 1 ? found.front() : nullptr;
  const std::vector<Node*> found = names().nodes(*name);
  const bool has_one = found.size() == 1 && positions_.contains(found.front()) && found.front()->outputs().size() == 1;
  return has_one ? found.front()->output() : nullptr;
}

Node* Editor::sole_node(const Datum& selector) {
  const std::string* name = plain_name(selector);
  if (!name) return nullptr;
  if (const auto found = names().nodes(*name); !found.empty()) return found.size() == 1 ? found.front() : nullptr;
  const Value* result = sole_tensor(selector);
  return result ? result->producer() : nullptr;
}

Values Editor::tensors(const Datum& selectors) {
  const Values found = one_for_each<Value>(selectors, [this](const Datum& each) { return sole_tensor(each); });
  return found.empty() ? Selection(model_.graph()).tensors(selectors) : found;
}

std::vector<Node*> Editor::nodes(const Datum& selectors) {
  const auto found = one_for_each<Node>(selectors, [this](const Datum& each) { return sole_node(each); });
  return found.empty() ? Selection(model_.graph()).nodes(selectors) : found;
}

Value* Editor::tensor(const Datum& selector) {
  const Values found = tensors(selector);
  return found.size() == 1 ? found.front() : Selection(model_.graph()).tensor(selector);
}

Node& Editor::node(const Datum& selector) {
  const std::vector<Node*> found = nodes(selector);
  return found.size() == 1 ? *found.front() : Selection(model_.graph()).node(selector);
}

size_t Editor::position(const Value* value) const {
  return value && value->producer() ? positions_.at(value->producer()) : 0;
}

std::vector<Node*> Editor::enter_new_nodes(const Values& values) {
  const auto through_new_nodes = [this](const Node& node) {
    return positions_.contains(&node) ? Values{} : operands_of(node);
  };
  const auto enter = [this](Value* value) {
    names().add(value);
    newest_value_ = std::max(newest_value_, value->id());
  };
  std::vector<Node*> added;
  for (Value* value : upstream(values, through_new_nodes)) {
    enter(value);
    if (value->producer() && !positions_.contains(value->producer())) added.push_back(value->producer());
  }
  added = without_repeats(std::move(added));
  std::ranges::sort(added, {}, &Node::id);
  for (Node* node : added) {
    size_t latest = 0;
    for (const Value* operand : operands_of(*node)) latest = std::max(latest, position(operand));
    positions_.emplace(node, latest);
    names().add(node);
    std::ranges::for_each(results_of(*node), enter);
  }
  return added;
}

bool Editor::keeps_order(const Node& node) const {
  // While no position is below a producer's, a cycle can only lie among nodes of one position.
  const size_t own = positions_.at(&node);
  const auto at_own_position = [&](const Node& other) {
    return positions_.at(&other) == own ? operands_of(other) : Values{};
  };
  return std::ranges::none_of(upstream(operands_of(node), at_own_position),
                              [&](const Value* value) { return position(value) > own || value->producer() == &node; });
}

}  // namespace onnxcut
