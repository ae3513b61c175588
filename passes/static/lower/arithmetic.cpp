// Element-wise operators, and those that combine the elements along an axis.
#include <algorithm>

#include "static/lower/lower.h"

namespace onnxcut {
namespace {

double neutral_of(const Node& node) {
  if (node.input(0)->dtype() == DType::Bool) return node.op() == Op::ReduceMin ? 1 : 0;
  switch (node.op()) {
    case Op::ArgMax:
    case Op::ReduceLogSumExp:
    case Op::ReduceMax: return -infinity;
    case Op::ArgMin:
    case Op::ReduceMin: return infinity;
    case Op::ReduceProd: return 1;
    default: return 0;
  }
}

Axes reduced(Axes axes, const Ints& gone, bool keeps_dims) {
  for (size_t i = gone.size(); i-- > 0;) {
    axes[gone[i]] = {1};
    if (!keeps_dims) axes.erase(axes.begin() + gone[i]);
  }
  return axes;
}

Value* count_along(Padder& padder, const Padded& x, const Ints& axes) {
  Value* count = padder.scalar_int(1);
  for (const int64_t axis : axes) count = padder.op(Op::Mul, {count, padder.rows.count(x.axes[axis])});
  return count;
}

}  // namespace

Value* harmless_divisor(Padder& padder, Value* divisor) {
  if (!is_integer(divisor->dtype()) || range_of(divisor).low > 0) return divisor;
  return padder.where(padder.with(Op::Equal, divisor, 0), padder.scalar(divisor->dtype(), 1), divisor);
}

Lowered lower_elementwise(Padder& padder, const Node& node) {
  const size_t arity = is_unary_elementwise(node.op()) ? 1 : node.inputs().size();
  // A quantized operator's scales and zero points broadcast like its data, and some may be omitted.
  std::vector<Padded> operands;
  for (size_t i = 0; i < arity; ++i) operands.push_back(node.input(i) ? padder.input(node, i) : Padded());
  const int64_t rank = std::ranges::max(operands, {}, &Padded::rank).rank();
  Axes axes(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    AxisRefs all;
    for (Padded& x : operands) all.emplace_back(&x, axis - (rank - x.rank()));
    axes[axis] = padder.align_broadcast(all);
  }
  Values inputs;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    inputs.push_back(i < arity ? padder.materialize(operands[i]) : padder.operand(node, i));
  }
  if (node.is({Op::Div, Op::Mod}) && is_integer(inputs.at(1)->dtype())) {
    // INT_MIN / -1 traps too, and a NaN in the padding is cast to INT_MIN.
    if (range_of(inputs[1]).low < 0) inputs[0] = padder.filled_out({inputs[0], axes}, 0);
    inputs[1] = harmless_divisor(padder, inputs[1]);
  }
  return {{padder.copy(node, inputs).output(), axes}};
}

Lowered lower_reduction(Padder& padder, const Node& node) {
  Padded x = padder.input(node, 0);
  const Ints axes = needed(axes_of(node), "its list of axes");
  const bool keeps_dims = node.get_int("keepdims") != 0;
  const Axes result = reduced(x.axes, axes, keeps_dims);
  Ints fixed;
  Ints counted;
  for (const int64_t axis : axes) (x.axes[axis].rows ? counted : fixed).push_back(axis);
  if (counted.empty()) return {{padder.copy(node, {padder.materialize(x), padder.operand(node, 1)}).output(), result}};

  if (node.is({Op::ReduceMax, Op::ReduceMin})) {
    // Reduce the static axes first: the order does not change an extreme, and less padding is left to fill.
    const bool are_last = !keeps_dims && !fixed.empty() && fixed.front() > counted.back();
    x = {padder.reduce(node.op(), padder.materialize(x), fixed, !are_last), reduced(x.axes, fixed, !are_last)};
    Value* filled = padder.neutralized(node, x, counted, neutral_of(node));
    Value* extreme = padder.reduce(node.op(), filled, are_last ? counted : axes, keeps_dims);
    if (!is_integer(extreme->dtype())) return {{extreme, result}};
    // ONNX Runtime gives 0 for the extreme of no integers.
    Value* is_empty = padder.with(Op::Equal, count_along(padder, x, counted), 0);
    return {{padder.where(is_empty, padder.scalar(extreme->dtype(), 0), extreme), result}};
  }
  Value* filled = padder.neutralized(node, x, counted, neutral_of(node));
  if (node.op() == Op::ReduceLogSumExp && is_float(filled->dtype())) {
    // Runtimes subtract the maximum first, and -inf less -inf is NaN.
    Value* is_empty = padder.with(Op::Equal, count_along(padder, x, counted), 0);
    return {{padder.where(is_empty, padder.scalar(filled->dtype(), -infinity),
                          padder.reduce(node.op(), filled, axes, keeps_dims)),
             result}};
  }
  if (node.op() != Op::ReduceMean) return {{padder.reduce(node.op(), filled, axes, keeps_dims), result}};
  Value* count = count_along(padder, x, axes);
  // ONNX Runtime gives 0 for the mean of nothing.
  count = padder.maximum(count, padder.scalar_int(1));
  // In float16, the sum or the count may overflow where the mean does not.
  const DType dtype = filled->dtype(), wide = dtype == DType::Float16 ? DType::Float32 : dtype;
  Value* sum = padder.reduce(Op::ReduceSum, padder.cast(filled, wide), axes, keeps_dims);
  return {{padder.cast(padder.op(Op::Div, {sum, padder.cast(count, wide)}), dtype), result}};
}

Lowered lower_arg_extreme(Padder& padder, const Node& node) {
  Padded x = padder.input(node, 0);
  const int64_t axis = needed(normalize_axis(node.get_int("axis"), x.rank()), "its axis");
  // Ties go to the first index, so packing keeps the padding from winning one.
  x = padder.packed(x, axis);
  Value* place = padder.copy(node, {padder.neutralized(node, x, {axis}, neutral_of(node))}).output();
  if (x.axes[axis].rows && node.get_int("select_last_index") != 0) {
    place = padder.minimum(place, padder.with(Op::Sub, padder.rows.count(x.axes[axis]), 1));
  }
  return {{place, reduced(x.axes, {axis}, node.get_int("keepdims") != 0)}};
}

Lowered lower_along_axis(Padder& padder, const Node& node) {
  Padded x = padder.input(node, 0);
  const bool is_sum = node.op() == Op::CumSum;
  const bool takes_the_rest = !is_sum && padder.opset() < 13;
  const int64_t given = is_sum ? needed(known_ints(node.input(1)), "its axis").at(0) : node.get_int("axis");
  const int64_t first = needed(normalize_axis(given, x.rank()), "its axis");
  Ints axes;
  for (int64_t axis = first; axis < (takes_the_rest ? x.rank() : first + 1); ++axis) {
    if (node.op() == Op::Hardmax) x = padder.packed(x, axis);
    axes.push_back(axis);
  }
  return {
      {padder.copy(node, {padder.neutralized(node, x, axes, is_sum ? 0 : -infinity), padder.operand(node, 1)}).output(),
       x.axes}};
}

}  // namespace onnxcut
