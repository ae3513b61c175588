#include "cut/output_types.h"

#include <algorithm>

#include "analysis/walks.h"
#include "cut/end_types.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut {

/// Visits the nodes in order, so that a change is followed only as far as it reaches.
class TypesBeforeEdit::Pass {
 public:
  Pass(const TypesBeforeEdit& before, Model& model) : before_(before), model_(model) {}

  /// Returns the places of the graph's outputs whose types have changed.
  std::vector<size_t> visit(Graph& graph) {
    for (Node* node : graph.nodes()) {
      bool is_affected = reads_changed_type(*node);
      for (Graph* subgraph : node->subgraphs()) {
        for (const size_t place : visit(*subgraph)) {
          subgraph->port(place).declared = {};
          is_affected = true;
        }
      }
      if (is_affected) rederive(*node);
    }
    std::vector<size_t> changed;
    const auto old_outputs = before_.outputs_.find(&graph);
    for (size_t i = 0; old_outputs != before_.outputs_.end() && i < graph.outputs().size(); ++i) {
      const auto old = old_outputs->second.find(graph.ports()[i].name);
      // An edit that has declared a new type itself knows best.
      if (old == old_outputs->second.end() || old->second.declared != graph.ports()[i].declared) continue;
      if (has_changed(old->second.operand, graph.outputs()[i])) changed.push_back(i);
    }
    return changed;
  }

 private:
  bool has_changed(const Operand& old, const Value* now) const {
    if (!now || !old.type.is_known()) return false;
    const Type& type = now->facts.type;
    if (type.is_known() && (type.dtype != old.type.dtype || type.other.empty() != old.type.other.empty())) return true;
    if (!type.other.empty()) return type.other != old.type.other;
    if (type.is_known() && type.shape) return old.type.shape && type.shape->size() != old.type.shape->size();
    if (type.is_known() && !old.type.shape) return false;
    // Less is known than before. A new custom operator is taken to give what the tensor that it replaces did.
    return rederived_.contains(now) || (now != old.value && now->id() <= before_.newest_id_);
  }

  bool reads_changed_type(const Node& node) const {
    const auto old = before_.inputs_.find(&node);
    if (old == before_.inputs_.end()) return false;
    for (size_t i = 0; i < old->second.size(); ++i) {
      if (has_changed(old->second[i], node.input(i))) return true;
    }
    return false;
  }

  void rederive(Node& node) {
    for (Value* result : results_of(node)) {
      if (result->trust_declared_type) continue;
      result->declared = {};
      result->facts = {};
      rederived_.insert(result);
    }
    infer_node(model_, node);
  }

  const TypesBeforeEdit& before_;
  Model& model_;
  ValueSet rederived_;
};

void TypesBeforeEdit::remember(const Node& node) {
  std::vector<Operand> operands;
  for (const Value* input : node.inputs()) operands.push_back({input, input ? input->facts.type : Type()});
  inputs_.emplace(&node, std::move(operands));
}

void TypesBeforeEdit::remember_output(const Graph& graph, size_t place) {
  const Value* output = graph.outputs()[place];
  const Port& port = graph.ports()[place];
  const Type& type = output->facts.type.is_known() ? output->facts.type : port.declared;
  outputs_[&graph].emplace(port.name, Output{{output, type}, port.declared});
}

void TypesBeforeEdit::drop_stale_declarations(Model& model) const {
  Graph& graph = model.graph();
  const std::vector<size_t> places = Pass(*this, model).visit(graph);
  Values tensors;
  for (const size_t place : places) tensors.push_back(graph.outputs()[place]);
  const std::vector<Type> types = types_at_ends(model, tensors);
  for (size_t i = 0; i < places.size(); ++i) {
    Type& declared = graph.port(places[i]).declared;
    // Of the same rank, its sizes keep their labels.
    const bool keeps_labels =
        tensors[i]->shape() && declared.shape && declared.shape->size() == tensors[i]->shape()->size();
    declared = {types[i].dtype, keeps_labels ? declared.shape : types[i].shape, types[i].other};
  }
}

}  // namespace onnxcut
