#include "verify/run/semantics.h"

#include <algorithm>

#include "analysis/walks.h"

namespace onnxcut::verify {
namespace {

bool computes(const Node& node) { return node.op() != Op::Constant && (!moves_data(node) || node.op() == Op::Cast); }

Values rounded_results(const Model& model) {
  Values results;
  for (const Node* node : model.graph().all_nodes()) {
    if (!computes(*node)) continue;
    std::ranges::copy_if(results_of(*node), std::back_inserter(results),
                         [](const Value* result) { return result->dtype() == DType::Float16; });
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
  const auto is_float16 = [](const Value* value) { return value && value->dtype() == DType::Float16; };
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

}  // namespace

bool computes_in_float16(const Model& model) {
  return !rounded_results(model).empty() || has_float16_in_functions(model);
}

// Identity has a float16 kernel, so the tensor must exist in that type. The runtime would move a single Identity
// between float32 nodes to float32 as well, but leaves a pair alone.
void round_after_each_float16_node(Model& model) {
  Values results = rounded_results(model);
  if (has_float16_in_functions(model)) std::ranges::copy(results_in_functions(model), std::back_inserter(results));
  for (Value* value : results) {
    Node& first = value->graph().add_node(Op::Identity, {});
    Value* rounded = value->graph().add_node(Op::Identity, {first.output()}).output();
    first.output()->facts = rounded->facts = value->facts;
    value->replace_uses_with(rounded);
    first.set_input(0, value);
  }
}

void multiply_in_floats(Model& model) {
  for (Node* node : model.graph().all_nodes()) {
    if (node->op_type() == "MatMulNBits") node->erase_attribute("accuracy_level");
  }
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
