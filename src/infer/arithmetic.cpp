// Element-wise operators and reductions.
#include <algorithm>

#include "infer/inference.h"

namespace onnxcut {
namespace {

DType result_dtype(const Inference& in) {
  switch (in.node.op()) {
    case Op::Cast: return static_cast<DType>(in.node.get_int("to"));
    case Op::CastLike:
    case Op::Where: return in.input(1).dtype();
    case Op::Equal:
    case Op::Greater:
    case Op::GreaterOrEqual:
    case Op::IsInf:
    case Op::IsNaN:
    case Op::Less:
    case Op::LessOrEqual: return DType::Bool;
    default: return in.input(0).dtype();
  }
}

void elementwise(Inference& in) {
  in.set_dtype(result_dtype(in));
  Shape shape = in.shape(0);
  for (size_t i = 1; is_broadcasting(in.node.op()) && i < in.node.inputs().size(); ++i) {
    shape = in.broadcast_shapes(shape, in.shape(i));
  }
  in.result().shape = std::move(shape);
}

void reduce_along(Inference& in, const Ints& axes) {
  const bool keeps_dims = in.node.get_int("keepdims") != 0;
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(in.shape(0)); ++axis) {
    const bool is_reduced = std::ranges::binary_search(axes, axis);
    if (!is_reduced || keeps_dims) shape.push_back(is_reduced ? 1 : in.shape(0)[axis]);
  }
  in.result().shape = std::move(shape);
}

void reduce(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  reduce_along(in, known(axes_of(in.node)));
}

void index_of_extreme(Inference& in) {
  in.set_dtype(DType::Int64);
  reduce_along(in, {in.axis()});
}

}  // namespace

void infer_like_first_input(Inference& in) { in.result() = in.input(0).facts.type; }

void attach_arithmetic_inference() {
  attach_inference(standard_operators_with(Trait::UnaryElementwise), elementwise);
  attach_inference(standard_operators_with(Trait::Broadcasting), elementwise);
  attach_inference({Op::CastLike, Op::CumSum, Op::Hardmax, Op::LogSoftmax, Op::Softmax}, elementwise);
  attach_inference({Op::Identity}, infer_like_first_input);  // Unlike the others, it takes sequences too.
  attach_inference(standard_operators_with(Trait::Reduction), reduce);
  attach_inference({Op::ArgMax, Op::ArgMin}, index_of_extreme);
}

}  // namespace onnxcut
