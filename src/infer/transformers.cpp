// ONNX Runtime's operators for transformers, with the shapes that its CPU kernels give.
#include "infer/inference.h"

namespace onnxcut {
namespace {

const Shape& shape_of_rank(const Inference& in, size_t index, size_t rank) {
  if (in.shape(index).size() != rank) throw Inference::Unknown();
  return in.shape(index);
}

int64_t positive(const Inference& in, std::string_view attribute) {
  if (in.node.get_int(attribute) <= 0) throw Inference::Unknown();
  return in.node.get_int(attribute);
}

void set_shape(Inference& in, size_t output, const Shape& shape) {
  if (output < in.results.size()) in.result(output).shape = shape;
}

/// The result has the scale's type. The other output is for training.
void simplified_norm(Inference& in) { in.result() = {in.input(1).dtype(), in.shape(0)}; }

/// The last output is the sum before it is normalized. The two between are float32 statistics for training.
void skip_normalization(Inference& in) {
  in.set_dtype(DType::Float32);
  in.result() = in.input(0).facts.type;
  if (in.results.size() > 3) in.result(3) = in.result();
}

/// The outputs are the embedding, each row's number of tokens, and the embedding before it is normalized.
void embedding_norm(Inference& in) {
  const DType table = in.input(2).dtype();
  in.set_dtype(is_integer(table) ? DType::Float32 : table);
  if (in.results.size() > 1) in.result(1).dtype = DType::Int32;
  const Shape& ids = shape_of_rank(in, 0, 2);
  const Shape embedded{ids[0], ids[1], shape_of_rank(in, 2, 2)[1]};
  set_shape(in, 0, embedded);
  set_shape(in, 1, {ids[0]});
  set_shape(in, 2, embedded);
}

/// A table of bytes holds several elements in each, along its last axis.
void gather_block_quantized(Inference& in) {
  in.set_dtype(in.input(2).dtype());
  Shape shape = in.shape(0);
  const int64_t axis = known(normalize_axis(in.node.get_int("gather_axis"), std::ssize(shape)));
  if (in.input(0).dtype() == DType::UInt8) shape.back() = shape.back() * (8 / positive(in, "bits"));
  shape.insert(shape.erase(shape.begin() + axis), in.shape(1).begin(), in.shape(1).end());
  in.result().shape = shape;
}

/// It projects its input to queries, keys and values. Its state is the keys and the values, stacked. The input `scale`
/// has the type of the results.
template <size_t scale, size_t past>
void projecting_attention(Inference& in) {
  in.set_dtype(in.input(scale).dtype());
  const Shape& x = shape_of_rank(in, 0, 3);
  const Ints widths = in.node.get_ints("qkv_hidden_sizes");
  const Dim width = widths.size() == 3 ? Dim(widths[2]) : floor_div(shape_of_rank(in, 1, 2)[1], 3);
  set_shape(in, 0, {x[0], x[1], width});
  if (in.node.get_int("past_present_share_buffer") != 0) return set_shape(in, 1, in.shape(past));
  const int64_t heads = positive(in, "num_heads");
  const Dim length = x[1] + (in.node.input(past) ? shape_of_rank(in, past, 5)[3] : 0);
  set_shape(in, 1, {2, x[0], heads, length, floor_div(width, heads)});
}

/// Keys and values are [batch, length, width] or [batch, heads, length, size]. Only GPUs take them packed.
void multi_head_attention(Inference& in) {
  constexpr size_t past_key = 6, past_length = 8;
  in.set_dtype(in.input(0).dtype());
  const Shape& query = shape_of_rank(in, 0, 3);
  const int64_t heads = positive(in, "num_heads");
  const auto by_head = [&](size_t index) {
    if (!in.node.input(index)) throw Inference::Unknown();
    if (in.shape(index).size() == 4) return Shape{query[0], heads, in.shape(index)[2], in.shape(index)[3]};
    const Shape& x = shape_of_rank(in, index, 3);
    return Shape{query[0], heads, x[1], floor_div(x[2], heads)};
  };
  set_shape(in, 0, {query[0], query[1], by_head(2)[3] * heads});
  if (in.node.input(past_length)) throw Inference::Unknown();
  for (const size_t i : {1, 2}) {
    Shape present = by_head(i);
    if (in.node.input(past_key)) present[2] = present[2] + shape_of_rank(in, past_key, 4)[2];
    set_shape(in, i, present);
  }
}

/// Without keys and values, the first input holds all three. The caches grow only where they have no room.
void group_query_attention(Inference& in) {
  constexpr size_t past_key = 3, total_length = 6;
  in.set_dtype(in.input(0).dtype());
  for (size_t i = 1; i < std::min<size_t>(in.results.size(), 3) && in.node.input(past_key); ++i)
    in.result(i).dtype = in.input(past_key).dtype();
  const Shape& query = shape_of_rank(in, 0, 3);
  const int64_t heads = positive(in, "num_heads"), groups = positive(in, "kv_num_heads");
  const Dim size = floor_div(query[2], in.node.input(1) ? Dim(heads) : Dim(groups) * 2 + heads);
  set_shape(in, 0, {query[0], query[1], size * heads});
  if (in.node.get_int("sliding_window_cache") != 0 || in.node.get_int("kv_cache_bit_width") != 0) return;
  const Elements total = in.elements(total_length).value_or(Elements());
  const Dim past = in.node.input(past_key) ? shape_of_rank(in, past_key, 4)[2] : 0;
  const Shape present{query[0], groups, max(total.size() == 1 ? total[0] : in.unknown({}, total_length), past), size};
  set_shape(in, 1, present);
  set_shape(in, 2, present);
}

}  // namespace

void attach_transformer_inference() {
  const auto microsoft = [](std::string_view type) { return find_operator("com.microsoft", type); };
  attach_inference({microsoft("RotaryEmbedding")}, infer_like_first_input);
  attach_inference({find_operator("", "SimplifiedLayerNormalization")}, simplified_norm);
  attach_inference({microsoft("SkipLayerNormalization"), microsoft("SkipSimplifiedLayerNormalization")},
                   skip_normalization);
  attach_inference({microsoft("EmbedLayerNormalization"), microsoft("QEmbedLayerNormalization")}, embedding_norm);
  attach_inference({microsoft("GatherBlockQuantized")}, gather_block_quantized);
  attach_inference({microsoft("Attention")}, projecting_attention<0, 4>);
  attach_inference({microsoft("QAttention")}, projecting_attention<3, 8>);
  attach_inference({microsoft("MultiHeadAttention")}, multi_head_attention);
  attach_inference({microsoft("GroupQueryAttention")}, group_query_attention);
}

}  // namespace onnxcut
