// Layers of networks, which treat each row by itself.
#include <algorithm>

#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// How many leading axes the layer keeps apart.
int64_t batch_rank(const Node& node, const Padded& x) {
  const auto before_axis = [&](int64_t fallback) {
    return normalize_axis(node.get_int("axis", fallback), x.rank()).value_or(0);
  };
  switch (node.op()) {
    case Op::LayerNormalization:
    case Op::LpNormalization:
    case Op::RMSNormalization: return before_axis(-1);
    case Op::DequantizeLinear:
    case Op::QuantizeLinear: return node.input(1) && node.input(1)->rank() == 0 ? x.rank() : before_axis(1);
    case Op::Trilu: return x.rank();
    case Op::BatchNormalization: return node.get_int("training_mode", 0) == 0 && node.outputs().size() == 1 ? 1 : 0;
    default: return node.output(1) ? 0 : 1;  // MaxPool's indices count through the batch.
  }
}

Padded with_leading(Value* value, const Axes& leading) {
  Padded result = Padder::whole(value);
  std::copy_n(leading.begin(), std::min(leading.size(), result.axes.size()), result.axes.begin());
  return result;
}

Values operands_after(Padder& padder, const Node& node, Values first) {
  while (first.size() < node.inputs().size()) first.push_back(padder.operand(node, first.size()));
  return first;
}

Lowered gemm(Padder& padder, const Node& node, Padded a, Padded b) {
  const int64_t rows = node.get_int("transA", 0) != 0 ? 1 : 0;
  const int64_t columns = node.get_int("transB", 0) != 0 ? 0 : 1;
  padder.align({{&a, 1 - rows}, {&b, 1 - columns}});
  Value* addend = nullptr;
  if (node.input(2)) {
    Padded c = padder.input(node, 2);
    padder.align_broadcast({{&a, rows}, {&c, c.rank() - 2}});
    padder.align_broadcast({{&b, columns}, {&c, c.rank() - 1}});
    addend = padder.numbers(c);
  }
  const Values inputs = {padder.filled_along(a, {1 - rows}, 0), padder.filled_along(b, {1 - columns}, 0), addend};
  return {{padder.copy(node, inputs).output(), {a.axes[rows], b.axes[columns]}}};
}

}  // namespace

Lowered lower_layer(Padder& padder, const Node& node) {
  Padded x = padder.input(node, 0);
  if (node.op() == Op::Trilu) x = padder.packed(padder.packed(x, x.rank() - 1), x.rank() - 2);
  const auto end_of_batch = x.axes.begin() + std::min(batch_rank(node, x), x.rank());
  if (!is_static({end_of_batch, x.axes.end()})) throw Unsupported("it combines rows whose number depends on the data");
  Lowered results;
  for (Value* output : padder.copy(node, operands_after(padder, node, {padder.numbers(x)})).outputs()) {
    results.push_back(output ? with_leading(output, {x.axes.begin(), end_of_batch}) : Padded());
  }
  return results;
}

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
      {padder.op(Op::MatMul, {padder.filled_along(a, {a.rank() - 1}, 0), padder.filled_along(b, {inner}, 0)}), axes}};
}

Lowered lower_resize(Padder& padder, const Node& node) {
  const Padded x = padder.input(node, 0);
  Axes axes;
  if (node.output()->rank() != x.rank()) throw Unsupported("the shape of its result cannot be derived");
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim size = padder.resolve((*node.output()->shape())[axis]);
    const bool stays = size == x.axes[axis].count();
    if (!stays && (x.axes[axis].rows || !size.is_constant()))
      throw Unsupported("it resizes by an amount that depends on the data");
    axes.push_back(stays ? x.axes[axis] : Axis{*size.constant()});
  }
  Values inputs = operands_after(padder, node, {padder.numbers(x)});
  if (resize_operands_of(node).sizes) {
    Ints sizes;
    for (const int64_t axis : node.get_ints("axes", iota(x.rank())))
      sizes.push_back(axes.at(axis < 0 ? axis + x.rank() : axis).size);
    inputs[3] = padder.ints(sizes);
  }
  return {{padder.copy(node, inputs).output(), axes}};
}

// Padding gets coordinates of zero: a huge or NaN box would stall RoiAlign, and an empty one costs it least.
Lowered lower_sampler(Padder& padder, const Node& node) {
  Padded picture = padder.input(node, 0);
  Padded places = padder.input(node, 1);
  if (!is_static({picture.axes.begin() + 1, picture.axes.end()}))
    throw Unsupported("the size of its picture depends on the data");
  if (node.op() == Op::GridSample) {
    padder.align({{&picture, 0}, {&places, 0}});
    Axes axes = {picture.axes[0], picture.axes.at(1)};
    axes.insert(axes.end(), places.axes.begin() + 1, places.axes.end() - 1);
    return {{padder.copy(node, {padder.numbers(picture), padder.filled_out(places, 0)}).output(), axes}};
  }
  Padded batch = padder.input(node, 2);
  const Axis rows = padder.align({{&places, 0}, {&batch, 0}});
  Value* pictures =
      picture.axes[0] == Axis{1} ? padder.filled(DType::Int64, {rows.size}, 0) : slots_in(padder, picture, 0, batch);
  return {with_leading(padder.copy(node, {picture.value, padder.filled_out(places, 0), pictures}).output(), {rows})};
}

}  // namespace onnxcut
