#include "edit/retype/retype.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "analysis/walks.h"
#include "ir/functions.h"
#include "onnxcut/ops/views.h"

namespace onnxcut {
namespace {

Tensor converted(const Tensor& tensor, DType to) {
  if (is_float(to)) {
    return Tensor::deferred(to, tensor.shape(), [tensor, to](std::span<char> bytes) {
      Tensor::from_doubles(to, tensor.shape(), tensor.doubles()).copy_to(bytes);
    });
  }
  Ints numbers = tensor.ints();
  for (int64_t& number : numbers) number = std::clamp<int64_t>(number, INT32_MIN, INT32_MAX);
  return Tensor::from_ints(to, tensor.shape(), numbers);
}

class Retyper {
 public:
  Retyper(Model& model, const Retyping& how) : model_(model), how_(how) {}

  size_t run() {
    // All questions are asked of the model as it was.
    Values tensors;
    std::vector<std::pair<Use, bool>> uses;
    for (Graph* graph : model_.graph().all_graphs()) {
      for (Value* value : defined_values(*graph)) {
        if (value->dtype() != how_.from) continue;
        if (!value->constant() && value->sparse.empty() && how_.changes(*value)) tensors.push_back(value);
        for (const Use& use : value->uses()) uses.emplace_back(use, how_.takes_new_type(use));
      }
    }
    for (Value* value : tensors) change(*value);
    for (const auto& [use, takes_new_type] : uses) connect(use, takes_new_type ? how_.to : how_.from);
    for (Node* node : model_.graph().all_nodes()) {
      const bool does_nothing =
          node->op() == Op::Cast && node->input(0)->dtype() == how_.to && node->output()->dtype() == how_.to;
      if (does_nothing) replace_node(*node, {node->input(0)});
    }
    model_.graph().remove_dead_code();
    return tensors.size() + constants_;
  }

 private:
  void change(Value& value) const {
    value.facts.type.dtype = how_.to;
    if (value.declared.dtype == how_.from) value.declared.dtype = how_.to;
    if (value.initializer()) value.set_initializer(converted(*value.initializer(), how_.to));
    Node* node = value.producer();
    if (!node) return;
    for (const char* name : {"to", "dtype", "output_dtype", "output_datatype", "stash_type", "softmax_precision"}) {
      const auto* given = node->find<int64_t>(name);
      if (given && *given == static_cast<int64_t>(how_.from))
        node->set_attribute({name, static_cast<int64_t>(how_.to)});
    }
    if (const auto* fill = node->find<Tensor>("value")) node->set_attribute({"value", converted(*fill, how_.to)});
  }

  void connect(const Use& use, DType dtype) {
    Value* value = use.node->input(use.index);
    if (use.node->op() == Op::Return) {
      Type& declared = use.node->graph().port(use.index).declared;
      if (declared.dtype == how_.from) declared.dtype = dtype;
    }
    if (value->dtype() == dtype) return;
    Value* other = in_other_type(value, dtype);
    use.node->set_input(use.index, other);
    // An output's name goes with the output.
    if (use.node->op() == Op::Return && !value->is_input() && value->name == use.node->graph().ports()[use.index].name)
      other->name = std::exchange(value->name, {});
  }

  Value* in_other_type(Value* value, DType dtype) {
    Value*& other = others_[value];
    if (other) return other;
    if (value->constant()) {
      other = value->graph().add_initializer(converted(*value->constant(), dtype));
      if (value->uses().size() == 1) other->name = std::exchange(value->name, {});
      ++constants_;
    } else {
      // A model of ai.onnx.ml alone may not import the default domain.
      if (model_.opset() == 0) model_.set_opset({}, 9);
      other = value->graph().add_node(Op::Cast, {value}, {{"to", static_cast<int64_t>(dtype)}}).output();
    }
    other->facts.type = {dtype, value->facts.type.shape};
    return other;
  }

  Model& model_;
  const Retyping& how_;
  std::unordered_map<const Value*, Value*> others_;
  size_t constants_ = 0;
};

bool is_control_flow(const Node& node) { return node.is({Op::If, Op::Loop, Op::Scan}); }

}  // namespace

size_t retype(Model& model, const Retyping& how) {
  for (Node* node : model.graph().all_nodes()) {
    const std::optional<Tensor> tensor = node->op() == Op::Constant ? tensor_of(*node) : std::nullopt;
    if (tensor && tensor->dtype() == how.from) replace_node(*node, {node->graph().add_initializer(*tensor)});
  }
  return Retyper(model, how).run();
}

bool can_change_types(const Node& node) {
  const auto is_typed = [](const Value* value) { return !value || value->dtype() != DType::Undefined; };
  return is_standard(node.op()) && !node.is({Op::BitCast, Op::Constant}) &&
         std::ranges::all_of(node.inputs(), is_typed) && std::ranges::all_of(node.outputs(), is_typed);
}

size_t convert_to_float32(Model& model, bool interface) {
  const auto boundary_changes = [interface](const Graph& graph) {
    return graph.owner() ? is_control_flow(*graph.owner()) : interface;
  };
  const auto node_changes = [&](const Node& node) {
    if (node.op() == Op::Return) return boundary_changes(node.graph());
    return is_control_flow(node) || can_change_types(node);
  };
  const auto changes = [&](const Value& value) {
    return value.producer() ? node_changes(*value.producer()) : boundary_changes(value.graph());
  };
  const auto takes_new_type = [&](const Use& use) { return node_changes(*use.node); };
  size_t count = 0;
  for (const DType half : {DType::Float16, DType::BFloat16})
    count += retype(model, {half, DType::Float32, changes, takes_new_type});
  return count;
}

}  // namespace onnxcut
