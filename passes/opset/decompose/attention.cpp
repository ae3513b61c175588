// Attention, and the operators that come with it: RotaryEmbedding and Trilu.
#include <algorithm>
#include <cmath>
#include <limits>

#include "onnxcut/infer/range.h"
#include "opset/decompose/decompose.h"
#include "opset/decompose/extent.h"
#include "opset/expand.h"

namespace onnxcut::decompose {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();
/// Longer than any sequence, and short enough to be added to a position.
constexpr int64_t longest_window = int64_t{1} << 62;

/// [rows, columns]: how far each element lies above the main diagonal.
Value* diagonals(Builder& build, const Extent& rows, const Extent& columns) {
  return build.op(Op::Sub, {columns.positions(build), build.unsqueeze(rows.positions(build), {1})});
}

/// Whether the heads lie side by side on the last axis of [batch, sequence, hidden].
bool has_packed_heads(const Value* x) {
  const int64_t rank = need(x->rank(), "the ranks of its inputs");
  if (rank != 3 && rank != 4) throw Refusal("its input must have rank 3 or 4");
  if (!is_float(x->dtype())) throw Refusal("the type of its input must be known");
  return rank == 3;
}

/// [batch, sequence, heads, size]
Value* unpacked(Builder& build, Value* x, int64_t heads) {
  return reshape(build, x, {Extent(x, 0), Extent(x, 1), heads, Extent(x, 2) / heads});
}

/// [batch, heads, sequence, size], after the `past` ones if there are any.
Value* by_head(Builder& build, Value* x, int64_t heads, Value* past = nullptr) {
  if (has_packed_heads(x)) x = build.transpose(unpacked(build, x, heads), {0, 2, 1, 3});
  return past ? build.concat({past, x}, 2) : x;
}

/// a x b for each head of `a`, where several may share one of `b`. Their rows are stacked, so that `b` is not repeated.
Value* grouped_product(Builder& build, Value* a, Value* b) {
  const Extent batch(a, 0), heads(a, 1), rows(a, 2), groups(b, 1);
  if (heads.dim() == groups.dim() || groups.dim() == 1) return build.op(Op::MatMul, {a, b});
  Value* stacked = reshape(build, a, {batch, groups, heads / groups * rows, Extent(a, 3)});
  return reshape(build, build.op(Op::MatMul, {stacked, b}), {batch, heads, rows, Extent(b, 3)});
}

/// How many keys before and after its own position a query attends to, from opset 25 on; negative for all.
int64_t left_window(const Node& attention) { return attention.get_int("left_window_size", -1); }
int64_t right_window(const Node& attention) { return attention.get_int("right_window_size", -1); }

/// The position of the first query among the keys.
Value* first_query_position(Builder& build, const Node& node, const Extent& queries) {
  if (node.input(4)) return Extent(node.input(4), 2).scalar(build);
  if (!node.input(6)) return build.scalar_int(0);
  return build.op(Op::Sub, {build.unsqueeze(node.input(6), {1, 2, 3}), queries.scalar(build)});
}

/// What the mask, causality, the window and the keys' lengths add to the scores; null for nothing.
Value* attention_bias(Builder& build, const Node& node, const Extent& queries, const Extent& keys) {
  using enum Op;
  const DType dtype = node.input(0)->dtype();
  Value *zero = build.scalar(dtype, 0), *never = build.scalar(dtype, minus_infinity);
  Value* bias = node.input(3);
  if (bias) bias = bias->dtype() == DType::Bool ? build.where(bias, zero, never) : build.cast(bias, dtype);
  // From opset 24 on, a mask may stop short of the last keys.
  if (bias && build.opset() >= 24 && Extent(bias, -1).dim() != keys.dim()) {
    Extents pads(2 * *bias->rank(), 0);
    pads.back() = keys - Extent(bias, -1);
    bias = build.op(Pad, {bias, list_of(build, pads), never});
  }
  const auto mask_beyond = [&](Op comparison, int64_t distance) {
    Value* limit = first_query_position(build, node, queries);
    if (distance != 0) limit = build.op(Add, {limit, build.scalar_int(distance)});
    bias = build.where(build.op(comparison, {diagonals(build, queries, keys), limit}), never, bias ? bias : zero);
  };
  if (node.get_int("is_causal") != 0) mask_beyond(Greater, 0);
  if (left_window(node) >= 0) mask_beyond(Less, -std::min(left_window(node), longest_window));
  if (right_window(node) >= 0) mask_beyond(Greater, std::min(right_window(node), longest_window));
  if (Value* lengths = node.input(6)) {
    Value* is_real = build.op(Less, {keys.positions(build), build.unsqueeze(lengths, {1, 2, 3})});
    bias = build.where(is_real, bias ? bias : zero, never);
  }
  return bias;
}

bool may_mask_all_keys(const Node& attention) {
  const Value* mask = attention.input(3);
  return attention.input(6) || left_window(attention) >= 0 ||
         (mask && (mask->dtype() == DType::Bool || range_of(mask).low == minus_infinity));
}

}  // namespace

// The cap comes before the bias, so that a masked key stays masked. ONNX corrected that order in 1.22, for all opsets.
Values attention(const Node& node, Builder& build) {
  using enum Op;
  if (node.input(6) && node.get_int("is_causal") != 0)
    throw Refusal("releases of ONNX disagree on where 'is_causal' starts when the keys' lengths are given");
  const int64_t mode = node.get_int("qk_matmul_output_mode");
  if (mode < 0 || mode > 3) throw Refusal("there is no qk_matmul_output_mode ", mode);
  Value* q = by_head(build, node.input(0), node.get_int("q_num_heads"));
  Value* k = by_head(build, node.input(1), node.get_int("kv_num_heads"), node.input(4));
  Value* v = by_head(build, node.input(2), node.get_int("kv_num_heads"), node.input(5));
  const DType dtype = q->dtype();
  const Extent batch(q, 0), heads(q, 1), queries(q, 2), size(q, 3);

  Value* scaled = nullptr;
  if (node.attribute("scale")) {
    scaled = build.with(Mul, q, node.get_float("scale"));
  } else if (const std::optional<int64_t> number = size.dim().constant()) {
    scaled = build.with(Mul, q, 1 / std::sqrt(static_cast<double>(*number)));
  } else {
    scaled = build.op(Div, {q, build.op(Sqrt, {size.scalar(build, dtype)})});
  }
  Value* scores = grouped_product(build, scaled, build.transpose(k, {0, 1, 3, 2}));
  const float cap = node.get_float("softcap");
  Value* capped = cap > 0 ? build.with(Mul, build.op(Tanh, {build.with(Div, scores, cap)}), cap) : scores;
  Value* bias = attention_bias(build, node, queries, Extent(k, 2));
  Value* biased = bias ? build.op(Add, {capped, bias}) : capped;
  const auto precision = static_cast<DType>(node.get_int("softmax_precision", static_cast<int64_t>(dtype)));
  Value* weights = build.cast(build.op(Softmax, {build.cast(biased, precision)}, {{"axis", int64_t{3}}}), dtype);
  // A query whose keys are all masked attends to nothing, so its weights are 0. Softmax alone gives it NaN.
  if (may_mask_all_keys(node)) {
    const int64_t rank = need(bias->rank(), "the rank of its mask");
    Value* largest = rank == 0 ? bias : build.reduce(ReduceMax, bias, {rank - 1}, true);
    weights = build.where(build.with(Equal, largest, minus_infinity), build.scalar(dtype, 0), weights);
  }
  Value* y = build.cast(grouped_product(build, build.cast(weights, v->dtype()), v), dtype);
  if (has_packed_heads(node.input(0)))
    y = reshape(build, build.transpose(y, {0, 2, 1, 3}), {batch, queries, heads * Extent(v, 3)});
  return {y, k, v, Values{scores, capped, biased, weights}[mode]};
}

Values rotary_embedding(const Node& node, Builder& build) {
  const bool is_packed = has_packed_heads(node.input(0));
  Value* x = is_packed ? unpacked(build, node.input(0), node.get_int("num_heads")) : node.input(0);
  const Dim size = Extent(x, 3).dim();
  int64_t rotated = node.get_int("rotary_embedding_dim");
  if (rotated == 0) rotated = size.constant().value_or(2 * Extent(node.input(1), -1).dim().constant().value_or(0));
  if (rotated == 0) throw Refusal("the size of its heads must be known before run time");
  if (rotated < 0 || rotated % 2 != 0 || provably_lt(size, rotated))
    throw Refusal("it cannot rotate ", rotated, " channels");
  const int64_t half = rotated / 2;
  const auto at_positions = [&](Value* cache) {
    if (node.input(3)) cache = build.gather(cache, node.input(3));
    if (cache->rank() != 3) throw Refusal("its caches must be known to have a row for each position");
    return build.unsqueeze(build.narrow(cache, 2, 0, half), {is_packed ? 2 : 1});
  };
  Value *cos = at_positions(node.input(1)), *sin = at_positions(node.input(2));
  const auto times = [&](Value* a, Value* b) { return build.op(Op::Mul, {a, b}); };

  Values parts;
  if (node.get_int("interleaved") == 0) {
    Value *real = build.narrow(x, 3, 0, half), *imaginary = build.narrow(x, 3, half, rotated);
    parts = {build.op(Op::Sub, {times(real, cos), times(imaginary, sin)}),
             build.op(Op::Add, {times(real, sin), times(imaginary, cos)})};
  } else {
    // Gathers pair the neighbours, which needs neither a fifth axis nor a Slice with steps.
    Ints partners, pairs, signs;
    for (int64_t channel = 0; channel < rotated; ++channel) {
      partners.push_back(channel ^ 1);
      pairs.push_back(channel / 2);
      signs.push_back(channel % 2 == 0 ? -1 : 1);
    }
    cos = build.gather(cos, build.ints(pairs), 3);
    sin =
        times(build.gather(sin, build.ints(pairs), 3), build.constant(Tensor::from_ints(x->dtype(), {rotated}, signs)));
    parts = {build.op(
        Op::Add, {times(build.narrow(x, 3, 0, rotated), cos), times(build.gather(x, build.ints(partners), 3), sin)})};
  }
  if (size != rotated) parts.push_back(build.narrow(x, 3, rotated, unbounded));
  Value* y = build.concat(parts, 3);
  return {is_packed ? reshape(build, y, extents_of(node.input(0))) : y};
}

Values trilu(const Node& node, Builder& build) {
  Value* x = node.input(0);
  if (!is_plain(x->dtype())) throw Refusal("its input must be known to hold numbers");
  Value* k = node.input(1) ? node.input(1) : build.scalar_int(0);
  Value* is_outside = build.op(node.get_int("upper") != 0 ? Op::Less : Op::Greater,
                               {diagonals(build, Extent(x, -2), Extent(x, -1)), k});
  return {build.where(is_outside, build.scalar(x->dtype(), 0), x)};
}

}  // namespace onnxcut::decompose
