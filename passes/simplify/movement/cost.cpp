#include "simplify/movement/cost.h"

#include <algorithm>
#include <unordered_map>

#include "onnxcut/ops/traits.h"

namespace onnxcut::movement {

Savings savings_of(const std::vector<Node*>& replaced, const Values& kept) {
  const std::unordered_set<const Value*> needed(kept.begin(), kept.end());
  std::unordered_map<const Value*, size_t> lost_uses;
  const auto is_unread = [&](const Value* value) {
    return !value || (lost_uses[value] == value->uses().size() && !needed.contains(value));
  };

  Savings savings;
  std::vector<const Node*> pending;
  const auto drop = [&](const Node* node) {
    if (savings.nodes.insert(node).second) pending.push_back(node);
  };
  std::ranges::for_each(replaced, drop);
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const Value* output : node->outputs()) {
      if (output && output->shape() && !is_reshaping(node->op())) savings.work += likely_size(*output->shape());
    }
    for (const Value* input : node->inputs()) {
      if (!input) continue;
      ++lost_uses[input];
      if (!is_unread(input)) continue;
      if (const Tensor* tensor = input->constant()) {
        savings.constant_bytes += static_cast<int64_t>(tensor->byte_size());
      } else if (input->producer() && std::ranges::all_of(input->producer()->outputs(), is_unread)) {
        drop(input->producer());
      }
    }
  }
  return savings;
}

double likely_size(const Shape& dims) {
  constexpr int64_t guess = 128;
  double size = 1;
  for (const Dim& dim : dims) {
    size *= static_cast<double>(dim.constant().value_or(std::min(guess, dim.bounds().high)));
  }
  return size;
}

bool rounds_alike_everywhere(const Node& node) {
  if (node.is({Op::Softmax, Op::LogSoftmax})) return false;
  if (!is_elementwise(node.op()) || !is_float(node.output()->dtype())) return node.op() != Op::Pow;
  return node.is({Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Mod, Op::Neg, Op::Abs, Op::Sign, Op::Min, Op::Max, Op::Clip,
                  Op::Relu, Op::LeakyRelu, Op::PRelu, Op::Floor, Op::Ceil, Op::Round, Op::Where, Op::Cast});
}

bool all_readers(const Value* value, const std::function<bool(const Node&)>& accepts) {
  return std::ranges::all_of(value->uses(), [&](const Use& use) { return accepts(*use.node); });
}

}  // namespace onnxcut::movement
