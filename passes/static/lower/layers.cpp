// Layers of networks, which treat each row by itself.
#include <algorithm>

#include "analysis/operators.h"
#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// The number of leading axes along which the layer treats each index independently.
int64_t batch_rank(const Node& node, const Padded& x) {
  const int64_t before_axis = normalize_axis(node.get_int("axis"), x.rank()).value_or(0);
  switch (is_standard(node.op()) ? node.op() : underlying_op(node)) {
    case Op::Gemm: return node.get_int("transA") == 0 ? 1 : 0;
    case Op::Softmax:
    case Op::LayerNormalization:
    case Op::LpNormalization:
    case Op::RMSNormalization: return before_axis;
    case Op::DequantizeLinear:
    case Op::QuantizeLinear: return node.input(1) && node.input(1)->rank() == 0 ? x.rank() : before_axis;
    case Op::MatMulInteger: return node.input(1)->rank() == 2 ? x.rank() - 1 : 0;
    case Op::QLinearMatMul: return node.input(3)->rank() == 2 ? x.rank() - 1 : 0;
    case Op::EyeLike:
    case Op::Trilu: return x.rank();
    case Op::BatchNormalization: return node.get_int("training_mode") == 0 && node.outputs().size() == 1 ? 1 : 0;
    default: return node.output(1) ? 0 : 1;  // MaxPool's indices count through the batch.
  }
}

Padded with_leading(Value* value, const Axes& leading) {
  Padded result = Padder::whole(value);
  std::copy_n(leading.begin(), std::min(leading.size(), result.axes.size()), result.axes.begin());
  return result;
}

}  // namespace

Lowered lower_layer(Padder& padder, const Node& node) {
  Padded x = padder.input(node, 0);
  if (node.is({Op::EyeLike, Op::Trilu})) x = padder.packed(padder.packed(x, x.rank() - 1), x.rank() - 2);
  const auto end_of_batch = x.axes.begin() + std::min(batch_rank(node, x), x.rank());
  if (!is_static({end_of_batch, x.axes.end()})) throw Unsupported("it combines rows whose number depends on the data");
  Lowered results;
  for (Value* output : padder.copy(node, operands_after(padder, node, {padder.materialize(x)})).outputs()) {
    results.push_back(output ? with_leading(output, {x.axes.begin(), end_of_batch}) : Padded());
  }
  return results;
}

// DynamicQuantizeLinear's range always includes 0, so zeros in the padding do not change its scale.
Lowered lower_dynamic_quantization(Padder& padder, const Node& node) {
  const Padded x = padder.input(node, 0);
  const Node& copy = padder.node(node.op(), {padder.neutralized(node, x, iota(x.rank()), 0)}, {}, 3);
  return {{copy.output(0), x.axes}, {copy.output(1)}, {copy.output(2)}};
}

Lowered lower_resize(Padder& padder, const Node& node) {
  const Padded x = padder.input(node, 0);
  Axes axes;
  if (node.output()->rank() != x.rank()) throw Unsupported("the shape of its result cannot be derived");
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim size = padder.resolve((*node.output()->shape())[axis]);
    const bool stays = size == x.axes[axis].count() || size == padder.resolve((*node.input(0)->shape())[axis]);
    if (!stays && (x.axes[axis].rows || !size.is_constant()))
      throw Unsupported("it resizes by an amount that depends on the data");
    axes.push_back(stays ? x.axes[axis] : Axis{*size.constant()});
  }
  // Without a batch axis, Resize interpolates between rows, and even a weight of 0 lets the padding's NaN through.
  const bool reads_next_row =
      node.get_string("mode") != "nearest" && !(x.rank() >= 4 && is_static({x.axes.begin() + 1, x.axes.end()}));
  Values inputs = operands_after(padder, node, {reads_next_row ? padder.filled_out(x, 0) : padder.materialize(x)});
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
  Padded image = padder.input(node, 0);
  Padded places = padder.input(node, 1);
  if (!is_static({image.axes.begin() + 1, image.axes.end()}))
    throw Unsupported("the size of its image depends on the data");
  if (node.op() == Op::GridSample) {
    padder.align({{&image, 0}, {&places, 0}});
    Axes axes = {image.axes[0], image.axes.at(1)};
    axes.insert(axes.end(), places.axes.begin() + 1, places.axes.end() - 1);
    return {{padder.copy(node, {padder.materialize(image), padder.filled_out(places, 0)}).output(), axes}};
  }
  Padded batch = padder.input(node, 2);
  const Axis rows = padder.align({{&places, 0}, {&batch, 0}});
  Value* images =
      image.axes[0] == Axis{1} ? padder.filled(DType::Int64, {rows.size}, 0) : slots_in(padder, image, 0, batch);
  // RoiAlign takes no negative batch index.
  if (range_of(images).low < 0) images = padder.maximum(images, padder.scalar_int(0));
  return {with_leading(padder.copy(node, {image.value, padder.filled_out(places, 0), images}).output(), {rows})};
}

}  // namespace onnxcut
