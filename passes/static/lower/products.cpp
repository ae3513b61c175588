// Sums of products. Padding is zero along each axis that is summed over.
#include <algorithm>
#include <map>

#include "ops/einsum.h"
#include "static/lower/lower.h"

namespace onnxcut {
namespace {

Lowered gemm(Padder& padder, const Node& node, Padded a, Padded b) {
  const int64_t rows = node.get_int("transA") != 0 ? 1 : 0;
  const int64_t columns = node.get_int("transB") != 0 ? 0 : 1;
  padder.align({{&a, 1 - rows}, {&b, 1 - columns}});
  Value* addend = nullptr;
  if (node.input(2)) {
    Padded c = padder.input(node, 2);
    padder.align_broadcast({{&a, rows}, {&c, c.rank() - 2}});
    padder.align_broadcast({{&b, columns}, {&c, c.rank() - 1}});
    addend = padder.materialize(c);
  }
  const Values inputs = {padder.neutralized(node, a, {1 - rows}, 0), padder.neutralized(node, b, {1 - columns}, 0),
                         addend};
  return {{padder.copy(node, inputs).output(), {a.axes[rows], b.axes[columns]}}};
}

}  // namespace

Lowered lower_matrix_product(Padder& padder, const Node& node) {
  Padded a = padder.input(node, 0);
  Padded b = padder.input(node, 1);
  if (node.op() == Op::Gemm) return gemm(padder, node, a, b);
  const int64_t inner = std::max<int64_t>(b.rank() - 2, 0);
  padder.align({{&a, a.rank() - 1}, {&b, inner}});
  Axes axes;
  for (int64_t back = std::max(a.rank(), b.rank()); back > 2; --back) {
    axes.push_back(padder.align_broadcast({{&a, a.rank() - back}, {&b, b.rank() - back}}));
  }
  if (a.rank() > 1) axes.push_back(a.axes[a.rank() - 2]);
  if (b.rank() > 1) axes.push_back(b.axes.back());
  return {
      {padder.op(Op::MatMul, {padder.neutralized(node, a, {a.rank() - 1}, 0), padder.neutralized(node, b, {inner}, 0)}),
       axes}};
}

Lowered lower_einsum(Padder& padder, const Node& node) {
  std::vector<Padded> operands;
  Ints ranks;
  for (Value* input : node.inputs()) ranks.push_back(operands.emplace_back(padder.padded(input)).rank());
  const std::optional<EinsumLabels> labels = einsum_labels(node.get_string("equation"), ranks);
  if (!labels) throw Unsupported("its equation does not fit its inputs");
  std::map<int64_t, AxisRefs> axes_by_label;
  for (size_t i = 0; i < operands.size(); ++i) {
    for (int64_t axis = 0; axis < ranks[i]; ++axis) {
      axes_by_label[labels->operands[i][axis]].emplace_back(&operands[i], axis);
    }
  }
  const Ints& kept = labels->result;
  Axes result(kept.size());
  for (const auto& [label, axes] : axes_by_label) {
    const Axis layout = padder.align_broadcast(axes);
    if (const auto place = std::ranges::find(kept, label); place != kept.end()) {
      result[place - kept.begin()] = layout;
    } else {
      for (const auto& [x, axis] : axes) *x = {padder.neutralized(node, *x, {axis}, 0), x->axes};
    }
  }
  Values inputs;
  for (const Padded& x : operands) inputs.push_back(padder.materialize(x));
  return {{padder.copy(node, inputs).output(), result}};
}

}  // namespace onnxcut
