#include "emit_c/prepare.h"

#include <algorithm>

#include "analysis/walks.h"
#include "emit_c/filter_first.h"
#include "emit_c/operators/operators.h"
#include "fold/fold.h"
#include "ir/roles.h"
#include "lowering/lowering.h"
#include "onnxcut/base/error.h"
#include "onnxcut/ops/views.h"
#include "tail/recognize.h"
#include "tail/tensors.h"

namespace onnxcut::emit {
namespace {

bool comes_from_chip(const Partition& partition, const std::string& name) {
  return std::ranges::any_of(partition.parts, [&name](const Part& part) {
    return part.is_network && std::ranges::count(part.model.graph().ports(), name, &Port::name) > 0;
  });
}

/// Makes the part take the network's outputs in the chip's element type and layout, and convert them itself.
void take_chip_formats(Model& model, const Partition& partition, const ChipOutputs& chip, std::vector<CField>& fields) {
  Builder build(model);
  Values inputs;
  for (Value* input : required_inputs(model)) {
    const auto add_input = [&](const Type& type, const std::string& holds) {
      fields.push_back({{}, input->name, type, holds});
      inputs.push_back(model.graph().add_input({}, type));
      inputs.back()->facts.type = type;
      return inputs.back();
    };
    Type type = input->facts.type;
    const bool is_raw = type.dtype == DType::Float32 && comes_from_chip(partition, input->name);
    const bool is_channels_last = is_raw && chip.channels_last && input->rank() == 4;
    if (is_channels_last) std::rotate(type.shape->begin() + 1, type.shape->begin() + 2, type.shape->end());
    if (is_raw) type.dtype = chip.dtype;
    Value* value = add_input(type, "");
    if (is_raw && chip.dtype != DType::Float32) {
      value = build.op(dequantize_chip_output(), {value, add_input({DType::Float32, Shape{}}, "scale"),
                                                  add_input({DType::Int32, Shape{}}, "zero_point")});
    }
    input->replace_uses_with(is_channels_last ? build.transpose(value, {0, 3, 1, 2}) : value);
  }
  model.graph().set_inputs(inputs);
}

/// An output's role promises zeros after the rows that its count gives. Saying so in the graph spares their work.
void skip_padding(Model& model, const std::vector<Port>& model_outputs) {
  Builder build(model);
  Graph& graph = model.graph();
  const std::map<std::string, Value*> named = named_values(model);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* output = graph.outputs()[i];
    const auto port = std::ranges::find(model_outputs, graph.ports()[i].name, &Port::name);
    if (port == model_outputs.end() || port->role.padding.size() != 1 || output->producer_if(Op::Where)) continue;
    const OutputRole::Padding& padding = port->role.padding[0];
    const Port* count = count_port(model_outputs, padding);
    if (!count || !named.contains(count->name) || count_of(named.at(count->name)) != 1) continue;
    if (padding.axis >= output->rank() || upstream_of({named.at(count->name)}).contains(output)) continue;
    Value* rows =
        reshape_for_broadcast(build, build.range(size_of(output, padding.axis)), padding.axis, *output->rank());
    Value* is_real = build.op(Op::Less, {rows, build.cast(build.reshape(named.at(count->name), {1}), DType::Int64)});
    graph.set_output(i, build.op(Op::Where, {is_real, output, build.scalar(output->dtype(), 0)}));
  }
}

/// A product with a vector, such as NanoDet's DFL, as one with a matrix of one row or one column.
Value* multiply_matrices(const Node& product, Builder& build) {
  Value *a = product.input(0), *b = product.input(1);
  const bool is_row = a->rank() == 1, is_column = b->rank() == 1;
  Value* result = build.op(Op::MatMul, {is_row ? build.unsqueeze(a, {0}) : a, is_column ? build.unsqueeze(b, {1}) : b});
  const int64_t rank = result->rank().value();
  Ints added;
  if (is_row) added.push_back(rank - 2);
  if (is_column) added.push_back(rank - 1);
  return build.squeeze(result, added);
}

/// Finds the tail operators of a model that was saved static, and lowers what has no form in C.
Rules lowering_rules() {
  const auto recognize = [](Node& node, Rewriter& build) { return tail::recognize(node, build); };
  Rules rules = folding_rules();
  rules.push_back({"recognize_tail_operator", "", {Op::NonMaxSuppression, Op::TopK, Op::RoiAlign}, recognize});
  for (const lowering::Lowering& lowering : lowering::lowerings()) {
    if (std::ranges::count(lowering.removes, lowering::Constraint::Operator) == 0) continue;
    const auto apply = [&lowering](Node& node, Rewriter& build) {
      const auto is_fixed = [](const Value* operand) { return operand->sizes().has_value(); };
      if (obstacle_in(node).empty() || !std::ranges::all_of(operands_of(node), is_fixed)) return no_match;
      return lowering.apply(node, build, {});
    };
    if (lowering.accuracy != lowering::Accuracy::WithinCapacity)
      rules.push_back({lowering.name, "", lowering.from, apply, Exactness::BitExact, Stage::Late});
  }
  return rules;
}

void refuse_obstacles(const Model& model, size_t part) {
  std::vector<std::string> lines;
  for (const Node* node : model.graph().nodes()) {
    const std::string obstacle = obstacle_in(*node);
    if (!obstacle.empty()) lines.push_back(cat(describe(*node), ": ", obstacle));
  }
  if (lines.empty()) return;
  constexpr size_t most_lines = 20;
  if (const size_t count = lines.size(); count > most_lines) {
    lines.resize(most_lines);
    lines.push_back(cat("and ", count - most_lines, " more"));
  }
  throw RequestError("part ", part, " cannot be written in C:\n  ", join(lines, "\n  "));
}

}  // namespace

Model prepare(const Partition& partition, size_t part, const ChipOutputs& chip, std::vector<CField>& inputs) {
  Model model = partition.parts[part].model.clone();
  Graph& graph = model.graph();
  skip_padding(model, partition.outputs);
  take_chip_formats(model, partition, chip, inputs);
  rewrite(model, lowering_rules());
  refuse_obstacles(model, part);
  Builder build(model);
  for (const Node* node : graph.nodes()) {
    if (node->op() == Op::MatMul && (node->input(0)->rank() == 1 || node->input(1)->rank() == 1))
      node->output()->replace_uses_with(multiply_matrices(*node, build));
  }
  filter_first(model);

  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* output = graph.outputs()[i];
    if (!output->producer() || output->constant() || std::ranges::count(graph.outputs(), output) > 1)
      graph.set_output(i, build.op(Op::Identity, {output}));
    graph.outputs()[i]->name = graph.ports()[i].name;
  }
  graph.remove_dead_code();
  return model;
}

}  // namespace onnxcut::emit
