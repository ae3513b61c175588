// Operators that ONNX defines by no function, as their formulas.
#include "lowering/rewrites.h"
#include "onnxcut/ops/views.h"
#include "opset/decompose/decompose.h"

namespace onnxcut::lowering {

Replacement lower_gemm(Node& gemm, Builder& build) {
  return is_float(gemm.input(0)->dtype()) ? decompose::gemm_by_mat_mul(gemm, build) : nullptr;
}

// Where the norm is 0 so is the result, and dividing by 1 gives that.
Replacement lower_lp_norm(Node& node, Builder& build) {
  Value* x = node.input(0);
  const int64_t power = node.get_int("p");
  if (power != 1 && power != 2) return no_match;
  Value* terms = power == 1 ? build.op(Op::Abs, {x}) : build.op(Op::Mul, {x, x});
  Value* norm = build.reduce(Op::ReduceSum, terms, {axis_of(node).value()}, true);
  if (power == 2) norm = build.op(Op::Sqrt, {norm});
  return build.op(Op::Div, {x, build.op(Op::Add, {norm, build.cast(build.with(Op::Equal, norm, 0), x->dtype())})});
}

Replacement lower_global_pool(Node& node, Builder& build) {
  const Ints axes = iota(node.input(0)->rank().value());
  if (axes.size() < 3) return no_match;
  return build.reduce(node.op() == Op::GlobalMaxPool ? Op::ReduceMax : Op::ReduceMean, node.input(0),
                      {axes.begin() + 2, axes.end()}, true);
}

}  // namespace onnxcut::lowering
