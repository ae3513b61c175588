#pragma once

#include <unordered_set>

#include "onnxcut/ir/model.h"

namespace onnxcut::python {

/// Derives facts only when they are asked for, and only where an edit has outdated them. So a loop that reads a shape
/// and edits at each node takes linear time.
class LazyInference {
 public:
  explicit LazyInference(bool is_inferred = false) : has_started_(is_inferred) {}

  bool is_current() const { return has_started_ && outdated_.empty(); }
  /// Call for each node that is added or changed.
  void outdate(Node& node);
  /// These throw InputError on a cycle.
  void update(Model& model, const Value& value);
  void update_all(Model& model);

 private:
  bool has_started_;
  /// Nodes of the main graph, each standing for its subgraphs too. Whatever reads one of them is among them.
  std::unordered_set<const Node*> outdated_;
};

}  // namespace onnxcut::python
