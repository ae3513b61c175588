#include "analysis/frontier.h"

#include <algorithm>

namespace onnxcut {
namespace {

/// The operands that carry data into a node on the host; none for a node of the network, which a cut never shortens.
Values host_operands(const Node& node, const Regions& regions) {
  Values operands = regions.role_of(node) != NodeRole::Host || reads_only_shape(node) ? Values{} : operands_of(node);
  std::erase_if(operands, [&regions](const Value* operand) { return !regions.is_data(operand); });
  return operands;
}

Values static_operands_of(const ValueSet& dynamic, const Graph& graph, const Regions& regions) {
  Values frontier;
  ValueSet seen;
  for (const Node* node : graph.nodes()) {
    if (std::ranges::none_of(node->outputs(), [&dynamic](const Value* value) { return dynamic.contains(value); }))
      continue;
    for (Value* operand : operands_of(*node)) {
      if (regions.is_data(operand) && !dynamic.contains(operand) && !operand->is_input() && seen.insert(operand).second)
        frontier.push_back(operand);
    }
  }
  return frontier;
}

/// Drops each tensor that the host computes from the others, such as the mask `scores > 0.05` beside the scores.
Values without_derived(Values frontier, const Graph& graph, const Regions& regions) {
  const ValueSet members(frontier.begin(), frontier.end());
  ValueSet derived;
  for (const Node* node : graph.nodes()) {
    const Values operands = host_operands(*node, regions);
    const auto is_available = [&](const Value* operand) {
      return members.contains(operand) || derived.contains(operand);
    };
    if (!operands.empty() && std::ranges::all_of(operands, is_available))
      derived.insert(node->outputs().begin(), node->outputs().end());
  }
  std::erase_if(frontier, [&derived](const Value* value) { return derived.contains(value); });
  return frontier;
}

/// The fewest tensors between the network and the frontier, and of those the latest: a minimum vertex cut, by
/// augmenting paths from the frontier's side.
class MinimumVertexCut {
 public:
  MinimumVertexCut(const Values& frontier, const Regions& regions)
      : values_(upstream(frontier, [&regions](const Node& node) { return host_operands(node, regions); })),
        edges_from_(2 * values_.size() + 2) {
    std::unordered_map<const Value*, size_t> places;
    for (const Value* value : values_) places.emplace(value, places.size());
    for (const Value* value : frontier) connect(source, entry_vertex(places.at(value)), unlimited);
    for (size_t i = 0; i < values_.size(); ++i) {
      connect(entry_vertex(i), entry_vertex(i) + 1, 1);
      const Values operands = values_[i]->producer() ? host_operands(*values_[i]->producer(), regions) : Values{};
      for (const Value* operand : operands) connect(entry_vertex(i) + 1, entry_vertex(places.at(operand)), unlimited);
      if (operands.empty()) connect(entry_vertex(i) + 1, sink, unlimited);
    }
  }

  /// Nothing where it has more than `most` tensors.
  Values find(size_t most) {
    for (size_t flow = 0; augment(); ++flow) {
      if (flow == most) return {};
    }
    Values cut;
    for (size_t i = 0; i < values_.size(); ++i) {
      if (parent_edges_[entry_vertex(i)] && !parent_edges_[entry_vertex(i) + 1]) cut.push_back(values_[i]);
    }
    return cut;
  }

 private:
  struct Edge {
    size_t to;
    int capacity;
  };
  static constexpr size_t source = 0, sink = 1;
  static constexpr int unlimited = 1 << 30;

  /// Each tensor is two consecutive vertices, joined by an edge of capacity 1.
  static size_t entry_vertex(size_t value) { return 2 * value + 2; }

  /// The reverse of edge e is edge e ^ 1.
  void connect(size_t from, size_t to, int capacity) {
    edges_from_[from].push_back(edges_.size());
    edges_.push_back({to, capacity});
    edges_from_[to].push_back(edges_.size());
    edges_.push_back({from, 0});
  }

  bool augment() {
    parent_edges_.assign(edges_from_.size(), std::nullopt);
    parent_edges_[source] = 0;
    for (std::vector<size_t> pending{source}; !pending.empty() && !parent_edges_[sink];) {
      const size_t at = pending.back();
      pending.pop_back();
      for (const size_t edge : edges_from_[at]) {
        if (edges_[edge].capacity == 0 || parent_edges_[edges_[edge].to]) continue;
        parent_edges_[edges_[edge].to] = edge;
        pending.push_back(edges_[edge].to);
      }
    }
    for (size_t at = sink; parent_edges_[sink] && at != source;) {
      const size_t edge = parent_edges_[at].value_or(0);
      --edges_[edge].capacity;
      ++edges_[edge ^ 1].capacity;
      at = edges_[edge ^ 1].to;
    }
    return parent_edges_[sink].has_value();
  }

  Values values_;
  std::vector<Edge> edges_;
  std::vector<std::vector<size_t>> edges_from_;
  std::vector<std::optional<size_t>> parent_edges_;  ///< The edge by which the last search reached each vertex.
};

}  // namespace

Values last_static_tensors(const Model& model, const Regions& regions, const ValueSet& dynamic) {
  constexpr size_t most_without_search = 3, most = 64;
  Values frontier = without_derived(static_operands_of(dynamic, model.graph(), regions), model.graph(), regions);
  if (frontier.size() > most_without_search) {
    // One slice of the scores for each class is better cut before it is sliced.
    const Values minimum_cut = MinimumVertexCut(frontier, regions).find(std::min(most, frontier.size() / 2));
    if (!minimum_cut.empty() && std::ranges::none_of(minimum_cut, &Value::is_input)) frontier = minimum_cut;
  }
  std::ranges::sort(frontier, {}, &Value::id);
  return frontier;
}

}  // namespace onnxcut
