#include "io/names.h"

#include "io/saved_types.h"
#include "onnxcut/base/error.h"

namespace onnxcut::io {
namespace {

std::string stem_of(const Value& value) {
  if (!value.name.empty()) return value.name;
  const Node* producer = value.producer();
  if (!producer) return value.is_input() ? "input" : "const";
  return producer->name.empty() ? std::string(producer->op_type()) : cat(producer->name, "_output_", value.index());
}

}  // namespace

bool NameSet::claim(std::string_view name) {
  if (name.empty() || !taken_.insert(name).second) return false;
  claimed_.push_back(name);
  return true;
}

std::string_view NameSet::claim_like(std::string_view stem) {
  std::string& name = made_.emplace_back(stem);
  while (!claim(name)) name = cat(stem, '_', ++last_suffix_[std::string(stem)]);
  return name;
}

void NameSet::truncate(size_t count) {
  for (; claimed_.size() > count; claimed_.pop_back()) taken_.erase(claimed_.back());
}

ValueNames::Scope::Scope(ValueNames& names, const Graph& graph, const std::vector<const Node*>& nodes,
                         bool is_interface)
    : names_(names), outer_count_(names.set_.size()) {
  for (const Value* input : graph.inputs()) {
    const bool is_free = names.set_.claim(input->name);
    if (!is_free && is_interface && !input->name.empty())
      throw RequestError("two inputs are named ", quote(input->name));
    const bool keeps_name = is_free || (belongs_to_unknown_operator(graph) && !input->name.empty());
    names.assign(input, keeps_name ? std::string_view(input->name) : names.set_.claim_like(stem_of(*input)));
  }
  name_outputs(graph, is_interface);

  // Those that can keep their names come first, so that no made-up name takes one away.
  std::vector<const Value*> unnamed;
  const auto keep_name = [&](const Value* value) {
    if (!value || !names.of(value).empty()) return;
    if (names.set_.claim(value->name)) return names.assign(value, value->name);
    unnamed.push_back(value);
  };
  for (const Value* initializer : graph.initializers()) keep_name(initializer);
  for (const Node* node : nodes) {
    for (const Value* output : node->outputs()) keep_name(output);
  }
  for (const Value* value : unnamed) names.assign(value, names.set_.claim_like(stem_of(*value)));
}

void ValueNames::Scope::name_outputs(const Graph& graph, bool is_interface) {
  const std::vector<bool> needs_identity = graph.outputs_needing_identity();
  for (size_t i = 0; i < needs_identity.size(); ++i) {
    const Value* value = graph.outputs()[i];
    const std::string& wanted = graph.ports()[i].name;
    const auto earlier = output_values_.find(wanted);
    const bool keeps_name = belongs_to_unknown_operator(graph) && !wanted.empty();
    if ((is_interface || keeps_name) && earlier != output_values_.end() && earlier->second == value) {
      outputs_.push_back({wanted});  // one output, listed twice
      continue;
    }
    std::string_view name = needs_identity[i] ? std::string_view() : names_.of(value);
    if (name.empty()) {
      if (keeps_name) names_.set_.claim(wanted);
      name = keeps_name ? std::string_view(wanted) : names_.set_.claim_like(wanted.empty() ? stem_of(*value) : wanted);
      if (!needs_identity[i]) names_.assign(value, name);
    }
    if (is_interface && !wanted.empty() && name != wanted) {
      throw RequestError("output ", quote(wanted), " has the name of another input or output");
    }
    outputs_.push_back({name, needs_identity[i]});
    output_values_.emplace(name, value);
  }
}

bool ValueNames::Scope::is_output(const Value* value) const {
  return value->is_output() && output_values_.contains(names_.of(value));
}

std::string_view ValueNames::of(const Value* value) const {
  return value && value->id() < by_id_.size() ? by_id_[value->id()] : std::string_view();
}

void ValueNames::assign(const Value* value, std::string_view name) {
  if (value->id() >= by_id_.size()) by_id_.resize(value->id() + 1);
  by_id_[value->id()] = name;
}

std::vector<std::string> unique_node_names(const std::vector<const Node*>& nodes) {
  NameSet set;
  std::vector<std::string> names(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (set.claim(nodes[i]->name)) names[i] = nodes[i]->name;
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (names[i] != nodes[i]->name) names[i] = set.claim_like(nodes[i]->name);
  }
  return names;
}

}  // namespace onnxcut::io
