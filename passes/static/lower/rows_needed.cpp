// Finds a later Slice that keeps only the first rows, so that TopK and NMS need not compute the others.
#include <algorithm>

#include "static/lower/lower.h"

namespace onnxcut {
namespace {

std::optional<int64_t> only_axis_of(const Value* value, const Dim& size) {
  if (!value || !value->shape() || std::ranges::count(*value->shape(), size) != 1) return std::nullopt;
  return std::ranges::find(*value->shape(), size) - value->shape()->begin();
}

bool has_no_other_rows(const Value& value, int64_t axis) {
  Shape others = *value.shape();
  others.erase(others.begin() + axis);
  return constants(others).has_value();
}

// Whether each row of the node's results comes from the same row of this input, and from no other rows.
bool works_row_by_row(const Use& use, const Value& input, int64_t axis) {
  const Node& node = *use.node;
  if (node.op() == Op::Gather && use.index == 1) return true;
  if (use.index != 0 || !has_no_other_rows(input, axis)) return false;
  if (node.is({Op::Gather, Op::Split}))
    return axis_of(node).value_or(axis) != axis && (!node.input(1) || node.input(1)->constant());
  if (node.op() == Op::Reshape) {
    const auto leads = [size = (*input.shape())[axis]](const Value* x) {
      const auto place = only_axis_of(x, size);
      return place && product({x->shape()->begin(), x->shape()->begin() + *place}) == 1;
    };
    return leads(&input) && leads(node.output());
  }
  return node.is({Op::Cast, Op::Identity, Op::Squeeze, Op::Transpose, Op::Unsqueeze});
}

int64_t needed_by(const Use& use, const Value& value, int64_t axis, int depth);

int64_t needed_of(const Value* value, int64_t axis, int depth) {
  if (!value) return 0;
  if (depth == 0 || value->rank().value_or(0) <= axis) return unbounded;
  int64_t most = 0;
  for (const Use& use : value->uses()) most = std::max(most, needed_by(use, *value, axis, depth - 1));
  return most;
}

int64_t needed_by(const Use& use, const Value& value, int64_t axis, int depth) {
  const Node& node = *use.node;
  if (node.op() == Op::Return) {
    const Node* owner = node.graph().owner();
    return owner && owner->op() == Op::If ? needed_of(owner->output(use.index), axis, depth) : unbounded;
  }
  const auto slice = node.op() == Op::Slice && use.index == 0 ? slice_operands_of(node) : std::nullopt;
  if (slice && slice->starts && slice->ends) {
    const size_t i = std::ranges::find(slice->axes, axis) - slice->axes.begin();
    if (i == slice->axes.size()) return needed_of(node.output(), axis, depth);
    const bool is_head = (*slice->starts)[i] == 0 && slice->steps[i] == 1 && provably_le(0, (*slice->ends)[i]);
    return is_head ? (*slice->ends)[i].bounds().high : unbounded;
  }
  if (!works_row_by_row(use, value, axis)) return unbounded;
  int64_t most = 0;
  for (const Value* output : node.outputs()) {
    const auto place = only_axis_of(output, (*value.shape())[axis]);
    most = std::max(most, place ? needed_of(output, *place, depth) : unbounded);
  }
  return most;
}

}  // namespace

int64_t rows_needed(const Value* value, int64_t axis) {
  constexpr int farthest = 12;
  const bool is_fixed = value && value->rank() > axis && (*value->shape())[axis].is_constant();
  return is_fixed ? unbounded : needed_of(value, axis, farthest);
}

}  // namespace onnxcut
