#include "simplify/movement/cost.h"

#include <algorithm>
#include <unordered_map>

#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "simplify/movement/pick.h"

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
    savings.work += likely_work(*node);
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
  double size = 1;
  for (const Dim& dim : dims) {
    const int64_t guess = dim.depends_on(Origin::Data) ? 1024 : 128;
    size *= static_cast<double>(dim.constant().value_or(std::min(guess, dim.bounds().high)));
  }
  return size;
}

double likely_work(const Node& node) {
  const auto shaped = [](const Value* value) { return value && value->shape(); };
  if (is_reshaping(node.op()) || !std::ranges::all_of(node.outputs(), shaped)) return 0;
  if (is_broadcasting(node.op()) && std::ranges::all_of(node.inputs(), shaped)) {
    std::vector<Shape> operands;
    for (const Value* input : node.inputs()) operands.push_back(*input->shape());
    return work_of_broadcasting(*node.output()->shape(), operands);
  }
  double work = 0;
  if (const auto axis = node.op() == Op::Concat ? axis_of(node) : std::nullopt) {
    for (const Value* part : node.inputs()) {
      if (shaped(part)) work += work_of_copying(*part->shape(), *axis, part->shape()->at(*axis));
    }
    return work;
  }
  for (const Value* output : node.outputs()) {
    const auto pick = pick_of(output);
    work += pick ? pick->likely_work() : likely_size(*output->shape());
  }
  return work;
}

// A stretch is a run of contiguous elements. `start`, here and below, is the cost of beginning one, as measured on ONNX
// Runtime's CPU kernels.
double work_of_copying(const Shape& result, int64_t axis, const Dim& length) {
  constexpr double start = 6;
  const double stretch = likely_size({length}) * likely_size({result.begin() + axis + 1, result.end()});
  return likely_size(result) * (1 + start / std::max(stretch, 1.0));
}

double work_of_broadcasting(const Shape& result, const std::vector<Shape>& operands) {
  constexpr double start = 20;
  // A stretch ends where an operand starts or stops repeating.
  double stretch = 1;
  std::vector<bool> pattern;
  for (size_t back = 1; back <= result.size(); ++back) {
    if (result[result.size() - back] == 1) continue;
    std::vector<bool> repeats;
    for (const Shape& shape : operands) repeats.push_back(back > shape.size() || shape[shape.size() - back] == 1);
    if (!pattern.empty() && repeats != pattern) break;
    pattern = repeats;
    stretch *= likely_size({result[result.size() - back]});
  }
  return likely_size(result) * (1 + start / std::max(stretch, 1.0));
}

}  // namespace onnxcut::movement
