// Element-wise operators in terms of other element-wise operators.
#include <limits>

#include "lowering/rewrites.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "tensor/float_limits.h"

namespace onnxcut::lowering {
namespace {

/// Floor of float32 by a Cast to int32. What lies beyond that range is whole already, and is added back.
Value* floored(Builder& build, Value* x) {
  Value* small = build.with(Op::Min, build.with(Op::Max, x, -whole_floats), whole_floats);
  Value* truncated = build.cast(build.cast(small, DType::Int32), DType::Float32);
  Value* went_up = build.cast(build.op(Op::Greater, {truncated, small}), DType::Float32);
  return build.op(Op::Add, {build.op(Op::Sub, {truncated, went_up}), build.op(Op::Sub, {x, small})});
}

}  // namespace

Replacement lower_logic(Node& node, Builder& build) {
  Value* a = build.cast(node.input(0), DType::Float32);
  if (node.op() == Op::Not) return build.with(Op::Equal, a, 0);
  Value* b = build.cast(node.input(1), DType::Float32);
  const Op op = node.op() == Op::And ? Op::Mul : Op::Add;
  return build.with(node.op() == Op::Or ? Op::Greater : Op::Equal, build.op(op, {a, b}), node.op() == Op::Or ? 0 : 1);
}

Replacement lower_comparison(Node& node, Builder& build) {
  const bool swaps = node.op() != Op::GreaterOrEqual;
  Value* greater = build.op(Op::Greater, {node.input(swaps ? 1 : 0), node.input(swaps ? 0 : 1)});
  return node.op() == Op::Less ? greater : build.op(Op::Or, {greater, build.op(Op::Equal, node.inputs())});
}

Replacement lower_min(Node& node, Builder& build) {
  // The lowest integer has no negative.
  if (!is_float(node.output()->dtype())) {
    Value* least = node.input(0);
    for (size_t i = 1; i < node.inputs().size(); ++i)
      least = build.where(build.op(Op::Greater, {least, node.input(i)}), node.input(i), least);
    return least;
  }
  return negate_extreme(node, build);
}

Replacement lower_mod(Node& node, Builder& build) {
  Value* a = node.input(0);
  Value* b = node.input(1);
  if (a->dtype() != DType::Int32 && a->dtype() != DType::Int64) return no_match;
  Value* rest = build.op(Op::Sub, {a, build.op(Op::Mul, {build.op(Op::Div, {a, b}), b})});
  if (node.get_int("fmod") != 0 || (range_of(a).low >= 0 && range_of(b).low > 0)) return rest;
  // Div rounds towards zero, but this remainder has the divisor's sign.
  Value* signs = build.op(Op::Mul, {build.cast(rest, DType::Float32), build.cast(b, DType::Float32)});
  Value* differ = build.cast(build.op(Op::Greater, {build.scalar(DType::Float32, 0), signs}), a->dtype());
  return build.op(Op::Add, {rest, build.op(Op::Mul, {differ, b})});
}

Replacement lower_unary(Node& node, Builder& build) {
  Value* x = node.input(0);
  const auto negated = [&](Value* y) { return build.with(Op::Mul, y, -1); };
  if (node.op() == Op::Neg) return negated(x);
  if (node.op() == Op::Abs) return is_signed(x->dtype()) || is_float(x->dtype()) ? build.maximum(x, negated(x)) : x;
  if (node.op() == Op::Clip) {
    const std::optional<ClipBounds> bounds = clip_bounds_of(node);
    if (!bounds) return no_match;
    // The node's own operands keep the digits of an int64 that a double would lose.
    const auto bound = [&](size_t index, double number) {
      return node.input(index) ? build.reshape(node.input(index), {}) : build.scalar(x->dtype(), number);
    };
    const double largest = omitted_clip_bound(x->dtype());
    const double low = node.input(1) ? bounds->low : std::max(bounds->low, -largest);
    const double high = node.input(2) ? bounds->high : std::min(bounds->high, largest);
    const ValueRange range = range_of(x);
    if (low > -infinity && (node.input(1) || low > range.low)) x = build.maximum(x, bound(1, low));
    return high < infinity && (node.input(2) || high < std::max(range.high, low)) ? build.minimum(x, bound(2, high))
                                                                                  : x;
  }
  if (x->dtype() != DType::Float32) return no_match;
  return node.op() == Op::Floor ? floored(build, x) : negated(floored(build, negated(x)));
}

Replacement lower_float_test(Node& node, Builder& build) {
  Value* x = node.input(0);
  if (x->dtype() != DType::Float32) return no_match;
  if (node.op() == Op::IsNaN) {
    // Compilers take x == x for true.
    Value* is_small = build.op(Op::Greater, {build.scalar(DType::Float32, 1), x});
    return build.op(Op::Not, {build.op(Op::Or, {build.with(Op::Greater, x, 0), is_small})});
  }
  const bool above = node.get_int("detect_positive") != 0, below = node.get_int("detect_negative") != 0;
  if (!above && !below) return build.filled(DType::Bool, *x->sizes(), 0);
  Value* size = above && below ? build.op(Op::Abs, {x}) : above ? x : build.with(Op::Mul, x, -1);
  return build.with(Op::Greater, size, std::numeric_limits<float>::max());
}

Replacement lower_sum(Node& node, Builder& build) {
  Value* sum = node.input(0);
  for (size_t i = 1; i < node.inputs().size(); ++i) sum = build.op(Op::Add, {sum, node.input(i)});
  return node.op() == Op::Sum ? sum : build.with(Op::Div, sum, static_cast<double>(node.inputs().size()));
}

Replacement lower_by_product(Node& node, Builder& build) {
  Value* x = node.input(0);
  if (!is_float(x->dtype())) return no_match;
  if (node.op() == Op::Pow) {
    const bool squares = scalar_value(node.input(1)) == 2 && x->sizes() == node.output()->sizes();
    return squares ? build.op(Op::Mul, {x, x}) : nullptr;
  }
  const Tensor* divisor = node.input(1)->constant();
  if (!divisor || x->dtype() != DType::Float32) return no_match;
  std::vector<double> factors = divisor->doubles();
  for (double& factor : factors) {
    factor = 1 / factor;
    if (!std::isnormal(static_cast<float>(factor))) return no_match;
  }
  return build.op(Op::Mul, {x, build.constant(Tensor::from_doubles(x->dtype(), divisor->shape(), factors))});
}

// Only a value halfway between two whole numbers needs care: it goes up from an odd one.
Replacement lower_round(Node& node, Builder& build) {
  Value* x = node.input(0);
  Value* below = build.op(Op::Floor, {x});
  Value* rest = build.op(Op::Sub, {x, below});
  Value* half = build.with(Op::Mul, below, 0.5);
  Value* is_odd = build.op(Op::Greater, {half, build.op(Op::Floor, {half})});
  Value* goes_up = build.op(
      Op::Or, {build.with(Op::Greater, rest, 0.5), build.op(Op::And, {build.with(Op::Equal, rest, 0.5), is_odd})});
  return build.op(Op::Add, {below, build.cast(goes_up, x->dtype())});
}

Replacement negate_extreme(Node& node, Builder& build) {
  Values negated;
  for (Value* x : node.inputs()) negated.push_back(build.with(Op::Mul, x, -1));
  return build.with(Op::Mul, build.op(node.op() == Op::Max ? Op::Min : Op::Max, negated), -1);
}

}  // namespace onnxcut::lowering
