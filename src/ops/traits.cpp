#include "onnxcut/ops/traits.h"

#include <algorithm>

#include "onnxcut/ops/views.h"

namespace onnxcut {
namespace {

bool is_among(Op op, std::initializer_list<Op> ops) { return std::ranges::find(ops, op) != ops.end(); }

}  // namespace

bool is_unary_elementwise(Op op) {
  using enum Op;
  return is_among(op, {Abs,  Acos,        Acosh,      Asin,     Asinh, Atan,  Atanh,     BitwiseNot, Cast,
                       Ceil, Celu,        Clip,       Cos,      Cosh,  Elu,   Erf,       Exp,        Floor,
                       Gelu, HardSigmoid, HardSwish,  Identity, IsInf, IsNaN, LeakyRelu, Log,        Mish,
                       Neg,  Not,         Reciprocal, Relu,     Round, Selu,  Shrink,    Sigmoid,    Sign,
                       Sin,  Sinh,        Softplus,   Softsign, Sqrt,  Swish, Tan,       Tanh,       ThresholdedRelu});
}

bool is_broadcasting(Op op) {
  using enum Op;
  return is_among(op,
                  {Add,  And,         BitShift, BitwiseAnd, BitwiseOr, BitwiseXor, Div, Equal, Greater, GreaterOrEqual,
                   Less, LessOrEqual, Max,      Mean,       Min,       Mod,        Mul, Or,    Pow,     PRelu,
                   Sub,  Sum,         Where,    Xor});
}

// Min and Max are left out: which of 0 and -0 they return depends on the order.
bool is_commutative(Op op) {
  using enum Op;
  return is_among(op, {Add, And, BitwiseAnd, BitwiseOr, BitwiseXor, Equal, Mul, Or, Xor});
}

bool is_reduction(Op op) {
  using enum Op;
  return is_among(op, {ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin, ReduceProd,
                       ReduceSum, ReduceSumSquare});
}

bool is_reshaping(Op op) {
  using enum Op;
  return is_among(op, {Flatten, Identity, Reshape, Squeeze, Unsqueeze});
}

bool is_deterministic(const Node& node) {
  using enum Op;
  if (node.is({Other, Bernoulli, Multinomial, RandomNormal, RandomNormalLike, RandomUniform, RandomUniformLike})) {
    return false;
  }
  if (node.op() == Dropout && node.input(2)) return scalar_value(node.input(2)) == 0;
  return std::ranges::all_of(node.subgraphs(), [](const Graph* graph) {
    return std::ranges::all_of(graph->nodes(), [](const Node* inner) { return is_deterministic(*inner); });
  });
}

}  // namespace onnxcut
