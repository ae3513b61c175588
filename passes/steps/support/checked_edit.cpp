#include "steps/support/checked_edit.h"

#include <algorithm>
#include <unordered_map>

#include "infer/signature.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/passes/shapes.h"

namespace onnxcut {
namespace {

/// As text, since each inference makes its own symbols for data-dependent sizes.
std::string types_of(const Values& values) {
  std::string text;
  for (const Value* value : values) text += value ? to_string(value->facts.type) : "-";
  return text;
}

/// A model's state before an edit, as far as the checks after it need.
class Baseline {
 public:
  explicit Baseline(const Model& model) {
    for (const Node* node : model.graph().all_nodes())
      nodes_[node] = {types_of(node->inputs()), violation(*node, model)};
    for (size_t i = 0; i < model.graph().ports().size(); ++i)
      outputs_[model.graph().ports()[i].name] = types_of({model.graph().outputs()[i]});
  }

  /// Faults that were there before are not the edit's.
  void check_signatures(const Model& model) const {
    for (const Node* node : model.graph().all_nodes()) {
      const std::string fault = violation(*node, model);
      const auto old = nodes_.find(node);
      if (fault.empty() || (old != nodes_.end() && old->second.fault == fault)) continue;
      throw RequestError(describe(*node), " would not be valid at opset ", model.opset(node->operator_id().domain),
                         ": ", fault);
    }
  }

  /// Whether an output, or anything that an old node reads, is proven to be of another type than it was.
  bool types_changed(const Model& model) const {
    const auto differ = [](const std::string& old, const Values& values) {
      return std::ranges::all_of(values, [](const Value* value) { return !value || value->shape(); }) &&
             old != types_of(values);
    };
    const Graph& graph = model.graph();
    for (size_t i = 0; i < graph.ports().size(); ++i) {
      const auto old = outputs_.find(graph.ports()[i].name);
      if (old != outputs_.end() && differ(old->second, {graph.outputs()[i]})) return true;
    }
    return std::ranges::any_of(graph.all_nodes(), [&](const Node* node) {
      return nodes_.contains(node) && differ(nodes_.at(node).input_types, node->inputs());
    });
  }

 private:
  struct NodeState {
    std::string input_types, fault;
  };
  std::unordered_map<const Node*, NodeState> nodes_;
  std::unordered_map<std::string, std::string> outputs_;
};

}  // namespace

StepFunction checked_edit(StepFunction edit) {
  return [edit = std::move(edit)](const Arguments& arguments, StepContext& context) {
    Model& model = context.model();
    const Baseline baseline(model);
    edit(arguments, context);
    try {
      model.graph().remove_dead_code();
    } catch (const InputError& cycle) {
      throw RequestError("after this edit ", cycle.what());
    }
    infer_shapes(model);
    baseline.check_signatures(model);
    if (baseline.types_changed(model)) forget_declared_sizes(model);
  };
}

}  // namespace onnxcut
