// Post-processing in int64, for a compiler that has no int32.
#include <algorithm>

#include "lowering/rewrites.h"
#include "onnxcut/infer/range.h"
#include "tail/annotations.h"

namespace onnxcut::lowering {
namespace {

bool is_int32(const Value* value) { return value && value->dtype() == DType::Int32; }

/// What a Cast to int32 was given, where it changes no value; else null.
Value* before_narrowing(const Value* x) {
  const Node* cast = x->producer_if(Op::Cast);
  if (!cast) return nullptr;
  Value* source = cast->input(0);
  const ValueRange range = range_of(source);
  // A float that int32 cannot hold has no defined result.
  const bool fits = is_float(source->dtype()) || has_annotation(*cast, tail::Annotation::Widened) ||
                    (range.low >= INT32_MIN && range.high <= INT32_MAX);
  return fits ? source : nullptr;
}

Value* widened(Builder& build, Value* x) {
  if (const Tensor* known = x->constant())
    return build.constant(Tensor::from_ints(DType::Int64, known->shape(), known->ints()));
  Value* source = before_narrowing(x);
  return build.cast(source ? source : x, DType::Int64);
}

}  // namespace

bool computes_in_int32(const Node& node) {
  if (node.op() == Op::Cast) return is_int32(node.input(0)) && before_narrowing(node.input(0));
  return is_standard(node.op()) && node.subgraphs().empty() && !node.is({Op::DequantizeLinear, Op::Identity}) &&
         std::ranges::any_of(node.inputs(), is_int32);
}

Replacement widen_integers(Node& node, Builder& build) {
  Values inputs = node.inputs();
  for (Value*& input : inputs) {
    if (is_int32(input)) input = widened(build, input);
  }
  if (node.op() == Op::Cast) return build.cast(inputs[0], node.output()->dtype());
  Values results = build.copy(node, inputs).outputs();
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_int32(node.output(i)) || is_int32(results[i])) continue;
    results[i] = build.cast(results[i], DType::Int32);
    annotate(*results[i]->producer(), tail::Annotation::Widened);
  }
  return results;
}

}  // namespace onnxcut::lowering
