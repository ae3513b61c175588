// Rules that move a scale and a shift for each channel into the weights of a neighbouring layer.
#include <algorithm>
#include <cmath>

#include "onnxcut/ops/views.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/operands.h"
#include "simplify/rebuild.h"
#include "simplify/weights.h"
#include "tensor/float_limits.h"

namespace onnxcut {
namespace {

using Numbers = std::vector<double>;

// The axis of a tensor that a layer's weights tell apart.
struct Channels {
  int64_t rank, axis, count;
};

// x * scale + shift; a part that is not there is empty.
struct Affine {
  Numbers scale, shift;
};

// One number for each channel, from a constant that broadcasts along no other axis.
std::optional<Numbers> per_channel(const Value* value, const Channels& channels) {
  const Tensor* tensor = value->constant();
  if (!tensor || !is_float(tensor->dtype()) || tensor->rank() > channels.rank) return std::nullopt;
  if (tensor->size() == 1) return Numbers(channels.count, tensor->doubles()[0]);
  const int64_t axis = channels.axis - (channels.rank - tensor->rank());
  const bool fits = axis >= 0 && tensor->shape()[axis] == channels.count && tensor->size() == channels.count;
  return fits ? std::optional(tensor->doubles()) : std::nullopt;
}

bool uses_stored_statistics(const Node& norm) {
  return norm.outputs().size() == 1 && norm.get_int("training_mode") == 0 && norm.get_int("spatial") == 1;
}

std::optional<Affine> batch_norm_affine(const Node& norm, const Channels& channels) {
  if (channels.axis != 1 || !uses_stored_statistics(norm) || norm.inputs().size() != 5) return std::nullopt;
  std::vector<Numbers> parts;
  for (size_t i = 1; i < 5; ++i) {
    const Tensor* part = norm.input(i)->constant();
    if (!part || !is_float(part->dtype()) || part->shape() != Ints{channels.count}) return std::nullopt;
    parts.push_back(part->doubles());
  }
  Affine affine{parts[0], parts[1]};
  for (int64_t c = 0; c < channels.count; ++c) {
    affine.scale[c] /= std::sqrt(parts[3][c] + norm.get_float("epsilon"));
    affine.shift[c] -= parts[2][c] * affine.scale[c];
  }
  return affine;
}

std::optional<Affine> arithmetic_affine(const Node& node, size_t side, const Channels& channels) {
  using enum Op;
  auto numbers = per_channel(node.input(1 - side), channels);
  if (!numbers || (node.op() == Div && side == 1)) return std::nullopt;
  if (node.op() == Sub && side == 1) return Affine{Numbers(channels.count, -1), *numbers};
  for (double& number : *numbers) number = node.op() == Div ? 1 / number : node.op() == Sub ? -number : number;
  return node.is({Div, Mul}) ? Affine{*numbers, {}} : Affine{{}, *numbers};
}

// Huge constants are there to overflow or to round, which they would not do inside the weights.
bool is_moderate(const Numbers& numbers, double least) {
  return std::ranges::all_of(
      numbers, [least](double x) { return x == 0 || (std::abs(x) >= least && std::abs(x) <= largest_half); });
}

// What the node does to its input number `side`.
std::optional<Affine> affine_of(const Node& node, size_t side, const Channels& channels) {
  const bool is_norm = node.op() == Op::BatchNormalization;
  if (is_norm && side != 0) return std::nullopt;
  auto affine = is_norm ? batch_norm_affine(node, channels) : arithmetic_affine(node, side, channels);
  // Training leaves single dead channels with any tiny scale; a tiny scale for all is there to underflow.
  const double least = !is_norm && scalar_value(node.input(1 - side)) ? 1e-12 : 0;
  return affine && is_moderate(affine->scale, least) && is_moderate(affine->shift, 0) ? affine : std::nullopt;
}

// A node whose input 1 is a weight and whose input 2, if it can have one, a bias.
struct Layer {
  ChannelLayout outputs, inputs;
  int64_t rank, axis;  // of its output, and of the channels in it
};

std::optional<Layer> layer_of(const Node& node) {
  using enum Op;
  const auto sizes = node.input(1)->sizes();
  if (!sizes || sizes->empty() || element_count(*sizes) == 0 || is_quantized(node)) return std::nullopt;
  const Ints& w = *sizes;
  const int64_t rank = std::ssize(w);
  if (node.is({Conv, ConvTranspose})) {
    const int64_t groups = node.get_int("group");
    if (rank < 3 || groups < 1 || w[0] % groups != 0) return std::nullopt;
    const int64_t kernel = element_count(w) / w[0] / w[1];
    const ChannelLayout first{1, 1, w[0], w[1] * kernel};
    const ChannelLayout second{groups, w[0] / groups, w[1], kernel};
    return node.op() == Conv ? Layer{first, second, rank, 1} : Layer{second, first, rank, 1};
  }
  const auto output_rank = node.output()->rank();
  if (node.is({Gemm, MatMul})) {
    if (rank != 2 || !output_rank || *output_rank == 0) return std::nullopt;
    const ChannelLayout rows{1, 1, w[0], w[1]};
    const ChannelLayout columns{1, w[0], w[1], 1};
    const bool is_transposed = node.get_int("transB") != 0;
    return Layer{is_transposed ? rows : columns, is_transposed ? columns : rows, *output_rank, *output_rank - 1};
  }
  if (rank != 1 || !output_rank || node.outputs().size() != 1) return std::nullopt;
  if (node.op() == BatchNormalization && !uses_stored_statistics(node)) return std::nullopt;
  const bool is_last = node.op() == LayerNormalization;
  if (is_last && (axis_of(node) != *output_rank - 1 || node.output()->shape()->back() != w[0])) return std::nullopt;
  return Layer{{1, 1, w[0], 1}, {}, *output_rank, is_last ? *output_rank - 1 : 1};
}

// The node's weight, scaled; null where it cannot be, or where a second copy of it would be too large.
Value* scaled_weight(const Node& node, const ChannelLayout& layout, const Numbers& factors, Rewriter& build) {
  const Value* old = node.input(1);
  const Tensor* weight = old->constant();
  if (!weight) return build.decline("the layer's weight is not constant");
  if (!survives_scaling(*weight, layout, factors)) return build.decline("the scaled weight would not fit its type");
  if (!old->has_one_consumer() && !build.may_copy(static_cast<int64_t>(weight->byte_size())))
    return build.decline("the layer shares its weight, which is too large to copy");
  Value* result = build.constant(scaled(*weight, layout, factors));
  if (result->name.empty()) result->name = old->name;
  return result;
}

// The layer's bias after the affine map: empty where it needs none, absent where it cannot have that one.
std::optional<Numbers> mapped_bias(const Node& node, const Affine& affine, int64_t count) {
  if (!node.input(2) && affine.shift.empty()) return Numbers{};
  auto bias = node.input(2) ? per_channel(node.input(2), {2, 1, count}) : Numbers(count);
  if (!bias || node.op() == Op::MatMul) return std::nullopt;
  for (int64_t c = 0; c < count; ++c) {
    double& entry = (*bias)[c];
    // ONNX Runtime does not read the bias of a Gemm whose beta is 0.
    if (node.op() == Op::Gemm) entry = node.get_float("beta") == 0 ? 0 : entry * node.get_float("beta");
    // In (x + 49152) - 49152 the first sum is there to round.
    if (affine.scale.empty() && std::abs(entry) > std::max(256.0, 16 * std::abs(entry + affine.shift[c])))
      return std::nullopt;
    if (!affine.scale.empty()) entry *= affine.scale[c];
    if (!affine.shift.empty()) entry += affine.shift[c];
  }
  return is_moderate(*bias, 0) ? bias : std::nullopt;
}

Value* absorb(const Node& root, size_t side, Rewriter& build) {
  using enum Op;
  const Node* node = root.input(side)->producer();
  if (!node ||
      !node->is({BatchNormalization, Conv, ConvTranspose, Gemm, InstanceNormalization, LayerNormalization, MatMul}))
    return nullptr;
  if (!root.input(1 - side)->constant())
    return root.op() == BatchNormalization ? build.decline("its scale is not constant") : nullptr;
  if (!sole_producer(root.input(side), {node->op()})) return build.decline("the layer's output has other consumers");
  if (is_quantized(*node)) return build.decline("the layer is quantized");
  const auto layer = layer_of(*node);
  const DType dtype = node->input(1)->dtype();
  if (!layer || !is_float(dtype) || dtype == DType::BFloat16 || dtype != root.output()->dtype()) return nullptr;
  const int64_t count = layer->outputs.channels();
  const auto affine = affine_of(root, side, {layer->rank, layer->axis, count});
  if (!affine) return build.decline("it is not one constant of moderate size for each channel");
  const auto bias = mapped_bias(*node, *affine, count);
  if (!bias)
    return node->op() == MatMul ? nullptr
                                : build.decline("the layer's bias is not constant, or would cancel or overflow");
  if (last_bit_matters(root.output(), build)) return nullptr;
  Values inputs = node->inputs();
  if (!affine->scale.empty()) inputs[1] = scaled_weight(*node, layer->outputs, affine->scale, build);
  if (!inputs[1]) return nullptr;
  if (!bias->empty()) {
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[2] = build.constant(Tensor::from_doubles(dtype, {count}, *bias));
    if (node->input(2) && inputs[2]->name.empty()) inputs[2]->name = node->input(2)->name;
  }
  Node& fused = with_inputs(*node, inputs, build);
  fused.erase_attribute("beta");
  return fused.output();
}

Replacement fuse_batch_norm(Node& norm, Rewriter& build) { return absorb(norm, 0, build); }

Replacement fuse_scale_or_shift(Node& root, Rewriter& build) {
  Value* fused = absorb(root, 0, build);
  return fused ? fused : absorb(root, 1, build);
}

// Whether it is x * (1 + Erf(...)) or the tanh form: runtimes know a spelled-out Gelu only with its factor of 1/2.
bool is_twice_gelu(const Value* value) {
  const auto is_curve = [](const Value* term) { return term->producer_if(Op::Erf) || term->producer_if(Op::Tanh); };
  const Node* product = value->producer_if(Op::Mul);
  return product && std::ranges::any_of(product->inputs(), [&](const Value* factor) {
           const Node* sum = factor->producer_if(Op::Add);
           return sum && std::ranges::any_of(sum->inputs(), is_curve);
         });
}

// A shift is not moved this way: it would miss the padding, and would cancel against large inputs.
Replacement fuse_input_scale(Node& node, Rewriter& build) {
  const Node* product = sole_producer(node.input(0), {Op::Div, Op::Mul});
  const auto layer = product && node.get_int("transA") == 0 ? layer_of(node) : std::nullopt;
  if (!layer || is_quantized(*product)) return no_match;
  for (const size_t side : {0, 1}) {
    Value* x = product->input(side);
    const auto affine = affine_of(*product, side, {layer->rank, layer->axis, layer->inputs.channels()});
    if (!affine || !keeps_shape_of(*product, x) || is_twice_gelu(x) || last_bit_matters(node.output(), build)) continue;
    Values inputs = node.inputs();
    inputs[0] = x;
    inputs[1] = scaled_weight(node, layer->inputs, affine->scale, build);
    if (inputs[1]) return with_inputs(node, inputs, build).output();
  }
  return no_match;
}

}  // namespace

Rules affine_rules() {
  using enum Op;
  constexpr Exactness rounds = Exactness::ChangesRounding;
  return {
      {"fuse_batch_norm",
       "BatchNormalization(Conv(x, w, b)) = Conv(x, w', b'); ConvTranspose and Gemm likewise",
       {BatchNormalization},
       fuse_batch_norm,
       rounds},
      {"fuse_scale",
       "Conv(x, w, b) * c = Conv(x, w * c, b * c); other layers likewise",
       {Div, Mul},
       fuse_scale_or_shift,
       rounds},
      {"fuse_shift",
       "Conv(x, w, b) + c = Conv(x, w, b + c); other layers likewise",
       {Add, Sub},
       fuse_scale_or_shift,
       rounds},
      {"fuse_input_scale", "Conv(x * c, w) = Conv(x, w * c)", {Conv, ConvTranspose, Gemm}, fuse_input_scale, rounds},
  };
}

}  // namespace onnxcut
