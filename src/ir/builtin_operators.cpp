// The rows of the built-in operators. Asking libonnx for these facts would slow every start; a test compares the two.
#include "ir/builtin_operators.h"

#include <cfloat>

namespace onnxcut {
namespace {

/// An operator, and the fields of `OperatorRow` that the members of a family do not share.
struct Member {
  Member(Op id, int64_t since = 0, Op computes = Op::Other, size_t second = 1)  // NOLINT(*-explicit-*)
      : op(id), first_opset(since), underlying(computes), second_operand(second) {}

  Op op;
  int64_t first_opset;
  Op underlying;
  size_t second_operand;
};

/// Standard operators with the same traits, arity and defaults.
struct Family {
  std::vector<Member> members;
  Trait traits;
  Arity arity;
  std::vector<AttributeDefault> defaults;
};

/// How an operator behaves in the opsets where it lacks this attribute.
AttributeDefault implied(const char* name, const char* value) { return {name, value, 0, -1}; }

// Min and Max are not commutative: which of 0 and -0 they return depends on the order. RNN's default activations are
// left out, since the specification gives those for two directions, whatever the node has.
std::vector<Family> standard_families() {
  using enum Op;
  using enum Trait;
  constexpr size_t many = Arity::many;
  // clang-format off
  return {
      {{Abs, Acos, {Acosh, 9}, Asin, {Asinh, 9}, Atan, {Atanh, 9}, {BitwiseNot, 18}, Ceil, Cos, {Cosh, 9}, {Erf, 9},
       Exp, Floor, {HardSwish, 14}, {IsNaN, 9}, Log, {Mish, 18}, Neg, Not, Reciprocal, Relu, {Round, 11}, Sigmoid,
       {Sign, 9}, Sin, {Sinh, 9}, Softplus, Softsign, Sqrt, Tan, Tanh}, UnaryElementwise, {1}},
      {{Identity}, UnaryElementwise | Reshaping | MovesData, {1}},
      {{Cast}, UnaryElementwise | MovesData, {1}, {{"round_mode", "up", 24}, {"saturate", 1, 19}}},
      {{{Celu, 12}, Elu, {Swish, 24}, {ThresholdedRelu, 10}}, UnaryElementwise, {1}, {{"alpha", 1.0F}}},
      {{Clip}, UnaryElementwise, {1, 1, 1, 11}, {{"max", FLT_MAX, 1, 10}, {"min", -FLT_MAX, 1, 10}}},
      {{{Gelu, 20}}, UnaryElementwise, {1}, {{"approximate", "none"}}},
      {{HardSigmoid}, UnaryElementwise, {1}, {{"alpha", 0.2F}, {"beta", 0.5F}}},
      {{{IsInf, 10}}, UnaryElementwise, {1}, {{"detect_negative", 1}, {"detect_positive", 1}}},
      {{LeakyRelu}, UnaryElementwise, {1}, {{"alpha", 0.01F}}},
      {{Selu}, UnaryElementwise, {1}, {{"alpha", 1.6732632F}, {"gamma", 1.050701F}}},
      {{{Shrink, 9}}, UnaryElementwise, {1}, {{"bias", 0.0F}, {"lambd", 0.5F}}},
      {{Add, And, {BitwiseAnd, 18}, {BitwiseOr, 18}, {BitwiseXor, 18}, Equal, Mul, Or, Xor}, Broadcasting | Commutative,
       {2}},
      {{{BitShift, 11}, Div, Greater, {GreaterOrEqual, 12}, Less, {LessOrEqual, 12}, PRelu, Pow, Sub}, Broadcasting,
       {2}},
      {{Max, Mean, Min, Sum}, Broadcasting, {many}},
      {{{Where, 9}}, Broadcasting, {3}},
      {{{Mod, 10}}, Broadcasting, {2}, {{"fmod", 0}}},
      {{ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin, ReduceProd,
       ReduceSumSquare}, Reduction, {1, 1, 1, 18}, {{"keepdims", 1}, {"noop_with_empty_axes", 0, 18}}},
      {{ReduceSum}, Reduction, {1, 1, 1, 13}, {{"keepdims", 1}, {"noop_with_empty_axes", 0, 13}}},
      {{Squeeze, Unsqueeze}, Reshaping | MovesData, {1, 1, 1, 13}},
      {{Flatten}, Reshaping | MovesData, {1}, {{"axis", 1}}},
      {{Reshape}, Reshaping | MovesData, {2}, {{"allowzero", 0, 14}}},
      {{{Compress, 9}}, MovesData | Filters, {2}},
      {{{Expand, 8}, Tile}, MovesData, {2}},
      {{Slice}, MovesData, {1, 1, 1, 10}},
      {{Transpose}, MovesData, {1}},
      {{Gather, {GatherElements, 11}}, MovesData, {2}, {{"axis", 0}}},
      {{{GatherND, 11}}, MovesData, {2}, {{"batch_dims", 0, 12}}},
      {{Split}, MovesData, {1, 0, many, 13}, {{"axis", 0}}},
      {{Size}, ReadsOnlyShape, {1}},
      {{Shape}, ReadsOnlyShape, {1}, {{"start", 0, 15}}},
      {{{NonZero, 9}}, Filters, {1}},
      {{{NonMaxSuppression, 10}}, Filters, {2}, {{"center_point_box", 0}}},
      {{{Unique, 11}}, Filters, {1, 1, 4}, {{"sorted", 1}}},
      {{MatMul, {MatMulInteger, 10, MatMul}}, Layer, {2}},
      {{{QLinearMatMul, 10, MatMul, 3}}, Layer, {8}},
      {{Conv, {ConvInteger, 10, Conv}, ConvTranspose}, Layer, {2}, {{"auto_pad", "NOTSET"}, {"group", 1}}},
      {{{DeformConv, 19}}, Layer, {3}, {{"group", 1}, {"offset_group", 1}}},
      {{GRU}, Layer, {3, 0, 2}, {{"direction", "forward"}, {"layout", 0, 14}, {"linear_before_reset", 0}}},
      {{Gemm}, Layer, {2}, {{"alpha", 1.0F}, {"beta", 1.0F}, {"transA", 0}, {"transB", 0}}},
      {{LSTM}, Layer, {3, 0, 3}, {{"direction", "forward"}, {"input_forget", 0}, {"layout", 0, 14}}},
      {{{QLinearConv, 10, Conv, 3}}, Layer, {8}, {{"auto_pad", "NOTSET"}, {"group", 1}}},
      {{RNN}, Layer, {3, 0, 2}, {{"direction", "forward"}, {"layout", 0, 14}}},
      {{{Bernoulli, 15}}, Random, {1}},
      {{Multinomial}, Random, {1}, {{"dtype", 6}, {"sample_size", 1}}},
      {{RandomNormal}, Random, {0}, {{"dtype", 1}, {"mean", 0.0F}, {"scale", 1.0F}}},
      {{RandomNormalLike}, Random, {1}, {{"mean", 0.0F}, {"scale", 1.0F}}},
      {{RandomUniform}, Random, {0}, {{"dtype", 1}, {"high", 1.0F}, {"low", 0.0F}}},
      {{RandomUniformLike}, Random, {1}, {{"high", 1.0F}, {"low", 0.0F}}},
      {{{BitCast, 26}, {ConstantOfShape, 9}, {Det, 11}, {Expm1, 29}, GlobalAveragePool, GlobalMaxPool, {Log1p, 29},
       {OptionalGetElement, 15}, {RegexFullMatch, 20}, {SequenceErase, 11}, {SequenceLength, 11}, {TfIdfVectorizer, 9}},
       None, {1}},
      {{{CenterCropPad, 18}, {MaxUnpool, 9}, {SequenceAt, 11}, {SequenceInsert, 11}, {StringConcat, 20}}, None, {2}},
      {{{Col2Im, 18}}, None, {3}},
      {{Concat, {Einsum, 12}, {SequenceConstruct, 11}}, None, {many}},
      {{Constant, {Optional, 15}, {OptionalHasElement, 15}, {SequenceEmpty, 11}}, None, {0}},
      {{{DynamicQuantizeLinear, 11, QuantizeLinear}}, None, {1, 3, 3}},
      {{If, {SequenceMap, 17}}, None, {1, 0, many}},
      {{Loop, {Scan, 8}}, None, {0, 0, many}},
      {{{StringSplit, 20}}, None, {1, 2, 2}},
      {{{AffineGrid, 20}}, None, {2}, {{"align_corners", 0}}},
      {{ArgMax, ArgMin}, None, {1}, {{"axis", 0}, {"keepdims", 1}, {"select_last_index", 0, 12}}},
      {{{Attention, 23}}, None, {3, 1, 4}, {{"is_causal", 0}, {"qk_matmul_output_mode", 0}, {"softcap", 0.0F}}},
      {{AveragePool}, None, {1}, {{"auto_pad", "NOTSET"}, {"ceil_mode", 0, 10}, {"count_include_pad", 0}}},
      {{BatchNormalization}, None, {5, 1, 5}, {{"epsilon", 1e-5F}, {"momentum", 0.9F}, {"spatial", 1, 1, 8},
       {"training_mode", 0, 14}}},
      {{{BlackmanWindow, 17}, {HannWindow, 17}}, None, {1}, {{"output_datatype", 1}, {"periodic", 1}}},
      {{{CastLike, 15, Cast}}, None, {2}, {{"round_mode", "up", 24}, {"saturate", 1, 19}}},
      {{{CausalConvWithState, 27}}, None, {2, 2, 2}, {{"activation", "none"}, {"dilation", 1, 29}}},
      {{{ConcatFromSequence, 11}}, None, {1}, {{"new_axis", 0}}},
      {{{CumProd, 26}, {CumSum, 11}}, None, {2}, {{"exclusive", 0}, {"reverse", 0}}},
      {{{DFT, 17}}, None, {1}, {{"axis", 1, 1, 19}, {"inverse", 0}, {"onesided", 0}}},
      {{DepthToSpace}, None, {1}, {{"mode", "DCR", 11}}},
      {{{DequantizeLinear, 10}}, None, {2}, {{"axis", 1, 13}, {"block_size", 0, 21}, {"output_dtype", 0, 23}}},
      {{{DequantizePacked, 29}}, None, {1}, {{"output_dtype", 1}}},
      {{Dropout}, None, {1, 1, 2, 12}, {{"ratio", 0.5F, 1, 11}}},
      {{{EyeLike, 9}}, None, {1}, {{"k", 0}}},
      {{{GeGLU, 29}}, None, {2}, {{"approximate", "none"}}},
      {{GlobalLpPool}, None, {1}, {{"p", 2}}},
      {{{GridSample, 16}}, None, {2}, {{"align_corners", 0}, {"mode", "bilinear", 1, 19}, {"mode", "linear", 20},
       {"padding_mode", "zeros"}}},
      {{{GroupNormalization, 18}}, None, {3}, {{"epsilon", 1e-5F}, {"stash_type", 1, 21}}},
      {{{GroupedMatMul, 29}}, None, {3}, {{"transB", 0}}},
      {{{HammingWindow, 17}}, None, {1}, {{"alpha", 0.54F, 29}, {"beta", 0.46F, 29}, {"output_datatype", 1},
       {"periodic", 1}}},
      {{Hardmax, LogSoftmax, Softmax}, None, {1}, {{"axis", 1, 1, 12}, {"axis", -1, 13}}},
      {{{ImageDecoder, 20}}, None, {1}, {{"pixel_format", "RGB"}}},
      {{InstanceNormalization}, None, {3}, {{"epsilon", 1e-5F}}},
      {{LRN}, None, {1}, {{"alpha", 1e-4F}, {"beta", 0.75F}, {"bias", 1.0F}}},
      {{{LayerNormalization, 17}}, None, {2, 1, 3}, {{"axis", -1}, {"epsilon", 1e-5F}, {"stash_type", 1}}},
      {{{LinearAttention, 27}}, None, {3, 2, 3}, {{"chunk_size", 64}, {"scale", 0.0F}, {"update_rule", "gated_delta"},
       {"v_num_heads", 0, 29}}},
      {{{LogCumSumExp, 29}}, None, {1}, {{"axis", 0}}},
      {{LpNormalization}, None, {1}, {{"axis", -1}, {"p", 2}}},
      {{LpPool}, None, {1}, {{"auto_pad", "NOTSET"}, {"ceil_mode", 0, 18}, {"p", 2}}},
      {{MaxPool}, None, {1, 1, 2}, {{"auto_pad", "NOTSET"}, {"ceil_mode", 0, 10}, {"storage_order", 0, 8}}},
      {{MaxRoiPool}, PostProcessing, {2}, {{"spatial_scale", 1.0F}}},
      {{{MeanVarianceNormalization, 9}}, None, {1}, {{"axes", Ints{0, 2, 3}}, {"epsilon", 1e-9F, 29}}},
      {{{MelWeightMatrix, 17}}, None, {5}, {{"output_datatype", 1}}},
      {{{NegativeLogLikelihoodLoss, 12}}, None, {2}, {{"reduction", "mean"}}},
      {{{OneHot, 9}}, None, {3}, {{"axis", -1}}},
      {{{Pack, 29}}, None, {1}, {{"axis", -1}, {"output_type", 2}}},
      {{Pad}, None, {1, 1, 1, 11}, {{"mode", "constant"}, {"value", 0.0F, 1, 10}}},
      {{{QuantizeLinear, 10}}, None, {2}, {{"axis", 1, 13}, {"block_size", 0, 21}, {"output_dtype", 0, 21},
       {"precision", 0, 23}, {"saturate", 1, 19}}},
      {{{RMSNormalization, 23}}, None, {2}, {{"axis", -1}, {"epsilon", 1e-5F}, {"stash_type", 1}}},
      {{{Range, 11}}, None, {3}, {{"stash_type", 1, 27}}},
      {{{Resize, 10}}, None, {1}, {implied("coordinate_transformation_mode", "asymmetric"), {"antialias", 0, 18},
       {"coordinate_transformation_mode", "half_pixel", 11}, {"cubic_coeff_a", -0.75F, 11}, {"exclude_outside", 0, 11},
       {"extrapolation_value", 0.0F, 11}, {"keep_aspect_ratio_policy", "stretch", 18}, {"mode", "nearest"},
       {"nearest_mode", "round_prefer_floor", 11}}},
      {{{ReverseSequence, 10}}, None, {2}, {{"batch_axis", 1}, {"time_axis", 0}}},
      {{{RoiAlign, 10}}, PostProcessing, {3}, {implied("coordinate_transformation_mode", "output_half_pixel"),
       {"coordinate_transformation_mode", "half_pixel", 16}, {"mode", "avg"}, {"output_height", 1}, {"output_width", 1},
       {"sampling_ratio", 0}, {"spatial_scale", 1.0F}}},
      {{{RotaryEmbedding, 23}}, None, {3}, {{"interleaved", 0}, {"rotary_embedding_dim", 0}}},
      {{{STFT, 17}}, None, {2}, {{"onesided", 1}}},
      {{{Scatter, 9}}, None, {3}, {implied("reduction", "none"), {"axis", 0}}},
      {{{ScatterElements, 11}}, None, {3}, {{"axis", 0}, {"reduction", "none", 16}}},
      {{{ScatterND, 11}}, None, {3}, {{"reduction", "none", 16}}},
      {{{SoftmaxCrossEntropyLoss, 12}}, None, {2, 1, 2}, {{"reduction", "mean"}}},
      {{SpaceToDepth}, None, {1}, {{"mode", "DCR", 28}}},
      {{{SplitToSequence, 11}}, None, {1}, {{"axis", 0}, {"keepdims", 1}}},
      {{{StringNormalizer, 10}}, None, {1}, {{"case_change_action", "NONE"}, {"is_case_sensitive", 0}}},
      {{{SwiGLU, 28}}, None, {2}, {{"alpha", 1.0F}}},
      {{{TensorScatter, 24}}, None, {2}, {{"axis", -2}, {"mode", "linear"}}},
      {{TopK}, None, {1, 2, 2, 10}, {{"axis", -1}, {"largest", 1, 11}, {"sorted", 1, 11}}},
      {{{Trilu, 14}}, None, {1}, {{"upper", 1}}},
      {{{Unpack, 29}}, None, {2}, {{"axis", -1}}},
      {{Upsample}, None, {1, 1, 1, 9}, {implied("coordinate_transformation_mode", "asymmetric"),
       implied("keep_aspect_ratio_policy", "stretch"), {"mode", "nearest"}}},
  };
  // clang-format on
}

}  // namespace

std::vector<OperatorRow> builtin_operators() {
  std::vector<OperatorRow> rows(static_cast<size_t>(Op::FirstRegistered));
  for (const Op op : {Op::Other, Op::Return}) rows[static_cast<size_t>(op)].description.arity = {0, 0, Arity::many};
  for (const Family& family : standard_families()) {
    const Trait traits = family.traits == Trait::Random ? Trait::Random : family.traits | Trait::Deterministic;
    for (const auto& [op, first_opset, underlying, second_operand] : family.members) {
      rows[static_cast<size_t>(op)] = {{.type = std::string(to_string(op)),
                                        .opset = INT64_MAX,  // the reader decides which standard opsets are known
                                        .traits = traits,
                                        .arity = family.arity,
                                        .defaults = family.defaults},
                                       first_opset,
                                       underlying,
                                       second_operand};
    }
  }
  return rows;
}

}  // namespace onnxcut
