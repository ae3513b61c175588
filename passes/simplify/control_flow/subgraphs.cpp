#include "simplify/control_flow/subgraphs.h"

#include <algorithm>

#include "ops/traits.h"

namespace onnxcut {

Value* returned(const Graph& graph, size_t index) {
  Value* value = graph.outputs()[index];
  return value->producer_if(Op::Identity) ? value->producer()->input(0) : value;
}

void erase_body_output(Graph& body, size_t index, Rewriter& build) {
  Value* value = body.outputs()[index];
  body.erase_output(index);
  if (value->producer()) build.touch(*value->producer());
}

bool is_strict(const Node& node) {
  using enum Op;
  if (node.op() == Concat)
    return std::ranges::all_of(node.inputs(), [](const Value* part) { return part->sizes().has_value(); });
  return is_broadcasting(node.op()) ||
         node.is({Conv, Expand, Gather, Gemm, MatMul, Reshape, Split, Squeeze, Tile, TopK, Transpose, Unsqueeze});
}

std::optional<Iteration> iteration_of(const Node& node, int64_t opset) {
  Graph* body = node.get_graph("body");
  const bool is_loop = node.op() == Op::Loop;
  if (!body || (!is_loop && opset < 9)) return std::nullopt;
  const int64_t states = std::ssize(body->inputs()) - (is_loop ? 2 : node.get_int("num_scan_inputs"));
  const size_t first_output = is_loop ? 1 : 0;
  const bool is_well_formed = states >= 0 && states <= std::ssize(node.outputs()) &&
                              std::max<size_t>(node.inputs().size(), is_loop ? 2 : 0) == body->inputs().size() &&
                              node.outputs().size() + first_output == body->outputs().size();
  if (!is_well_formed) return std::nullopt;
  return Iteration{*body, static_cast<size_t>(states), is_loop ? size_t{2} : 0, first_output};
}

}  // namespace onnxcut
