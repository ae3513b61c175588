#pragma once

#include <unordered_map>

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Copies nodes within a model or into another one. An input that was neither copied nor bound is shared with the
/// original.
class Cloner {
 public:
  void bind(const Value* source, Value* copy) { copies_[source] = copy; }
  /// Resolves attribute references as for this call of a function.
  void bind_attributes(const Node& call, const Function& function);
  Value* copy_of(Value* source) const;

  Node& clone(const Node& node, Graph& target);
  /// Copies the initializers and nodes, and returns the copies of the outputs. Bind the inputs first.
  Values clone_body(const Graph& source, Graph& target);
  /// Copies inputs and outputs too, into an empty graph.
  void clone_graph(const Graph& source, Graph& target);

 private:
  std::unordered_map<const Value*, Value*> copies_;
  const Node* call_ = nullptr;
  const Function* function_ = nullptr;
};

/// Copies the function's body into `target`, reading `arguments`, and returns its results.
Values instantiate(const Function& function, const Node& call, const Values& arguments, Graph& target);

}  // namespace onnxcut
