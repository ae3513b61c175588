// ONNX Runtime's forms of attention. Each is brought to the standard operator's operands, which is then written out.
#include <limits>

#include "lowering/runtime/runtime.h"
#include "tensor/float_limits.h"

namespace onnxcut::lowering::runtime {
namespace {

using decompose::Extent;
using decompose::reshape;

int64_t heads_in(const Node& node, std::string_view attribute = "num_heads") {
  constexpr int64_t most = 1 << 20;
  const int64_t heads = node.get_int(attribute);
  if (heads < 1 || heads > most) throw Refusal("its ", quote(attribute), " is ", heads);
  return heads;
}

int64_t fixed_size(Value* x, int64_t axis) { return need(Extent(x, axis).dim().constant(), "the sizes of its heads"); }

/// [batch, heads, length, size], from that or from [batch, length, width].
Value* by_head(Builder& build, Value* x, int64_t heads) {
  if (x->rank() == 4) return x;
  if (x->rank() != 3) throw Refusal("its queries, keys and values must have rank 3 or 4");
  return build.transpose(reshape(build, x, {Extent(x, 0), Extent(x, 1), heads, Extent(x, 2) / heads}), {0, 2, 1, 3});
}

/// Three parts of the last axis.
Values thirds(Builder& build, Value* x, const Ints& widths) {
  Values parts;
  for (int64_t start = 0; const int64_t width : widths) {
    parts.push_back(build.narrow(x, need(x->rank(), "the ranks of its inputs") - 1, start, start + width));
    start += width;
  }
  return parts;
}

/// [batch, length, width], for operands by head.
Value* attend(Builder& build, const Node& node, const Values& operands, Value* bias) {
  Attributes attributes{{"softcap", node.get_float("softcap")}};
  if (node.get_float("scale") != 0) attributes.push_back({"scale", node.get_float("scale")});
  Value* y = written_out(build, Op::Attention, {operands[0], operands[1], operands[2], bias}, attributes).front();
  return reshape(build, build.transpose(y, {0, 2, 1, 3}), {Extent(y, 0), Extent(y, 2), Extent(y, 1) * Extent(y, 3)});
}

Value* lowest_of(Builder& build, DType dtype, double number = std::numeric_limits<float>::lowest()) {
  return build.scalar(dtype, dtype == DType::Float16 ? std::max(number, -largest_half) : number);
}

/// bool, broadcastable to [batch, heads, queries, keys]. A mask of rank 1 has each row's end, and then perhaps each
/// start.
Value* unmasked_keys(Builder& build, Value* mask, const Extent& batch, const Extent& keys) {
  using enum Op;
  const int64_t rank = need(mask->rank(), "the rank of its mask");
  if (rank == 2 || rank == 3) return build.unsqueeze(build.with(Greater, mask, 0), rank == 2 ? Ints{1, 2} : Ints{1});
  if (rank != 1) throw Refusal("its mask has rank ", rank);
  Value* places = keys.positions(build, mask->dtype());
  const auto is_before = [&](Value* bounds) { return build.op(Less, {places, build.unsqueeze(bounds, {1, 2, 3})}); };
  if (Extent(mask, 0).dim() == batch.dim()) return is_before(mask);
  Value* bounds = build.concat({mask, build.with(Mul, mask, 0)}, 0);
  Value* rows = batch.positions(build);
  Value* starts = build.gather(bounds, build.op(Add, {rows, batch.scalar(build)}));
  return build.op(Not, {build.op(Or, {is_before(starts), build.op(Not, {is_before(build.gather(bounds, rows))})})});
}

/// For Attention and MultiHeadAttention, whose masks are finite: a query that has all keys masked still reads them.
Value* masked_attention(Builder& build, const Node& node, const Values& operands, const Extent& past, Value* mask,
                        Value* given_bias) {
  const DType dtype = operands[0]->dtype();
  const Extent queries(operands[0], 2), keys(operands[1], 2);
  Value *zero = build.scalar(dtype, 0), *bias = nullptr;
  if (mask) {
    bias = build.where(unmasked_keys(build, mask, Extent(operands[0], 0), keys), zero,
                       lowest_of(build, dtype, node.get_float("mask_filter_value")));
  }
  if (node.get_int("unidirectional") != 0) {
    Value* last = build.op(Op::Add, {build.unsqueeze(queries.positions(build), {1}), past.scalar(build)});
    // A single query reads all keys.
    if ((past + queries).dim() != keys.dim())
      last = build.where(build.with(Op::Equal, queries.scalar(build), 1), keys.scalar(build), last);
    bias =
        build.where(build.op(Op::Greater, {keys.positions(build), last}), lowest_of(build, dtype), bias ? bias : zero);
  }
  return attend(build, node, operands, bias ? plus(build, bias, given_bias) : given_bias);
}

Value* rotated(Builder& build, Value* x, Value* positions, Value* cos, Value* sin, Attributes attributes) {
  return written_out(build, Op::RotaryEmbedding, {x, cos, sin, positions}, std::move(attributes)).front();
}

/// The rows of GroupQueryAttention's caches. Each sample's new rows follow its own past ones, and zeros follow them.
class Cache {
 public:
  /// `lengths` is each sample's, less one, and `total` the largest.
  Cache(Builder& build, Value* query, Value* past, Value* lengths, Value* total)
      : build_(build), tokens_(query, 2), room_(past ? Extent(past, 2) : 0) {
    total = build.cast(build.reshape(total, {}), DType::Int64);
    Value* count = tokens_.scalar(build);
    ends = build.reshape(build.with(Op::Add, build.cast(lengths, DType::Int64), 1), {-1, 1, 1});
    // A first prompt has no past, and may be padded at its end.
    starts = build.where(build.op(Op::Equal, {total, count}), build.scalar_int(0), build.op(Op::Sub, {ends, count}));
    places = build.op(Op::Range, {build.scalar_int(0), build.maximum(total, room_.scalar(build)), build.scalar_int(1)});
    Value* offsets = build.op(Op::Sub, {places, starts});
    is_empty_ = build.op(Op::Not, {build.op(Op::Less, {offsets, count})});
    sources_ =
        build.where(build.op(Op::Less, {places, starts}), places, build.op(Op::Add, {offsets, room_.scalar(build)}));
    sources_ = build.where(is_empty_, build.scalar_int(0), sources_);
  }

  Value* updated(Value* past, Value* fresh) const {
    const Extent batch(fresh, 0), heads(fresh, 1), rows = room_ + tokens_;
    Value* firsts = build_.op(Op::Mul, {(batch * heads).positions(build_), rows.scalar(build_)});
    Value* all = build_.reshape(past ? build_.concat({past, fresh}, 2) : fresh, {-1, fixed_size(fresh, 3)});
    Value* cache = build_.gather(all, build_.op(Op::Add, {reshape(build_, firsts, {batch, heads, 1}), sources_}));
    return build_.where(build_.unsqueeze(is_empty_, {3}), build_.scalar(fresh->dtype(), 0), cache);
  }

  Value *starts, *ends;  ///< int64 [batch, 1, 1]: the place of the first new row, and past the last real one.
  Value* places;         ///< 0, 1, ... for each row.

 private:
  Builder& build_;
  Extent tokens_, room_;
  Value *is_empty_, *sources_;  ///< [batch, 1, rows]
};

}  // namespace

// One position is that of the first token.
Values rotary_embedding(const Node& node, Builder& build) {
  Value *x = node.input(0), *positions = operand(node, 1), *cos = operand(node, 2);
  const int64_t channels = 2 * fixed_size(cos, 1), part = node.get_int("rotary_embedding_dim");
  if (need(positions->rank(), "the rank of its positions") < 2) {
    Value* steps = build.unsqueeze(Extent(x, -2).positions(build), {0});
    positions = build.op(Op::Add, {steps, positions});
  }
  int64_t heads = node.get_int("num_heads");
  if (heads == 0 && x->rank() == 3 && channels > 0) heads = fixed_size(x, 2) / channels;
  return {
      rotated(build, x, positions, cos, operand(node, 3),
              {{"interleaved", node.get_int("interleaved")}, {"num_heads", heads}, {"rotary_embedding_dim", part}})};
}

Values projecting_attention(const Node& node, Builder& build) {
  const bool is_quantized = node.op_type() == "QAttention";
  if (!is_quantized && node.input(6)) throw Refusal("a shared buffer for its state is not supported");
  Value* weights = operand(node, 1);
  Value* projected = is_quantized ? scaled_product(build, {node.input(0), operand(node, 3), node.input(6)},
                                                   {weights, operand(node, 4), node.input(7)})
                                  : build.op(Op::MatMul, {node.input(0), weights});
  const Ints widths = node.get_ints("qkv_hidden_sizes", Ints(3, fixed_size(weights, 1) / 3));
  if (widths.size() != 3) throw Refusal("it needs three 'qkv_hidden_sizes'");
  Values operands = thirds(build, plus(build, projected, node.input(2)), widths);
  for (Value*& x : operands) x = by_head(build, x, heads_in(node));
  Value* past = node.input(is_quantized ? 8 : 4);
  for (int64_t i = 1; past && i < 3; ++i)
    operands[i] = build.concat({build.gather(past, build.scalar_int(i - 1)), operands[i]}, 2);
  Value* y = masked_attention(build, node, operands, past ? Extent(past, 3) : 0, node.input(is_quantized ? 5 : 3),
                              is_quantized ? nullptr : node.input(5));
  if (!node.output(1)) return {y};
  return {y, build.concat({build.unsqueeze(operands[1], {0}), build.unsqueeze(operands[2], {0})}, 0)};
}

// Keys and values that come by head have their bias already.
Values multi_head_attention(const Node& node, Builder& build) {
  constexpr size_t past_key = 6;
  const int64_t heads = heads_in(node);
  Values operands{node.input(0), operand(node, 1), operand(node, 2)};
  const bool comes_by_head = operands[1]->rank() == 4;
  if (comes_by_head && node.input(past_key)) throw Refusal("a past beside keys of rank 4 is not supported");
  if (Value* bias = node.input(3)) {
    const int64_t width = fixed_size(operands[0], -1);
    const Values parts = thirds(build, bias, {width, width, fixed_size(bias, 0) - 2 * width});
    for (size_t i = 0; i < (comes_by_head ? 1 : 3); ++i) operands[i] = build.op(Op::Add, {operands[i], parts[i]});
  }
  for (Value*& x : operands) x = by_head(build, x, heads);
  Value* past = node.input(past_key);
  for (size_t i = 1; past && i < 3; ++i) operands[i] = build.concat({operand(node, past_key + i - 1), operands[i]}, 2);
  return {masked_attention(build, node, operands, past ? Extent(past, 2) : 0, node.input(4), node.input(5)),
          operands[1], operands[2]};
}

Values group_query_attention(const Node& node, Builder& build) {
  using enum Op;
  constexpr size_t past_key = 3, lengths = 5, total = 6, cos = 7, sin = 8;
  const int64_t heads = heads_in(node), groups = heads_in(node, "kv_num_heads");
  Values operands{node.input(0), node.input(1), node.input(2)};
  if (!operands[1] || !operands[2]) {
    const int64_t size = fixed_size(node.input(0), -1) / (heads + 2 * groups);
    operands = thirds(build, node.input(0), {heads * size, groups * size, groups * size});
  }
  for (size_t i = 0; i < 3; ++i) operands[i] = by_head(build, operands[i], i == 0 ? heads : groups);
  const Cache cache(build, operands[0], node.input(past_key), operand(node, lengths), operand(node, total));
  Value* positions = build.op(Add, {cache.starts, Extent(operands[0], 2).positions(build)});  // [batch, 1, tokens]
  if (node.get_int("do_rotary") != 0) {
    const Attributes rotation{{"interleaved", node.get_int("rotary_interleaved")},
                              {"rotary_embedding_dim", 2 * fixed_size(operand(node, cos), 1)}};
    for (size_t i = 0; i < 2; ++i)
      operands[i] =
          rotated(build, operands[i], build.squeeze(positions, {1}), node.input(cos), operand(node, sin), rotation);
  }
  for (size_t i = 1; i < 3; ++i) operands[i] = cache.updated(node.input(past_key + i - 1), operands[i]);

  // A query reads the keys up to its own, and padding those that are real.
  Value* ends = build.unsqueeze(build.minimum(build.with(Add, positions, 1), cache.ends), {3});
  Value* is_hidden = build.op(Not, {build.op(Less, {cache.places, ends})});
  if (const int64_t window = node.get_int("local_window_size"); window > 0) {
    Value* first = build.op(Sub, {ends, build.scalar_int(window)});
    is_hidden = build.op(Or, {is_hidden, build.op(Less, {cache.places, first})});
  }
  return {attend(build, node, operands, build.op(Not, {is_hidden})), operands[1], operands[2]};
}

}  // namespace onnxcut::lowering::runtime
