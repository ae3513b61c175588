// Operators on int64 and bool, for converters that have them only in other types.
#include <algorithm>
#include <limits>

#include "lowering/rewrites.h"
#include "lowering/shapes.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::lowering {

Replacement narrow_operand(Node& node, Builder& build) {
  Values inputs = node.inputs();
  const DType dtype = inputs[0]->dtype();
  const auto [low, high] = range_of(inputs[0]);
  if ((dtype != DType::Int64 && dtype != DType::Bool) || !has_elements(inputs[0]) ||
      std::max(-low, high) > std::numeric_limits<int32_t>::max())
    return no_match;
  inputs[0] = build.cast(inputs[0], DType::Int32);
  Node& narrow = build.copy(node, inputs);
  narrow.extra = node.extra;
  Values results = narrow.outputs();
  results[0] = build.cast(results[0], node.output()->dtype());
  return results;
}

Replacement narrow_padding(Node& where, Builder& build) {
  const std::optional<double> padding = scalar_value(where.input(2));
  if (!padding) return no_match;
  return build.where(where.input(0), where.input(1), build.scalar_int(*padding < 0 ? INT32_MIN : INT32_MAX));
}

// An element's rank is the number of those that come before it, so no two ranks are equal.
Replacement top_k_by_ranks(Node& top_k, Builder& build) {
  Value* x = top_k.input(0);
  if (x->dtype() != DType::Int64 || !has_elements(x) || !has_elements(top_k.output())) return no_match;
  const int64_t axis = axis_of(top_k).value(), length = size_of(x, axis);
  const Ints sizes = *x->sizes();
  if (element_count(sizes) > most_comparisons / length) return no_match;
  const int64_t inner = element_count({sizes.begin() + axis + 1, sizes.end()});
  Value* own = build.reshape(x, {-1, length, 1, inner});
  Value* other = build.reshape(x, {-1, 1, length, inner});
  Value* places = arange(build, length, DType::Int32);
  Value* is_earlier =
      build.op(Op::Greater, {build.reshape(places, {length, 1, 1}), build.reshape(places, {length, 1})});
  Value* is_better = build.op(Op::Greater, top_k.get_int("largest") != 0 ? Values{other, own} : Values{own, other});
  Value* precedes = build.op(Op::Or, {is_better, build.op(Op::And, {build.op(Op::Equal, {own, other}), is_earlier})});
  Value* ranks = build.reshape(build.reduce(Op::ReduceSum, build.cast(precedes, DType::Int32), {2}, false), sizes);
  Value* keys = build.with(Op::Mul, ranks, -1);
  Value* indices = top_k_in_any_tie_order(build, {keys, size_of(top_k.output(), axis), axis}).output(1);
  return Values{build.op(Op::GatherElements, {x, indices}, {{"axis", axis}}), indices};
}

}  // namespace onnxcut::lowering
