#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/arena.h"
#include "onnxcut/base/text.h"
#include "onnxcut/ir/graph.h"
#include "onnxcut/ir/model.h"
#include "onnxcut/ir/registry.h"

namespace onnxcut {
namespace {

std::span<Graph* const> graphs_in(const Attribute& attribute) {
  if (const auto* one = std::get_if<Graph*>(&attribute.value)) return {one, 1};
  if (const auto* many = std::get_if<std::vector<Graph*>>(&attribute.value)) return *many;
  return {};
}

template <class T>
T value_or(const T* found, T fallback) {
  if (found) return *found;
  return fallback;
}

template <class T>
T given_or_default(const Node& node, std::string_view name) {
  return value_or(std::get_if<T>(node.attribute_or_default(name)), T{});
}

}  // namespace

OperatorId Node::operator_id() const {
  return other_ ? *other_ : OperatorId{operator_of(op_).domain, std::string(to_string(op_)), {}};
}

int64_t Node::opset() const {
  const Model& model = *graph_->arena_->model;
  const Graph* root = graph_;
  while (!model.functions.empty() && root->owner()) root = root->parent();
  const auto function =
      root == &model.graph() ? model.functions.end() : std::ranges::find(model.functions, root, &Function::body);
  const Operator& row = operator_of(op_);
  for (const auto& [domain, version] : function == model.functions.end() ? model.opsets : function->opsets) {
    if (domain == (other_ ? other_->domain : row.domain)) return version;
  }
  return row.opset;
}

void Node::set_op(Op op) {
  op_ = op;
  other_.reset();
}

void Node::set_op(OperatorId id) {
  op_ = Op::Other;
  other_ = std::make_unique<OperatorId>(std::move(id));
}

void Node::detach_input(size_t index) {
  Value* old = std::exchange(inputs_[index], nullptr);
  if (!old) return;
  const Use moved = old->uses_.back();
  old->uses_[use_slots_[index]] = moved;
  moved.node->use_slots_[moved.index] = use_slots_[index];
  old->uses_.pop_back();
  if (op_ == Op::Return) --old->output_uses_;
}

void Node::set_input(size_t index, Value* value) {
  graph_->note_edit();
  if (index >= inputs_.size()) {
    inputs_.resize(index + 1);
    use_slots_.resize(index + 1);
  }
  detach_input(index);
  if (!value) return;
  inputs_[index] = value;
  use_slots_[index] = value->uses_.size();
  value->uses_.push_back({this, static_cast<uint32_t>(index)});
  if (op_ == Op::Return) ++value->output_uses_;
}

void Node::set_inputs(const Values& values) {
  graph_->note_edit();
  const Values wanted = values;  // NOLINT(performance-unnecessary-copy-initialization): it may be inputs_ itself
  for (size_t i = 0; i < inputs_.size(); ++i) detach_input(i);
  inputs_.resize(wanted.size());
  use_slots_.resize(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) set_input(i, wanted[i]);
}

Value* Node::add_output() {
  Value* value = graph_->new_value();
  value->producer_ = this;
  value->index_ = outputs_.size();
  outputs_.push_back(value);
  return value;
}

void Node::omit_output(size_t index) {
  Value* value = outputs_.at(index);
  if (!value) return;
  if (!value->uses_.empty()) throw std::logic_error(cat("an output of ", describe(*this), " is still read"));
  value->removed_ = true;
  outputs_[index] = nullptr;
}

void Node::erase_output(size_t index) {
  omit_output(index);
  outputs_.erase(outputs_.begin() + static_cast<ptrdiff_t>(index));
  for (size_t i = index; i < outputs_.size(); ++i) {
    if (outputs_[i]) outputs_[i]->index_ = i;
  }
}

bool Node::is_used() const {
  return std::ranges::any_of(outputs_, [](const Value* value) { return value && !value->uses().empty(); });
}

const Attribute* Node::attribute(std::string_view attribute_name) const {
  const auto found = std::ranges::find(attributes_, attribute_name, &Attribute::name);
  return found == attributes_.end() ? nullptr : &*found;
}

const AttributeValue* Node::attribute_or_default(std::string_view attribute_name) const {
  if (const Attribute* given = attribute(attribute_name)) return &given->value;
  // Few defaults depend on the opset, and finding it may take a search among the functions.
  const bool varies = std::ranges::count(operator_of(op_).defaults, attribute_name, &AttributeDefault::name) > 1;
  return default_of(op_, attribute_name, varies ? opset() : 0);
}

int64_t Node::get_int(std::string_view attribute_name) const {
  return given_or_default<int64_t>(*this, attribute_name);
}

float Node::get_float(std::string_view attribute_name) const { return given_or_default<float>(*this, attribute_name); }

std::string Node::get_string(std::string_view attribute_name) const {
  return given_or_default<std::string>(*this, attribute_name);
}

Ints Node::get_ints(std::string_view attribute_name) const { return given_or_default<Ints>(*this, attribute_name); }

int64_t Node::get_int(std::string_view attribute_name, int64_t fallback) const {
  return value_or(find<int64_t>(attribute_name), fallback);
}

float Node::get_float(std::string_view attribute_name, float fallback) const {
  return value_or(find<float>(attribute_name), fallback);
}

std::string Node::get_string(std::string_view attribute_name, std::string_view fallback) const {
  return value_or(find<std::string>(attribute_name), std::string(fallback));
}

Ints Node::get_ints(std::string_view attribute_name, Ints fallback) const {
  return value_or(find<Ints>(attribute_name), std::move(fallback));
}

Graph* Node::get_graph(std::string_view attribute_name) const {
  return value_or<Graph*>(find<Graph*>(attribute_name), nullptr);
}

void Node::set_attribute(Attribute attribute) {
  const auto slot = std::ranges::find(attributes_, attribute.name, &Attribute::name);
  for (Graph* graph : graphs_in(attribute)) {
    graph->owner_ = this;
    may_have_subgraphs_ = true;
    graph_->note_edit();
  }
  if (slot == attributes_.end()) {
    attributes_.push_back(std::move(attribute));
    return;
  }
  const Attribute old = std::exchange(*slot, std::move(attribute));
  for (Graph* graph : graphs_in(old)) {
    if (graph->owner_ == this && std::ranges::count(graphs_in(*slot), graph) == 0) graph->dissolve();
  }
}

void Node::erase_attribute(std::string_view attribute_name) {
  const auto slot = std::ranges::find(attributes_, attribute_name, &Attribute::name);
  if (slot == attributes_.end()) return;
  for (Graph* graph : graphs_in(*slot)) {
    if (graph->owner_ == this) graph->dissolve();
  }
  attributes_.erase(slot);
}

std::vector<Graph*> Node::subgraphs() const {
  std::vector<Graph*> graphs;
  if (!may_have_subgraphs_) return graphs;
  for (const Attribute& attribute : attributes_) std::ranges::copy(graphs_in(attribute), std::back_inserter(graphs));
  return graphs;
}

Values Node::captures() const {
  Values captured;
  std::vector<Graph*> pending = subgraphs();
  if (pending.empty()) return captured;
  std::unordered_set<const Graph*> inner;
  std::unordered_set<const Value*> seen;
  const auto scan = [&](const Node& consumer) {
    for (Value* value : consumer.inputs_) {
      if (value && !inner.contains(value->graph_) && seen.insert(value).second) captured.push_back(value);
    }
    std::ranges::copy(consumer.subgraphs(), std::back_inserter(pending));
  };
  for (size_t next = 0; next < pending.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows
    const Graph* graph = pending[next];
    inner.insert(graph);
    for (const Node* node : graph->nodes_) {
      if (!node->removed_ && node->graph_ == graph) scan(*node);
    }
    scan(*graph->sink_);
  }
  return captured;
}

std::string describe(const Node& node) {
  const std::string kind = printable(node.op_type());
  if (!node.name.empty()) return cat(kind, " node ", quote(node.name));
  const auto named =
      std::ranges::find_if(node.outputs(), [](const Value* value) { return value && !value->name.empty(); });
  return named == node.outputs().end() ? cat("an unnamed ", kind, " node")
                                       : cat("the ", kind, " node that gives ", quote((*named)->name));
}

}  // namespace onnxcut
