#include <algorithm>
#include <unordered_map>

#include "inspect/analysis.h"

namespace onnxcut::inspection {
namespace {

/// The operands that carry data into a static tensor; none for a layer's result, since a cut never goes before one.
Values light_operands(const Node& node, const Analysis& analysis) {
  Values operands = is_layer(node) || reads_only_shape(node) ? Values{} : operands_of(node);
  std::erase_if(operands, [&analysis](const Value* operand) { return !analysis.data.contains(operand); });
  return operands;
}

Values read_by_region(const Analysis& analysis) {
  Values frontier;
  ValueSet seen;
  for (const Node* node : analysis.model.graph().nodes()) {
    if (std::ranges::none_of(node->outputs(),
                             [&analysis](const Value* value) { return analysis.region.contains(value); }))
      continue;
    for (Value* operand : operands_of(*node)) {
      if (analysis.data.contains(operand) && !analysis.region.contains(operand) && !operand->is_input() &&
          seen.insert(operand).second) {
        frontier.push_back(operand);
      }
    }
  }
  return frontier;
}

/// Drops what follows from the others without a layer, as the mask `scores > 0.05` does from the scores.
Values without_derived(Values frontier, const Analysis& analysis) {
  const ValueSet members(frontier.begin(), frontier.end());
  ValueSet derived;
  for (const Node* node : analysis.model.graph().nodes()) {
    const Values operands = light_operands(*node, analysis);
    const auto is_at_hand = [&](const Value* operand) {
      return members.contains(operand) || derived.contains(operand);
    };
    if (!operands.empty() && std::ranges::all_of(operands, is_at_hand))
      derived.insert(node->outputs().begin(), node->outputs().end());
  }
  std::erase_if(frontier, [&derived](const Value* value) { return derived.contains(value); });
  return frontier;
}

/// The fewest tensors between the layers and the frontier, and of those the latest: a minimum vertex cut, by
/// augmenting paths from the frontier's side.
class NarrowestCut {
 public:
  NarrowestCut(const Values& frontier, const Analysis& analysis)
      : values_(upstream(frontier, [&analysis](const Node& node) { return light_operands(node, analysis); })),
        leaving_(2 * values_.size() + 2) {
    std::unordered_map<const Value*, size_t> places;
    for (const Value* value : values_) places.emplace(value, places.size());
    for (const Value* value : frontier) connect(start, near_side(places.at(value)), wide);
    for (size_t i = 0; i < values_.size(); ++i) {
      connect(near_side(i), near_side(i) + 1, 1);
      const Values operands = values_[i]->producer() ? light_operands(*values_[i]->producer(), analysis) : Values{};
      for (const Value* operand : operands) connect(near_side(i) + 1, near_side(places.at(operand)), wide);
      if (operands.empty()) connect(near_side(i) + 1, end, wide);
    }
  }

  /// Nothing where it has more than `most` tensors.
  Values find(size_t most) {
    for (size_t flow = 0; augment(); ++flow) {
      if (flow == most) return {};
    }
    Values cut;
    for (size_t i = 0; i < values_.size(); ++i) {
      if (arrivals_[near_side(i)] && !arrivals_[near_side(i) + 1]) cut.push_back(values_[i]);
    }
    return cut;
  }

 private:
  struct Edge {
    size_t to;
    int room;
  };
  static constexpr size_t start = 0, end = 1;
  static constexpr int wide = 1 << 30;

  static size_t near_side(size_t value) { return 2 * value + 2; }

  /// An edge's reverse is its neighbour in the list.
  void connect(size_t from, size_t to, int room) {
    leaving_[from].push_back(edges_.size());
    edges_.push_back({to, room});
    leaving_[to].push_back(edges_.size());
    edges_.push_back({from, 0});
  }

  bool augment() {
    arrivals_.assign(leaving_.size(), std::nullopt);
    arrivals_[start] = 0;
    for (std::vector<size_t> pending{start}; !pending.empty() && !arrivals_[end];) {
      const size_t at = pending.back();
      pending.pop_back();
      for (const size_t edge : leaving_[at]) {
        if (edges_[edge].room == 0 || arrivals_[edges_[edge].to]) continue;
        arrivals_[edges_[edge].to] = edge;
        pending.push_back(edges_[edge].to);
      }
    }
    for (size_t at = end; arrivals_[end] && at != start;) {
      const size_t edge = arrivals_[at].value_or(0);
      --edges_[edge].room;
      ++edges_[edge ^ 1].room;
      at = edges_[edge ^ 1].to;
    }
    return arrivals_[end].has_value();
  }

  Values values_;
  std::vector<Edge> edges_;
  std::vector<std::vector<size_t>> leaving_;
  std::vector<std::optional<size_t>> arrivals_;  ///< The edge by which the last search reached each vertex.
};

}  // namespace

Values static_frontier(const Analysis& analysis) {
  constexpr size_t handful = 3, most = 64;
  if (analysis.region.empty()) return {};
  Values frontier = without_derived(read_by_region(analysis), analysis);
  if (frontier.size() > handful) {
    // One slice of the scores for each class is better cut before it is sliced.
    const Values narrow = NarrowestCut(frontier, analysis).find(std::min(most, frontier.size() / 2));
    if (!narrow.empty() && std::ranges::none_of(narrow, &Value::is_input)) frontier = narrow;
  }
  std::ranges::sort(frontier, {}, &Value::id);
  return frontier;
}

}  // namespace onnxcut::inspection
