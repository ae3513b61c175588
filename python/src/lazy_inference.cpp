#include "lazy_inference.h"

#include "analysis/neighbours.h"
#include "analysis/walks.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut::python {
namespace {

/// The node of the main graph that defines the value; null for an input or an initializer of that graph.
Node* source_of(const Value& value) {
  Node* node = value.producer() ? value.producer() : value.graph().owner();
  return node ? &outermost_node(*node) : nullptr;
}

}  // namespace

void LazyInference::outdate(Node& node) {
  if (!has_started_) return;
  for (std::vector<Node*> pending{&node}; !pending.empty();) {
    const Node* next = &outermost_node(*pending.back());
    pending.pop_back();
    if (next->op() == Op::Return || !outdated_.insert(next).second) continue;
    for (const Value* result : results_of(*next)) {
      for (const Use use : result->uses()) pending.push_back(use.node);
    }
  }
}

void LazyInference::update(Model& model, const Value& value) {
  if (!has_started_) return update_all(model);
  std::unordered_set<const Node*> waiting;
  for (std::vector<Node*> pending{source_of(value)}; !pending.empty();) {
    Node* node = pending.back();
    if (outdated_.contains(node) && waiting.insert(node).second) {
      for (const Value* operand : operands_of(*node)) {
        if (waiting.contains(source_of(*operand))) throw InputError("the graph has a cycle through ", describe(*node));
        pending.push_back(source_of(*operand));
      }
      continue;
    }
    pending.pop_back();
    if (waiting.erase(node) == 0) continue;
    for (Value* result : results_of(*node)) result->facts = {};
    infer_node(model, *node);
    outdated_.erase(node);
  }
}

void LazyInference::update_all(Model& model) {
  if (is_current()) return;
  infer_shapes(model);
  *this = LazyInference(true);
}

}  // namespace onnxcut::python
