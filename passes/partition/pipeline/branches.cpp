#include "partition/pipeline/branches.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/messages.h"
#include "cut/end_types.h"

namespace onnxcut::pipeline {
namespace {

using StageOf = std::unordered_map<const Node*, size_t>;

/// Smaller constants, such as an epsilon or a shape, say nothing of which layer reads them.
constexpr size_t least_weight = 64;

struct Branch {
  std::string attribute;
  Graph* graph = nullptr;
  StageOf stages;

  /// Null for a value that none of its stages makes.
  const size_t* stage_of(const Value* value) const {
    return stages.contains(value->producer()) ? &stages.at(value->producer()) : nullptr;
  }

  void place(const std::vector<Node*>& nodes, const std::vector<size_t>& ends) {
    for (size_t i = 0; i < nodes.size(); ++i) stages[nodes[i]] = std::ranges::upper_bound(ends, i) - ends.begin();
  }
};

/// Throws RequestError where it has too few places to cut.
void balance(Branch& branch, size_t count, const ValueSet& varying, const Traffic& traffic) {
  Schedule schedule(*branch.graph, varying);
  schedule.add_stage(branch.graph->outputs());
  branch.place(schedule.nodes(), balanced_ends(schedule.nodes(), count, varying, traffic));
}

/// Gives the nodes of `other` the stages that `leader` has given to their weights and outputs. Returns whether they
/// share any weight.
bool follow(const Branch& leader, Branch& other, size_t count, const ValueSet& varying) {
  std::unordered_map<const Value*, size_t> last_stage_of_weight;
  for (const Node* node : leader.graph->nodes()) {
    if (!leader.stages.contains(node)) continue;
    for (const Value* weight : weights_of(*node, varying)) {
      size_t& last = last_stage_of_weight[weight];
      last = std::max(last, leader.stages.at(node));
    }
  }
  std::vector<Values> needed(count);
  for (const Node* node : other.graph->nodes()) {
    const Values results = results_of(*node);
    if (results.empty() || !varying.contains(results.front())) continue;
    std::optional<size_t> stage;
    for (const Value* weight : weights_of(*node, varying)) {
      if (last_stage_of_weight.contains(weight) && weight->constant()->byte_size() >= least_weight)
        stage = std::max(stage.value_or(0), last_stage_of_weight.at(weight));
    }
    if (stage) needed[*stage].push_back(results.front());
  }
  const bool shares_weights = !std::ranges::all_of(needed, &Values::empty);
  for (size_t i = 0; i < other.graph->outputs().size(); ++i) {
    const size_t* stage = leader.stage_of(leader.graph->outputs()[i]);
    needed[stage ? *stage : count - 1].push_back(other.graph->outputs()[i]);
  }
  Schedule schedule(*other.graph, varying);
  for (const Values& values : needed) schedule.add_stage(values);
  other.place(schedule.nodes(), schedule.ends());
  return shares_weights;
}

Node* owner_in(const Graph& graph, Node* node) {
  while (node && &node->graph() != &graph) node = node->graph().owner();
  return node;
}

class IfDivider {
 public:
  IfDivider(Node& whole, std::array<Branch, 2> branches, size_t count) : whole_(whole), branches_(std::move(branches)) {
    for (size_t stage = 0; stage < count; ++stage) {
      Node& node = whole.graph().add_node(Op::If, whole.inputs(), {}, 0);
      node.name = whole.name.empty() ? "" : cat(whole.name, '.', stage);
      for (const Branch& branch : branches_) {
        Graph& graph = whole.graph().new_subgraph();
        graph.name = cat(branch.graph->name, '.', stage);
        node.set_attribute({branch.attribute, &graph});
      }
      ifs_.push_back(&node);
    }
  }

  std::vector<Node*> run() && {
    for (Value* result : results_of(whole_)) move_output(*result);
    for (size_t side = 0; side < 2; ++side) move_nodes(side);
    whole_.graph().remove(whole_);
    return ifs_;
  }

 private:
  Graph& graph_of(size_t stage, size_t side) const { return *ifs_[stage]->get_graph(branches_.at(side).attribute); }

  void move_output(Value& result) {
    std::optional<size_t> stage;
    for (const Branch& branch : branches_) {
      if (const size_t* own = branch.stage_of(branch.graph->outputs()[result.index()]))
        stage = std::max(stage.value_or(0), *own);
    }
    const size_t chosen = stage.value_or(ifs_.size() - 1);
    for (size_t side = 0; side < 2; ++side) {
      const Graph& old = *branches_.at(side).graph;
      graph_of(chosen, side).add_output(old.outputs()[result.index()], old.ports()[result.index()]);
    }
    Value* moved = ifs_[chosen]->add_output();
    moved->name = std::exchange(result.name, {});
    moved->declared = result.declared;
    result.replace_uses_with(moved);
  }

  void move_nodes(size_t side) {
    const Branch& branch = branches_.at(side);
    const std::vector<Node*> nodes = branch.graph->nodes();
    branch.graph->clear_outputs();
    for (Value* constant : branch.graph->initializers()) whole_.graph().adopt(constant);
    for (Node* node : nodes)
      (branch.stages.contains(node) ? graph_of(branch.stages.at(node), side) : whole_.graph()).adopt(*node);
    for (const Node* node : nodes) {
      if (!branch.stages.contains(node)) continue;
      for (Value* value : results_of(*node)) export_if_used_later(*value, branch.stages.at(node), side);
    }
  }

  /// Makes the value an output of its If, if a later one reads it.
  void export_if_used_later(Value& value, size_t stage, size_t side) {
    std::vector<Use> later = value.uses();
    std::erase_if(later, [&](const Use& use) { return owner_in(whole_.graph(), use.node) == ifs_[stage]; });
    if (later.empty()) return;
    Type type = value.facts.type;
    fill_in(type, value.declared);
    if (!type.shape || type.dtype == DType::Undefined)
      throw RequestError(quote(value.name), " would cross a cut, and its type cannot be inferred");
    // The other branch keeps the fixed sizes if it can, so that they stay known after the If.
    Ints sizes;
    for (const Dim& size : *type.shape) sizes.push_back(size.constant().value_or(0));
    constexpr int64_t most_zeros = 64;
    if (element_count(sizes) > most_zeros) sizes.front() = 0;
    Graph& other = graph_of(stage, 1 - side);
    const Tensor empty = type.dtype == DType::String
                             ? Tensor::from_strings(sizes, std::vector<std::string>(element_count(sizes)))
                             : Tensor(type.dtype, sizes, std::string(byte_size(type.dtype, sizes), '\0'));
    other.add_output(other.add_initializer(empty), {{}, Type::of(empty)});
    Value* crossing = ifs_[stage]->add_output();
    crossing->name = cat(branches_.at(side).attribute, '/',
                         value.name.empty() ? cat(value.producer()->op_type(), '_', value.id()) : value.name);
    for (const Use& use : later) use.node->set_input(use.index, crossing);
    graph_of(stage, side).add_output(&value, {value.name, Type{type.dtype}});
  }

  Node& whole_;
  std::array<Branch, 2> branches_;
  std::vector<Node*> ifs_;
};

}  // namespace

std::vector<Node*> divide_if(Node& whole, size_t count, const ValueSet& varying, const Traffic& traffic) {
  std::array<Branch, 2> branches{
      {{"then_branch", whole.get_graph("then_branch")}, {"else_branch", whole.get_graph("else_branch")}}};
  // The branch with a KV cache leads, since it runs for every token. Otherwise the heavier one does.
  const auto priority = [&](const Branch& branch) {
    std::pair<bool, double> priority;
    for (const Node* node : branch.graph->nodes()) {
      priority.first |= traffic.is_inside_attention(node->output());
      priority.second += bytes_of(weights_of(*node, varying));
    }
    return priority;
  };
  if (priority(branches[0]) < priority(branches[1])) std::swap(branches[0], branches[1]);
  balance(branches[0], count, varying, traffic);
  try {
    if (!follow(branches[0], branches[1], count, varying)) balance(branches[1], count, varying, traffic);
  } catch (const RequestError&) {  // NOLINT(bugprone-empty-catch): a branch too light to balance keeps the stages of
                                   // its outputs
  }
  return IfDivider(whole, std::move(branches), count).run();
}

}  // namespace onnxcut::pipeline
