// Rules that recognise activation functions written out in simpler operators.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/operands.h"

namespace onnxcut {
namespace {

// A number times some tensors, however the multiplications are grouped.
struct Product {
  double coefficient = 1;
  Values factors;
};

// Inner products that something else reads count as factors.
void multiply_out(const Node& node, Product& product, int depth) {
  using enum Op;
  Values operands = node.inputs();
  if (const auto scaled = with_number(&node, node.op())) {
    product.coefficient *= node.op() == Div ? 1 / scaled->number : scaled->number;
    operands = {scaled->x};
  }
  for (Value* operand : operands) {
    const Node* inner = depth > 0 ? sole_producer(operand, {Div, Mul}) : nullptr;
    if (inner && (inner->op() == Mul || with_number(inner, Div))) {
      multiply_out(*inner, product, depth - 1);
    } else {
      product.factors.push_back(operand);
    }
  }
}

Product product_of(Value* value) {
  const Node* node = value->producer();
  if (!node || (node->op() != Op::Mul && !with_number(node, Op::Div))) return {1, {value}};
  Product product;
  multiply_out(*node, product, 2);
  return product;
}

// The c for which the value is c * x.
std::optional<double> multiple_of(Value* value, Value* x) {
  if (value == x) return 1;
  const Product product = product_of(value);
  return product.factors == Values{x} ? std::optional(product.coefficient) : std::nullopt;
}

// The x of x + number, where nothing else reads the sum.
Value* before_adding(const Value* sum, double number) {
  const auto operands = with_number(sole_producer(sum, {Op::Add}), Op::Add);
  return operands && operands->number == number ? operands->x : nullptr;
}

// ONNX Runtime has the fused operators for these types only.
bool is_fusable(const Node& root) {
  return root.output()->dtype() == DType::Float32 || root.output()->dtype() == DType::Float16;
}

// The operator that replaces `root`, where the opset has it and no consumer minds its other rounding.
Value* fused(const Node& root, Op op, int64_t since, Value* x, Rewriter& build, Attributes attributes = {}) {
  if (build.opset() < since) return build.decline(op, " needs opset ", since);
  const bool may_be_exact = op == Op::HardSigmoid || op == Op::HardSwish;
  if (may_be_exact ? last_bit_matters(root.output(), build) : rounding_is_amplified(root.output(), build))
    return nullptr;
  return build.op(op, {x}, std::move(attributes));
}

// Matches coefficient * x * gate(x). `fuse` is given each way round.
template <class Fuse>
Value* fuse_gated(const Node& root, const Fuse& fuse) {
  if (!is_fusable(root)) return nullptr;
  const Product product = product_of(root.output());
  if (product.factors.size() != 2) return nullptr;
  for (const size_t side : {0, 1}) {
    Value* gate = product.factors[1 - side];
    if (!gate->has_one_consumer() || !gate->producer()) continue;
    if (Value* result = fuse(product.coefficient, product.factors[side], gate)) return result;
  }
  return nullptr;
}

// The coefficients of 1, x, x², ...
using Polynomial = std::vector<double>;

Polynomial combine(Op op, const Polynomial& a, const Polynomial& b) {
  Polynomial result(op == Op::Add ? std::max(a.size(), b.size()) : a.size() + b.size() - 1);
  for (size_t i = 0; i < a.size(); ++i) {
    if (op == Op::Add) result[i] = a[i];
    for (size_t j = 0; op == Op::Mul && j < b.size(); ++j) result[i + j] += a[i] * b[j];
  }
  for (size_t j = 0; op == Op::Add && j < b.size(); ++j) result[j] += b[j];
  return result;
}

// The value as a polynomial in x. Its constants are positive, so that no terms cancel, and do not widen x.
std::optional<Polynomial> polynomial_in(const Value* value, const Value* x, int depth = 5) {
  using enum Op;
  if (value == x) return Polynomial{0, 1};
  if (const auto number = scalar_value(value)) {
    return *number > 0 && value->rank() <= x->rank().value_or(0) ? std::optional(Polynomial{*number}) : std::nullopt;
  }
  const Node* node = depth > 0 ? sole_producer(value, {Add, Div, Mul, Pow}) : nullptr;
  const auto a = node ? polynomial_in(node->input(0), x, depth - 1) : std::nullopt;
  const auto b = a ? polynomial_in(node->input(1), x, depth - 1) : std::nullopt;
  if (!b || (node->is({Div, Pow}) && b->size() != 1)) return std::nullopt;
  if (node->op() == Div) return combine(Mul, *a, {1 / b->front()});
  if (node->op() != Pow) return combine(node->op(), *a, *b);
  if (b->front() != 2 && b->front() != 3) return std::nullopt;
  const Polynomial square = combine(Mul, *a, *a);
  return b->front() == 2 ? square : combine(Mul, square, *a);
}

bool is_polynomial(const Value* value, const Value* x, const Polynomial& wanted) {
  const auto found = polynomial_in(value, x);
  return found && std::ranges::equal(*found, wanted, [x](double a, double b) { return is_about(a, b, x->dtype()); });
}

Replacement fuse_gelu(Node& root, Rewriter& build) {
  using enum Op;
  return fuse_gated(root, [&](double coefficient, Value* x, Value* gate) -> Value* {
    const Node* curve = sole_producer(before_adding(gate, 1), {Erf, Tanh});
    if (!curve || coefficient != 0.5) return nullptr;
    if (curve->op() == Erf) {
      return is_polynomial(curve->input(0), x, {0, 1 / std::numbers::sqrt2}) ? fused(root, Gelu, 20, x, build)
                                                                             : nullptr;
    }
    constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    if (!is_polynomial(curve->input(0), x, {0, slope, 0, slope * 0.044715})) return nullptr;
    return fused(root, Gelu, 20, x, build, {{"approximate", "tanh"}});
  });
}

// The x of Clip(x + 3, 0, 6).
Value* before_relu6(const Value* value) {
  const Node* clip = sole_producer(value, {Op::Clip});
  const auto bounds = clip ? clip_bounds_of(*clip) : std::nullopt;
  return bounds && bounds->low == 0 && bounds->high == 6 ? before_adding(clip->input(0), 3) : nullptr;
}

Replacement fuse_hard_sigmoid(Node& root, Rewriter& build) {
  if (!is_fusable(root)) return no_match;
  const Product product = product_of(root.output());
  if (!is_about(product.coefficient, 1.0 / 6, root.output()->dtype()) || product.factors.size() > 2) return no_match;
  for (size_t side = 0; side < product.factors.size(); ++side) {
    Value* x = before_relu6(product.factors[side]);
    if (!x) continue;
    const bool is_gate = product.factors.size() == 2;
    if (is_gate && product.factors[1 - side] != x) continue;
    Value* ramp = fused(root, Op::HardSigmoid, 1, x, build, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
    return ramp && is_gate ? build.op(Op::Mul, {x, ramp}) : ramp;
  }
  return no_match;
}

Replacement fuse_hard_swish(Node& root, Rewriter& build) {
  return fuse_gated(root, [&](double coefficient, Value* x, Value* gate) -> Value* {
    const Node* ramp = gate->producer_if(Op::HardSigmoid);
    if (!ramp || ramp->input(0) != x || coefficient != 1 || ramp->get_float("beta") != 0.5F) return nullptr;
    return is_about(ramp->get_float("alpha"), 1.0 / 6, x->dtype()) ? fused(root, Op::HardSwish, 14, x, build) : nullptr;
  });
}

Replacement fuse_swish(Node& root, Rewriter& build) {
  // ONNX Runtime runs Swish at this opset alone.
  if (build.opset() != 24 || root.output()->dtype() != DType::Float32) return no_match;
  return fuse_gated(root, [&](double coefficient, Value* x, Value* gate) -> Value* {
    const Node* sigmoid = coefficient == 1 ? gate->producer_if(Op::Sigmoid) : nullptr;
    const auto alpha = sigmoid ? multiple_of(sigmoid->input(0), x) : std::nullopt;
    return alpha ? fused(root, Op::Swish, 24, x, build, {{"alpha", static_cast<float>(*alpha)}}) : nullptr;
  });
}

// The x of Log(Exp(x) + 1).
Value* before_written_softplus(const Node* log) {
  const Node* exp = log && log->op() == Op::Log ? sole_producer(before_adding(log->input(0), 1), {Op::Exp}) : nullptr;
  return exp ? exp->input(0) : nullptr;
}

// Where the written-out Softplus overflows, Tanh gives 1 all the same.
Replacement fuse_mish(Node& root, Rewriter& build) {
  using enum Op;
  return fuse_gated(root, [&](double coefficient, Value* x, Value* gate) -> Value* {
    const Node* tanh = coefficient == 1 ? gate->producer_if(Tanh) : nullptr;
    const Node* soft = tanh ? sole_producer(tanh->input(0), {Log, Softplus}) : nullptr;
    if (!soft || (soft->op() == Softplus ? soft->input(0) : before_written_softplus(soft)) != x) return nullptr;
    return fused(root, Mish, 18, x, build);
  });
}

// Past a threshold of 20, Softplus(x) is x to the last bit. Written out, it overflows from 88 on and Softplus does not.
Replacement fuse_softplus(Node& root, Rewriter& build) {
  using enum Op;
  if (root.output()->dtype() != DType::Float32) return no_match;
  if (root.op() == Log) {
    Value* x = before_written_softplus(&root);
    if (!x) return no_match;
    return range_of(x).high < 80 ? fused(root, Softplus, 1, x, build)
                                 : build.decline("Exp may overflow, and Softplus would not");
  }
  Value* x = root.input(1);
  const auto test = with_number(root.input(0)->producer(), Greater);
  const Node* soft = root.input(2)->producer();
  if (!test || test->x != x || !(test->number >= 20) || !soft) return no_match;
  if (soft->op() == Softplus && soft->input(0) == x)
    return rounding_is_amplified(root.output(), build) ? nullptr : soft->output();
  return test->number < 80 && before_written_softplus(soft) == x ? fused(root, Softplus, 1, x, build) : nullptr;
}

Replacement fuse_leaky_relu(Node& larger, Rewriter& build) {
  if (!is_fusable(larger) || larger.inputs().size() != 2) return no_match;
  for (const size_t side : {0, 1}) {
    const auto leak = with_number(sole_producer(larger.input(1 - side), {Op::Mul}), Op::Mul);
    if (!leak || leak->x != larger.input(side) || !(leak->number > 0 && leak->number < 1)) continue;
    return build.op(Op::LeakyRelu, {leak->x}, {{"alpha", static_cast<float>(leak->number)}});
  }
  return no_match;
}

}  // namespace

Rules activation_rules() {
  using enum Op;
  constexpr Exactness rounds = Exactness::ChangesRounding;
  return {
      {"fuse_gelu", "x/2 * (1 + Erf(x / √2)) = Gelu(x); the tanh form likewise", {Div, Mul}, fuse_gelu, rounds},
      {"fuse_hard_sigmoid", "Clip(x + 3, 0, 6) / 6 = HardSigmoid(x)", {Div, Mul}, fuse_hard_sigmoid, rounds},
      {"fuse_hard_swish", "x * HardSigmoid(x) = HardSwish(x)", {Mul}, fuse_hard_swish, rounds},
      {"fuse_swish", "x * Sigmoid(a * x) = Swish<a>(x)", {Mul}, fuse_swish, rounds},
      {"fuse_mish", "x * Tanh(Softplus(x)) = Mish(x)", {Mul}, fuse_mish, rounds},
      {"fuse_softplus",
       "Where(x > 20, x, Log(Exp(x) + 1)) = Softplus(x); without the Where, if Exp cannot overflow",
       {Log, Where},
       fuse_softplus,
       rounds},
      {"fuse_leaky_relu", "Max(x, a * x) = LeakyRelu<a>(x), for 0 < a < 1", {Max}, fuse_leaky_relu, rounds},
  };
}

}  // namespace onnxcut
