#include "onnxcut/recipe/select.h"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "base/messages.h"
#include "onnxcut/base/remedy.h"
#include "recipe/repeats.h"
#include "recipe/validate.h"

namespace onnxcut {
namespace {

using Nodes = std::vector<Node*>;
constexpr std::string_view op_prefix = "op:";

std::optional<std::string> as_name(const Datum& selector) {
  if (const auto* number = selector.as<int64_t>()) return cat(*number);
  if (const auto* text = selector.as<std::string>()) return *text;
  return std::nullopt;
}

std::optional<int64_t> integer_at(const Datum& conditions, std::string_view key) {
  const Datum* value = conditions.find(key);
  return value ? std::optional(*value->as<int64_t>()) : std::nullopt;
}

std::string spell(const Datum& selector) {
  const auto name = as_name(selector);
  return name ? quote(*name) : excerpt(selector);
}

/// The operator type that the selector asks for, if any.
std::optional<std::string> wanted_op(const Datum& selector) {
  if (const Datum* op = selector.find("op")) return as_name(*op);
  const auto name = as_name(selector);
  return name && name->starts_with(op_prefix) ? std::optional(name->substr(op_prefix.size())) : std::nullopt;
}

Nodes of_type(Nodes nodes, const std::string& type) {
  const auto pattern = NamePattern::parse(type);
  std::erase_if(nodes,
                [&](Node* node) { return pattern ? !pattern->matches(node->op_type()) : node->op_type() != type; });
  return nodes;
}

template <class T>
std::unordered_set<const T*> set_of(const std::vector<T*>& items) {
  return {items.begin(), items.end()};
}

template <class T>
std::vector<T*> pick_nth(std::vector<T*> items, const Datum& conditions) {
  const auto nth = integer_at(conditions, "nth");
  if (!nth) return items;
  const int64_t index = *nth < 0 ? *nth + std::ssize(items) : *nth;
  if (index < 0 || index >= std::ssize(items)) return {};
  return {items[index]};
}

bool is_read_by(const Value* value, const std::unordered_set<const Node*>& consumers,
                std::optional<int64_t> slot = {}) {
  return value && std::ranges::any_of(value->uses(), [&](const Use& use) {
           return consumers.contains(use.node) && (!slot || *slot == use.index);
         });
}

std::string label(const Value* value) { return value->name; }
std::string label(const Node* node) { return node->name.empty() && node->output() ? node->output()->name : node->name; }

template <class T>
T* only(const std::vector<T*>& found, const Datum& selector, std::string_view noun) {
  if (found.size() == 1) return found.front();
  std::vector<std::string> names;
  for (const T* item : found) names.push_back(label(item));
  const Datum::List items = selector.items();
  throw InputError(spell(items.size() == 1 ? items.front() : selector), " matches ", count_of(found.size(), noun),
                   " where one is needed: ", quote_some(names));
}

/// The parts of a text between commas and spaces.
std::vector<std::string> names_in(const std::string& text) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(", ", start), text.size());
    if (end > start) parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

}  // namespace

void check_selector(const Datum& selector, Selects what) {
  if (const auto name = as_name(selector)) {
    if (name->empty()) throw InputError("a name cannot be empty");
    NamePattern::parse(*name);
    return;
  }
  if (!selector.as<Datum::Map>() || selector.as<Datum::Map>()->empty()) {
    throw InputError(R"(takes a name, "re:PATTERN", "op:TYPE" or an object of conditions, not )", excerpt(selector));
  }
  std::vector<std::string> keys{"name", "op", "producer", "consumer", "nth"};
  if (what == Selects::Tensors) keys.insert(keys.end(), {"input", "output"});
  for (const Datum::Entry& entry : check_keys(selector, keys)) {
    in_place(quote(entry.key), [&] {
      if (entry.key == "producer" || entry.key == "consumer") return check_selector(entry.value, Selects::Nodes);
      if (entry.key == "name" || entry.key == "op") {
        if (!as_name(entry.value)) throw InputError("takes text, not ", excerpt(entry.value));
        return check_selector(entry.value, what);
      }
      if (!entry.value.as<int64_t>()) throw InputError("takes an integer, not ", excerpt(entry.value));
    });
  }
  if (selector.find("input") && !selector.find("consumer")) throw InputError("'input' needs a 'consumer'");
}

Selection::Selection(Graph& graph) : graph_(&graph), tensors_(graph.inputs()), nodes_(graph.all_nodes()) {
  for (Value* value : graph.initializers()) {
    if (!value->is_input()) tensors_.push_back(value);
  }
  for (Node* node : nodes_) {
    if (!node->name.empty()) nodes_by_name_[node->name].push_back(node);
    if (&node->graph() != graph_) continue;
    for (Value* output : node->outputs()) {
      if (output) tensors_.push_back(output);
    }
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i)
    tensor_by_name_.emplace(graph.ports()[i].name, graph.outputs()[i]);
  for (Value* value : tensors_) {
    if (!value->name.empty()) tensor_by_name_.emplace(value->name, value);
  }
}

Values Selection::tensors_named(const std::string& name) const {
  if (const auto found = tensor_by_name_.find(name); found != tensor_by_name_.end()) return {found->second};
  const auto pattern = NamePattern::parse(name);
  if (!pattern) return {};
  Values found = tensors_;
  std::erase_if(found, [&](Value* value) { return value->name.empty() || !pattern->matches(value->name); });
  return found;
}

Nodes Selection::nodes_named(const std::string& name) const {
  if (const auto found = nodes_by_name_.find(name); found != nodes_by_name_.end()) return found->second;
  const auto pattern = NamePattern::parse(name);
  if (!pattern) return {};
  Nodes found = nodes_;
  std::erase_if(found, [&](Node* node) { return node->name.empty() || !pattern->matches(node->name); });
  return found;
}

Values Selection::find_tensors(const Datum& selector) const {
  const auto name = as_name(selector);
  if (!name) return filter_tensors(selector);
  Values found = tensors_named(*name);
  if (!found.empty()) return found;
  for (const Node* node : find_nodes(selector)) {
    if (&node->graph() == graph_) found.insert(found.end(), node->outputs().begin(), node->outputs().end());
  }
  std::erase(found, nullptr);
  return without_repeats(std::move(found));
}

Nodes Selection::find_nodes(const Datum& selector) const {
  const auto name = as_name(selector);
  if (!name) return filter_nodes(selector);
  Nodes found = nodes_named(*name);
  if (!found.empty()) return found;
  for (const Value* value : tensors_named(*name)) found.push_back(value->producer());
  if (const auto type = wanted_op(selector); type && found.empty()) return of_type(nodes_, *type);
  std::erase(found, nullptr);
  return without_repeats(std::move(found));
}

Values Selection::filter_tensors(const Datum& conditions) const {
  const Datum* name = conditions.find("name");
  Values found = name ? find_tensors(*name) : tensors_;
  const auto keep_made_by = [&found](const Nodes& nodes) {
    const auto producers = set_of(nodes);
    std::erase_if(found, [&](Value* value) { return !producers.contains(value->producer()); });
  };
  if (const auto type = wanted_op(conditions)) keep_made_by(of_type(nodes_, *type));
  if (const Datum* producer = conditions.find("producer")) keep_made_by(nodes(*producer));
  if (const auto slot = integer_at(conditions, "output")) {
    std::erase_if(found, [&](Value* value) { return !value->producer() || std::cmp_not_equal(value->index(), *slot); });
  }
  if (const Datum* consumer = conditions.find("consumer")) {
    const auto consumers = set_of(nodes(*consumer));
    std::erase_if(found, [&](Value* value) { return !is_read_by(value, consumers, integer_at(conditions, "input")); });
  }
  return pick_nth(std::move(found), conditions);
}

Nodes Selection::filter_nodes(const Datum& conditions) const {
  const Datum* name = conditions.find("name");
  Nodes found = name ? find_nodes(*name) : nodes_;
  if (const auto type = wanted_op(conditions)) found = of_type(std::move(found), *type);
  if (const Datum* producer = conditions.find("producer")) {
    const auto producers = set_of(nodes(*producer));
    std::erase_if(found, [&](Node* node) {
      return std::ranges::none_of(node->inputs(),
                                  [&](Value* input) { return input && producers.contains(input->producer()); });
    });
  }
  if (const Datum* consumer = conditions.find("consumer")) {
    const auto consumers = set_of(nodes(*consumer));
    std::erase_if(found, [&](Node* node) {
      return std::ranges::none_of(node->outputs(), [&](Value* output) { return is_read_by(output, consumers); });
    });
  }
  return pick_nth(std::move(found), conditions);
}

void Selection::refuse_miss(const Datum& selector, Selects what) const {
  const std::string miss = cat(what == Selects::Tensors ? "no tensor" : "no node", " matches ", spell(selector));
  if (const auto type = wanted_op(selector); type && of_type(nodes_, *type).empty()) {
    std::set<std::string> types;
    for (const Node* node : nodes_) types.emplace(node->op_type());
    throw InputError("the model has no ", quote(*type), " node", did_you_mean(*type, {types.begin(), types.end()}));
  }
  const auto name = as_name(selector);
  if (!name) throw InputError(miss);
  if (!tensors_named(*name).empty()) throw InputError(quote(*name), " is an input or a constant, which no node makes");

  std::vector<std::string> names;
  for (const Port& port : graph_->ports()) names.push_back(port.name);
  for (const Value* value : tensors_) names.push_back(value->name);
  for (const Node* node : nodes_) {
    const auto bears_name = [&](const Value* output) { return output && output->name == *name; };
    if (&node->graph() != graph_ && (node->name == *name || std::ranges::any_of(node->outputs(), bears_name))) {
      const Node& owner = *node->graph().owner();
      const std::string reason = cat(quote(*name), " lies inside ", describe(owner), ", not in the main graph");
      if (owner.op() != Op::If || &owner.graph() != graph_ || owner.input(0)->name.empty()) throw InputError(reason);
      throw Remediable<InputError>(
          reason,
          {{"First make a model of one branch", remedy::SetParameter{"tensor", owner.input(0)->name, "set_constant"}},
           {"With true or false for the branch", remedy::SetParameter{"value", "true"}}});
    }
    names.push_back(node->name);
  }
  if (NamePattern::parse(*name) || wanted_op(selector)) throw InputError(miss);
  std::unordered_set<std::string> seen{""};
  std::erase_if(names, [&](const std::string& candidate) { return !seen.insert(candidate).second; });
  const std::string unknown = cat("no tensor or node is named ", quote(*name));
  if (const std::vector<std::string> parts = names_in(*name); !parts.empty() && seen.contains(parts.front()))
    throw Remediable<InputError>(unknown, "Give each name on its own", remedy::SeparateNames{parts});
  if (const std::string near = did_you_mean(*name, names); !near.empty()) throw InputError(unknown, near);
  if (name->ends_with(".onnx"))
    throw Remediable<InputError>(unknown, "If it is the file to write, say so", remedy::WriteTo{*name});
  throw Remediable<InputError>(unknown, "This lists names", remedy::FindNames{});
}

Values Selection::tensors(const Datum& selectors) const {
  Values all;
  for (const Datum& selector : selectors.items()) {
    check_selector(selector, Selects::Tensors);
    const Values found = find_tensors(selector);
    if (found.empty()) refuse_miss(selector, Selects::Tensors);
    all.insert(all.end(), found.begin(), found.end());
  }
  return without_repeats(std::move(all));
}

Nodes Selection::nodes(const Datum& selectors) const {
  Nodes all;
  for (const Datum& selector : selectors.items()) {
    check_selector(selector, Selects::Nodes);
    const Nodes found = find_nodes(selector);
    if (found.empty()) refuse_miss(selector, Selects::Nodes);
    all.insert(all.end(), found.begin(), found.end());
  }
  return without_repeats(std::move(all));
}

Value* Selection::tensor(const Datum& selector) const { return only(tensors(selector), selector, "tensor"); }
Node& Selection::node(const Datum& selector) const { return *only(nodes(selector), selector, "node"); }

}  // namespace onnxcut
