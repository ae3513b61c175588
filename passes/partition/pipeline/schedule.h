#pragma once

#include <unordered_map>

#include "analysis/walks.h"

namespace onnxcut::pipeline {

/// An order for the nodes of one graph that vary, in which few tensors are alive at a time, whatever order the file
/// has. A node comes just before its first consumer. Only a Shape, or a copy that is just returned, comes as early as
/// it can, so that no tensor is kept for its sake.
class Schedule {
 public:
  Schedule(const Graph& graph, const ValueSet& varying);

  /// Appends the nodes that these values need, and ends a stage there.
  void add_stage(Values values);
  const std::vector<Node*>& nodes() const { return nodes_; }
  /// How many nodes there were after each `add_stage`.
  const std::vector<size_t>& ends() const { return ends_; }

 private:
  /// Null for a constant, and for a value that comes from outside the graph.
  Node* producer_of(const Value* value) const;
  void find_early_nodes(const Graph& graph);
  void sort_deepest_last(Values& values) const;
  void append(Node& first);

  const ValueSet* varying_;
  std::unordered_map<const Node*, size_t> depths_;
  std::unordered_set<const Node*> early_, placed_;
  ValueSet seen_;
  std::vector<Node*> nodes_;
  std::vector<size_t> ends_;
};

/// The constants that a node reads, also through nodes that do not vary, and those of its subgraphs.
Values weights_of(const Node& node, const ValueSet& varying);
double bytes_of(const Values& weights);

}  // namespace onnxcut::pipeline
