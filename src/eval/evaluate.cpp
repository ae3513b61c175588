#include "eval/evaluate.h"

#include <algorithm>

#include "eval/exact_arithmetic.h"
#include "eval/limits.h"
#include "onnxcut/base/error.h"
#include "onnxcut/eval/session.h"
#include "onnxcut/ops/views.h"
#include "ops/data_movement.h"
#include "tensor/movement.h"

namespace onnxcut {
namespace {

using Tensors = std::vector<Tensor>;

// What needs no arithmetic, or only exact arithmetic, is done here, so that most models never start the runtime.
std::optional<Tensor> evaluate_in_place(const Node& node) {
  if (node.outputs().size() != 1 || !node.output()) return std::nullopt;
  if (!can_move_data(node.op()) && node.op() != Op::ConstantOfShape) return eval::compute_exactly(node);
  const std::optional<Ints> shape = node.output()->sizes();
  if (!shape) return std::nullopt;
  if (node.op() == Op::ConstantOfShape) {
    const auto* given = node.find<Tensor>("value");
    const Tensor fill = given ? *given : Tensor::of<float>({}, {0});
    return fill.size() == 1 && is_movable(fill.dtype()) ? std::optional(expanded(fill.reshaped({}), *shape))
                                                        : std::nullopt;
  }
  if (!node.input(0)) return std::nullopt;
  Tensors sources;
  for (const Value* input : node.op() == Op::Concat ? node.inputs() : Values{node.input(0)}) {
    if (!input) return std::nullopt;
    sources.push_back(*input->constant());
  }
  return move_data(node, sources, *shape);
}

Tensors evaluate_in_runtime(const Model& model, const Node& node) {
  Model single;
  single.ir_version = 13;  // The runtime does not hold element types against the IR version.
  // What later opsets add to an operator, the runtime refuses.
  single.set_opset({}, std::min(model.opset(), eval::newest_runtime_opset));
  Graph& graph = single.graph();
  graph.name = "fold";
  Feeds feeds;
  Values inputs;
  for (const Value* input : node.inputs()) {
    const std::string name = cat('x', inputs.size());
    inputs.push_back(input ? graph.add_input(name, Type::of(*input->constant())) : nullptr);
    if (input) feeds.emplace(name, *input->constant());
  }
  Node& copy = graph.add_node(node.op(), inputs, node.attributes(), node.outputs().size());
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i)) {
      graph.add_output(copy.output(i), {cat('y', i), {node.output(i)->dtype()}});
    } else {
      copy.omit_output(i);
    }
  }
  Tensors results = Session(single).run(feeds);
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (!node.output(i)) results.insert(results.begin() + static_cast<ptrdiff_t>(i), Tensor());
  }
  return results;
}

}  // namespace

std::optional<Tensors> evaluate(const Model& model, const Node& node) try {
  if (const auto result = node.op() == Op::Constant ? tensor_of(node) : evaluate_in_place(node))
    return Tensors{*result};
  if (!is_standard(node.op()) || node.op() == Op::Constant || !node.subgraphs().empty()) return std::nullopt;
  // Its coefficients changed in opset 29.
  if (node.op() == Op::HammingWindow && model.opset() > eval::newest_runtime_opset) return std::nullopt;
  return evaluate_in_runtime(model, node);
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace onnxcut
