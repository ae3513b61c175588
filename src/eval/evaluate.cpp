#include "onnxcut/eval/evaluate.h"

#include <algorithm>

#include "onnxcut/base/error.h"
#include "onnxcut/base/progress.h"
#include "onnxcut/eval/session.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/tensor/movement.h"
#include "ops/data_movement.h"

namespace onnxcut {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int64_t newest_runtime_opset = 25;
constexpr int64_t newest_runtime_ir = 13;

// What needs no arithmetic is done here, so that most models never start the runtime.
std::optional<Tensor> evaluate_in_place(const Node& node) {
  const auto shape = node.output() ? node.output()->sizes() : std::nullopt;
  if (!shape || node.outputs().size() != 1) return std::nullopt;
  if (node.op() == Op::ConstantOfShape) {
    const auto* given = node.find<Tensor>("value");
    const Tensor fill = given ? *given : Tensor::of<float>({}, {0});
    return fill.size() == 1 && is_movable(fill.dtype()) ? std::optional(expanded(fill.reshaped({}), *shape))
                                                        : std::nullopt;
  }
  if (!can_move_data(node.op()) || !node.input(0)) return std::nullopt;
  Tensors sources;
  for (const Value* input : node.op() == Op::Concat ? node.inputs() : Values{node.input(0)}) {
    if (!input) return std::nullopt;
    sources.push_back(*input->constant());
  }
  return move_data(node, sources, *shape);
}

// These end the process with a signal instead of an error.
bool may_trap(const Node& node) {
  const auto is_empty = [](const Value* input) { return input && input->constant()->size() == 0; };
  if (node.is({Op::Einsum, Op::TopK})) return std::ranges::any_of(node.inputs(), is_empty);
  if (!node.is({Op::Div, Op::Mod}) || !node.input(0) || !node.input(1)) return false;
  if (!is_integer(node.input(0)->dtype()) || !is_integer(node.input(1)->dtype())) return false;
  const Ints dividends = node.input(0)->constant()->ints();
  const Ints divisors = node.input(1)->constant()->ints();
  const bool has_least = std::ranges::count(dividends, INT64_MIN) + std::ranges::count(dividends, INT32_MIN) > 0;
  return std::ranges::count(divisors, 0) > 0 || (has_least && std::ranges::count(divisors, -1) > 0);
}

Tensors evaluate_in_runtime(const Model& model, const Node& node) {
  Model single;
  single.ir_version = newest_runtime_ir;
  single.set_opset({}, model.opset());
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
  const ProgressScope unheard({});  // One operator cannot be stopped, so it needs no thread.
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
  if (node.is({Op::Other, Op::Constant}) || !node.subgraphs().empty()) return std::nullopt;
  if (model.opset() > newest_runtime_opset || may_trap(node)) return std::nullopt;
  return evaluate_in_runtime(model, node);
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace onnxcut
