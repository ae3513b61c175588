#include "verify/run/semantics.h"

#include <algorithm>
#include <array>
#include <set>

#include "analysis/walks.h"
#include "infer/signature.h"
#include "onnxcut/base/text.h"

namespace onnxcut::verify {
namespace {

bool is_float16(const Value* value) { return value && value->dtype() == DType::Float16; }

bool computes(const Node& node) { return node.op() != Op::Constant && (!moves_data(node) || node.op() == Op::Cast); }

Values rounded_results(const Model& model) {
  Values results;
  for (const Node* node : model.graph().all_nodes()) {
    if (!computes(*node)) continue;
    std::ranges::copy_if(results_of(*node), std::back_inserter(results), is_float16);
  }
  return results;
}

/// A function's tensors have their types only in a call, so any that it computes may be float16.
Values results_in_functions(const Model& model) {
  Values results;
  for (const Function& function : model.functions) {
    if (std::ranges::none_of(function.opsets, [](const auto& import) { return import.first.empty(); })) continue;
    for (const Node* node : function.body->all_nodes()) {
      // Identity takes a sequence only from opset 14.
      const bool may_give_list =
          !node->subgraphs().empty() || model.function_of(*node) ||
          node->is({Op::Optional, Op::OptionalGetElement, Op::SequenceConstruct, Op::SequenceEmpty, Op::SequenceErase,
                    Op::SequenceInsert, Op::SplitToSequence});
      if (computes(*node) && !may_give_list) std::ranges::copy(results_of(*node), std::back_inserter(results));
    }
  }
  return results;
}

/// Whether float16 is made inside a function, or handed to one.
bool has_float16_in_functions(const Model& model) {
  return std::ranges::any_of(model.graph().all_nodes(),
                             [&](const Node* node) {
                               return model.function_of(*node) && (std::ranges::any_of(node->inputs(), is_float16) ||
                                                                   std::ranges::any_of(node->outputs(), is_float16));
                             }) ||
         std::ranges::any_of(results_in_functions(model), [](const Value* result) {
           const auto* type = result->producer_if(Op::Cast) ? result->producer()->find<int64_t>("to") : nullptr;
           return type && *type == static_cast<int64_t>(DType::Float16);
         });
}

/// Whether its results would be float32 if its float16 operands were.
bool follows_float16_operands(const Node& node) {
  const auto names_a_type = [&node](const char* name) { return node.attribute(name) != nullptr; };
  const Values operands = operands_of(node);
  return is_standard(node.op()) && computes(node) && node.subgraphs().empty() && !operands.empty() &&
         is_float16(operands.front()) && std::ranges::none_of(std::array{"to", "dtype", "output_dtype"}, names_a_type);
}

/// What decides which kernel runs it.
std::string form_of(const Node& node) {
  std::string form(node.op_type());
  for (const Attribute& attribute : node.attributes())
    form += cat(' ', attribute.name, attribute_text(attribute.value));
  for (const Values* values : {&node.inputs(), &node.outputs()}) {
    for (const Value* value : *values) form += value ? cat(' ', value->dtype(), ':', value->rank().value_or(-1)) : " -";
  }
  return form;
}

void compute_in_float32(Node& node) {
  const auto cast = [&node](const Values& source, DType dtype) -> Node& {
    return node.graph().add_node(Op::Cast, source, {{"to", static_cast<int64_t>(dtype)}});
  };
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (is_float16(node.input(i))) node.set_input(i, cast({node.input(i)}, DType::Float32).output());
  }
  for (Value* result : results_of(node)) {
    if (!is_float16(result)) continue;
    Node& back = cast({}, DType::Float16);
    std::swap(back.output()->name, result->name);
    std::swap(back.output()->facts, result->facts);
    std::swap(back.output()->declared, result->declared);
    result->replace_uses_with(back.output());
    back.set_input(0, result);
  }
}

}  // namespace

void cast_around_repeated_float16_nodes(Model& model) {
  constexpr size_t most_left_alone = 500;
  std::vector<Node*> nodes = model.graph().all_nodes();
  std::erase_if(nodes, [](const Node* node) { return !follows_float16_operands(*node); });
  std::set<std::string> forms;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!forms.insert(form_of(*nodes[i])).second && i >= most_left_alone) compute_in_float32(*nodes[i]);
  }
}

bool computes_in_float16(const Model& model) {
  return !rounded_results(model).empty() || has_float16_in_functions(model);
}

// Identity has a float16 kernel, so the tensor must exist in that type. The runtime would move a single Identity
// between float32 nodes to float32 as well, but leaves a pair alone.
bool round_after_each_float16_node(Model& model) {
  Values results = rounded_results(model);
  if (has_float16_in_functions(model)) std::ranges::copy(results_in_functions(model), std::back_inserter(results));
  for (Value* value : results) {
    Node& first = value->graph().add_node(Op::Identity, {});
    Value* rounded = value->graph().add_node(Op::Identity, {first.output()}).output();
    first.output()->facts = rounded->facts = value->facts;
    value->replace_uses_with(rounded);
    first.set_input(0, value);
  }
  cast_around_repeated_float16_nodes(model);
  return !results.empty();
}

bool multiply_in_floats(Model& model) {
  constexpr int64_t int8_level = 4;  // On a CPU, the other levels change nothing.
  std::vector<Node*> nodes = model.graph().all_nodes();
  for (const Function& function : model.functions)
    std::ranges::copy(function.body->all_nodes(), std::back_inserter(nodes));
  bool has_changed = false;
  for (Node* node : nodes) {
    if (node->op_type() != "MatMulNBits" || !node->attribute("accuracy_level")) continue;
    // In a function, the caller may give the level.
    const auto* level = node->find<int64_t>("accuracy_level");
    if (level && *level != int8_level) continue;
    node->erase_attribute("accuracy_level");
    has_changed = true;
  }
  return has_changed;
}

void suppress_at_iou_threshold(Model& model) {
  constexpr float float_below_one = 1 - 0x1p-24F;
  for (Node* node : model.graph().all_nodes()) {
    if (node->op() != Op::NonMaxSuppression || !node->input(3)) continue;
    Value* factor = node->graph().add_initializer(Tensor::from_doubles(DType::Float32, {}, {float_below_one}));
    node->set_input(3, node->graph().add_node(Op::Mul, {node->input(3), factor}).output());
  }
}

}  // namespace onnxcut::verify
