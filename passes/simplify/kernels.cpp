#include "simplify/kernels.h"

#include "onnxcut/ops/traits.h"

namespace onnxcut {

bool rounds_alike_everywhere(const Node& node) {
  if (node.is({Op::Softmax, Op::LogSoftmax})) return false;
  if (!is_elementwise(node.op()) || !is_float(node.output()->dtype())) return node.op() != Op::Pow;
  return node.is({Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Mod, Op::Neg, Op::Abs, Op::Sign, Op::Min, Op::Max, Op::Clip,
                  Op::Relu, Op::LeakyRelu, Op::PRelu, Op::Floor, Op::Ceil, Op::Round, Op::Where, Op::Cast});
}

bool every_operator_moves(DType dtype, int64_t opset) {
  if (opset < 9) return is_float(dtype);
  return is_plain(dtype) || dtype == DType::String || dtype == DType::Undefined;
}

}  // namespace onnxcut
