#include "onnxcut/ir/graph.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/arena.h"
#include "onnxcut/base/error.h"

namespace onnxcut {
namespace {

template <class MaybeConstGraph>
std::vector<MaybeConstGraph*> with_subgraphs(MaybeConstGraph* graph) {
  std::vector<MaybeConstGraph*> all = {graph};
  for (size_t next = 0; next < all.size(); ++next) {
    for (const Node* node : all[next]->nodes()) std::ranges::copy(node->subgraphs(), std::back_inserter(all));
  }
  return all;
}

template <class MaybeConstGraph>
auto with_inner_nodes(MaybeConstGraph& graph) -> decltype(graph.nodes()) {
  decltype(graph.nodes()) all;
  for (auto* node : graph.nodes()) {
    for (Graph* subgraph : node->subgraphs()) std::ranges::copy(subgraph->all_nodes(), std::back_inserter(all));
    all.push_back(node);
  }
  return all;
}

enum SortMark : uint8_t { Unseen, Open, Placed };

}  // namespace

Graph& Arena::new_graph() {
  Graph& graph = graphs.emplace_back();
  graph.arena_ = this;
  graph.sink_ = &graph.add_node(Op::Return, {}, {}, 0);
  graph.nodes_.clear();
  return graph;
}

bool Graph::encloses(const Graph& other) const {
  const Graph* graph = &other;
  while (graph && graph != this) graph = graph->parent();
  return graph != nullptr;
}

Graph& Graph::new_subgraph() { return arena_->new_graph(); }

void Graph::note_edit() { ++arena_->edits; }

Value* Graph::new_value() {
  Value& value = arena_->values.emplace_back();
  value.id_ = arena_->values.size() - 1;
  value.graph_ = this;
  return &value;
}

Value* Graph::add_input(std::string input_name, Type type) {
  Value* value = new_value();
  value->name = std::move(input_name);
  value->facts.type = type;
  value->declared = std::move(type);
  value->is_input_ = true;
  inputs_.push_back(value);
  return value;
}

void Graph::set_inputs(Values inputs) {
  const Values old = std::exchange(inputs_, std::move(inputs));
  for (Value* value : old) value->is_input_ = false;
  for (Value* value : inputs_) {
    if (!value->declared.is_known()) value->declared = value->facts.type;
    value->is_input_ = true;
  }
  for (Value* value : old) {
    if (value->is_input_) continue;
    value->removed_ = !value->tensor_ && value->sparse.empty();
    if (value->tensor_) value->facts = {Type::of(*value->tensor_)};
    if (!value->removed_) initializers_.push_back(value);
  }
}

Values Graph::initializers() const {
  initializers_.insert(initializers_.end(), inputs_.begin(), inputs_.end());
  std::erase_if(initializers_, [this](const Value* value) {
    return value->removed_ || value->graph_ != this || (!value->tensor_ && value->sparse.empty());
  });
  std::ranges::sort(initializers_, {}, &Value::id);
  initializers_.erase(std::ranges::unique(initializers_).begin(), initializers_.end());
  return initializers_;
}

Value* Graph::add_initializer(Tensor tensor, std::string initializer_name) {
  Value* value = add_sparse_initializer({}, std::move(initializer_name));
  value->set_initializer(std::move(tensor));
  return value;
}

Value* Graph::add_sparse_initializer(std::string serialized, std::string initializer_name) {
  Value* value = initializers_.emplace_back(new_value());
  value->name = std::move(initializer_name);
  value->sparse = std::move(serialized);
  return value;
}

void Graph::remove_initializer(Value* value) {
  if (!value->uses_.empty()) throw std::logic_error(cat("the initializer ", quote(value->name), " is still read"));
  value->tensor_.reset();
  value->sparse.clear();
  value->removed_ = !value->is_input_;
}

void Graph::add_output(Value* value, Port port) {
  sink_->set_input(ports_.size(), value);
  ports_.push_back(std::move(port));
}

void Graph::erase_output(size_t index) {
  Values kept = outputs();
  kept.erase(kept.begin() + static_cast<ptrdiff_t>(index));
  ports_.erase(ports_.begin() + static_cast<ptrdiff_t>(index));
  sink_->set_inputs(kept);
}

void Graph::clear_outputs() {
  ports_.clear();
  sink_->set_inputs({});
}

std::vector<bool> Graph::outputs_needing_identity() const {
  std::unordered_map<const Value*, std::string_view> borne;
  for (const Value* input : inputs_) borne.emplace(input, input->name);
  // A value that already has the name of one of its ports keeps that one.
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (outputs()[i]->name == ports_[i].name) borne.emplace(outputs()[i], ports_[i].name);
  }
  std::vector<bool> needed;
  for (size_t i = 0; i < ports_.size(); ++i) {
    const Value* value = outputs()[i];
    const auto [entry, is_first] = borne.emplace(value, ports_[i].name);
    needed.push_back(value->graph_ != this ||
                     (!is_first && (entry->second != ports_[i].name || entry->second.empty())));
  }
  return needed;
}

std::vector<const Node*> Graph::nodes() const {
  const std::vector<Node*>& sorted = sorted_nodes();
  return {sorted.begin(), sorted.end()};
}

const std::vector<Node*>& Graph::sorted_nodes() const {
  if (sorted_at_ == arena_->edits) return nodes_;
  std::erase_if(nodes_, [this](const Node* node) { return node->removed_ || node->graph_ != this; });
  for (Node* node : nodes_) node->sort_mark_ = Unseen;
  std::vector<Node*> sorted;
  sorted.reserve(nodes_.size());
  // Depth first; an entry whose flag is set has had its producers placed.
  std::vector<std::pair<Node*, bool>> stack;
  const auto push_producers = [&](const Node& consumer, const Values& values) {
    for (size_t i = values.size(); i-- > 0;) {
      Node* producer = values[i] ? values[i]->producer_ : nullptr;
      if (!producer || producer->graph_ != this || producer->sort_mark_ == Placed) continue;
      if (producer->sort_mark_ == Open) throw InputError("the graph has a cycle through ", describe(consumer));
      stack.emplace_back(producer, false);
    }
  };
  for (Node* root : nodes_) {
    for (stack.emplace_back(root, false); !stack.empty();) {
      const auto [node, is_ready] = stack.back();
      stack.pop_back();
      if (is_ready) {
        node->sort_mark_ = Placed;
        sorted.push_back(node);
      } else if (node->sort_mark_ == Unseen) {
        node->sort_mark_ = Open;
        stack.emplace_back(node, true);
        push_producers(*node, node->captures());
        push_producers(*node, node->inputs_);
      }
    }
  }
  nodes_ = std::move(sorted);
  sorted_at_ = arena_->edits;
  return nodes_;
}

std::vector<Node*> Graph::all_nodes() { return with_inner_nodes(*this); }

std::vector<const Node*> Graph::all_nodes() const { return with_inner_nodes(*this); }

std::vector<Graph*> Graph::all_graphs() { return with_subgraphs(this); }

std::vector<const Graph*> Graph::all_graphs() const { return with_subgraphs(this); }

Node& Graph::add_node(Op op, const Values& inputs, Attributes attributes, size_t output_count) {
  Node& node = arena_->nodes.emplace_back();
  node.id_ = arena_->nodes.size() - 1;
  node.graph_ = this;
  node.op_ = op;
  node.set_inputs(inputs);
  node.attributes_.reserve(attributes.size());
  for (Attribute& attribute : attributes) node.set_attribute(std::move(attribute));
  while (node.outputs_.size() < output_count) node.add_output();
  nodes_.push_back(&node);
  return node;
}

void Graph::remove(Node& node) {
  if (node.is_used()) throw std::logic_error(cat(describe(node), " is removed while it is still read"));
  for (Graph* subgraph : node.subgraphs()) {
    if (subgraph->owner_ == &node) subgraph->dissolve();
  }
  node.set_inputs({});
  node.attributes_ = {};
  node.removed_ = true;
  for (Value* output : node.outputs_) {
    if (output) output->removed_ = true;
  }
}

void Graph::dissolve() {
  clear_outputs();
  const std::vector<Node*> doomed = nodes();
  for (size_t i = doomed.size(); i-- > 0;) remove(*doomed[i]);
  for (Value* value : initializers()) remove_initializer(value);
  set_inputs({});
}

void Graph::adopt(Node& node) {
  note_edit();
  node.graph_ = this;
  for (Value* output : node.outputs_) {
    if (output) output->graph_ = this;
  }
  nodes_.push_back(&node);
}

void Graph::adopt(Value* initializer) {
  initializer->graph_ = this;
  initializers_.push_back(initializer);
}

void Graph::remove_dead_code() {
  const std::vector<Node*> sorted = nodes();
  for (size_t i = sorted.size(); i-- > 0;) {
    if (!sorted[i]->is_used()) remove(*sorted[i]);
    for (Graph* subgraph : sorted[i]->subgraphs()) subgraph->remove_dead_code();
  }
  for (Value* value : initializers()) {
    if (value->uses_.empty() && !value->is_input_) remove_initializer(value);
  }
}

}  // namespace onnxcut
