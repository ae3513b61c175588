#pragma once

#include <set>

#include "ir/name_index.h"
#include "onnxcut/datum/datum.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut {

/// Holds a model ready for steps that edit it by hand: inferred, and with each output's value bearing the output's
/// name, so that a step need not tell the two apart.
///
/// Getting it ready takes time for the whole graph. A *local* step keeps the facts and this class's tables right
/// itself, so that the next step goes on with the same editor, and a recipe's time is linear in its steps.
class Editor {
 public:
  /// The model must be inferred.
  explicit Editor(Model& model);

  /// Leaves the outputs' values as saving wants them, and infers the model again.
  std::optional<ShapeConflict> close();

  /// A step declares itself local before its first change, and may withdraw that at any time.
  void set_local(bool is_local);
  bool is_local() const { return is_local_; }

  // The rest is for local steps only.

  NameIndex& names() { return names_.value(); }
  /// As those of `Selection`, but a plain name takes constant time.
  Values tensors(const Datum& selectors);
  std::vector<Node*> nodes(const Datum& selectors);
  Value* tensor(const Datum& selector);
  Node& node(const Datum& selector);
  /// Of the main graph.
  Values tensors_named(const std::string& name);

  /// Whether the value comes from an Identity that this editor added only to carry an output's name.
  bool is_name_bearer(Value* value) const { return bearers_.contains(value); }
  bool has_dead_code() const { return has_dead_code_; }
  /// Values with a higher id are the running step's.
  uint32_t newest_value() const { return newest_value_; }
  /// Indexes what the step has added upstream of these values, and returns the new nodes in topological order.
  std::vector<Node*> enter_new_nodes(const Values& values);
  /// Whether the node, which has new inputs, is sure to lie on no cycle. Call `enter_new_nodes` first.
  bool keeps_order(const Node& node) const;

 private:
  struct ById {
    bool operator()(const Value* a, const Value* b) const { return a->id() < b->id(); }
  };

  size_t position(const Value* value) const;
  Value* sole_tensor(const Datum& selector);
  Node* sole_node(const Datum& selector);

  Model& model_;
  std::set<Value*, ById> bearers_;
  bool is_local_ = false, has_dead_code_ = false;
  uint32_t newest_value_ = 0;
  std::optional<NameIndex> names_;
  std::unordered_map<const Node*, size_t> positions_;  // of the main graph's nodes: none is below a producer's
};

}  // namespace onnxcut
