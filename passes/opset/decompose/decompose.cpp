#include "opset/decompose/decompose.h"

#include <algorithm>

namespace onnxcut::decompose {

const std::vector<Decomposition>& decompositions() {
  using enum Op;
  // clang-format off
  static const std::vector<Decomposition> table = {
      {"lower_einsum", "A MatMul for each pair of operands; no intermediate larger than 2^26 elements and all operands together",
       {Einsum}, {MatMul, Transpose, ReduceSum, Squeeze, Unsqueeze, Expand}, einsum},
      {"lower_grid_sample", "A weighted Gather for each neighbour of a point",
       {GridSample}, {Gather, Transpose, Pad, Floor, Round, Unsqueeze}, grid_sample},
      {"lower_deform_conv", "Bilinear Gathers and a 1 x 1 Conv; the samples take as much room as one input for each kernel element",
       {DeformConv}, {Conv, Transpose, Pad, Floor, Unsqueeze}, deform_conv},
      {"lower_attention", "Two MatMuls and a Softmax, at rank 4; it holds a score for each head, query and key",
       {Attention}, {MatMul, Softmax, Transpose, Where, Less, Tanh, Pad, ReduceMax, Unsqueeze, Sqrt}, attention},
      {"lower_rotary_embedding", "Products with the cosines and sines, at rank 4",
       {RotaryEmbedding}, {Mul, Unsqueeze}, rotary_embedding},
      {"lower_trilu", "A Where on the distance from the diagonal", {Trilu}, {Where, Less, Unsqueeze, And, Or, Not}, trilu, true},
      {"lower_layer_norm", "Means and a square root, as exporters write them",
       {LayerNormalization, RMSNormalization}, {ReduceMean, Pow, Sqrt, Reciprocal}, layer_norm},
      {"lower_group_norm", "Means and a square root over each group, at rank 3",
       {GroupNormalization, InstanceNormalization}, {ReduceMean, Pow, Sqrt}, group_norm},
      {"lower_activation", "The formula, in Erf, Tanh, Sigmoid, HardSigmoid or Exp",
       {Gelu, HardSwish, Mish, Softplus, Swish}, {Mul, Erf, Tanh, Sigmoid, HardSigmoid, Softplus, Exp, Log, Abs}, activation},
      {"lower_log_sum_exp", "Subtracts the maximum first, so that Exp cannot overflow",
       {ReduceLogSumExp}, {ReduceSum, ReduceMax, Exp, Log, Clip}, log_sum_exp},
      {"lower_bernoulli", "Compares uniform random numbers with the probability", {Bernoulli}, {RandomUniformLike, Less}, bernoulli, true},
      {"lower_sequence_map", "A Loop over the sequence",
       {SequenceMap}, {Loop, SequenceAt, SequenceEmpty, SequenceInsert, SequenceLength}, sequence_map, true},
  };
  // clang-format on
  return table;
}

const Decomposition* decomposition_of(Op op) {
  for (const Decomposition& each : decompositions()) {
    if (std::ranges::count(each.from, op) > 0) return &each;
  }
  return nullptr;
}

}  // namespace onnxcut::decompose
