// Rules for neutral operands and for chains of arithmetic with constants.
#include <algorithm>
#include <cmath>

#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/operands.h"

namespace onnxcut {
namespace {

// For floats, x + -0 and x - 0 are x; the other two turn -0 into 0.
bool is_neutral(Op op, double number, DType dtype) {
  if (op == Op::Mul || op == Op::Div) return number == 1;
  // ONNX Runtime takes an integer's power in floating point.
  if (op == Op::Pow) return number == 1 && is_float(dtype);
  return number == 0 && (is_integer(dtype) || std::signbit(number) == (op == Op::Add));
}

Replacement drop_neutral(Node& node, Rewriter& /*build*/) {
  const auto operands = with_number(&node, node.op());
  return operands && is_neutral(node.op(), operands->number, operands->x->dtype()) ? operands->x : no_match;
}

Replacement drop_added_zero(Node& node, Rewriter& /*build*/) {
  const auto operands = with_number(&node, node.op());
  if (!operands || operands->number != 0 || !is_float(operands->x->dtype())) return no_match;
  return sign_of_zero_matters(node.output()) ? no_match : operands->x;
}

Replacement drop_lone_operand(Node& node, Rewriter& /*build*/) {
  using enum Op;
  const bool is_idempotent = node.is({And, BitwiseAnd, BitwiseOr, Max, Min, Or});
  const auto is_first = [&](const Value* x) { return x == node.input(0); };
  return node.inputs().size() == 1 || (is_idempotent && std::ranges::all_of(node.inputs(), is_first)) ? node.input(0)
                                                                                                      : no_match;
}

Replacement drop_repeated(Node& outer, Rewriter& /*build*/) {
  const Node* inner = outer.input(0)->producer_if(outer.op());
  if (!inner) return no_match;
  return outer.is({Op::Abs, Op::Sign}) ? inner->output() : inner->input(0);
}

Replacement absorb_negation(Node& node, Rewriter& build) {
  using enum Op;
  for (const size_t side : {1, 0}) {
    const Node* negation = sole_producer(node.input(side), {Neg});
    if (!negation) continue;
    Value* x = negation->input(0);
    Value* other = node.input(1 - side);
    if (node.op() == Add) return build.op(Sub, {other, x});
    if (node.op() == Sub && side == 1) return build.op(Add, {other, x});
    if (node.op() == Sub || !is_float(x->dtype()) || !scalar_value(other)) continue;
    Value* negated = build.constant(Tensor::from_doubles(x->dtype(), *other->sizes(), {-*scalar_value(other)}));
    return build.op(node.op(), side == 0 ? Values{x, negated} : Values{negated, x});
  }
  return no_match;
}

// An arithmetic node with one constant operand.
struct Step {
  Value *x, *constant;
  bool constant_is_first;
};

std::optional<Step> step_of(const Node* node) {
  if (!node || !node->input(0)->constant() == !node->input(1)->constant()) return std::nullopt;
  const bool is_first = node->input(0)->constant() != nullptr;
  return Step{node->input(is_first ? 1 : 0), node->input(is_first ? 0 : 1), is_first};
}

// Two steps in a row, whose constants together are no larger than the larger one.
struct Chain {
  const Node* inner_node;
  Step inner, outer;
};

std::optional<Chain> chain_of(const Node& root, std::initializer_list<Op> ops) {
  const auto outer = step_of(&root);
  const Node* before = outer ? sole_producer(outer->x, ops) : nullptr;
  const auto inner = step_of(before);
  if (!inner) return std::nullopt;
  const Tensor& a = *inner->constant->constant();
  const Tensor& b = *outer->constant->constant();
  const bool stays_small = (a.size() == 1 || b.size() == 1 || a.shape() == b.shape()) && a.size() + b.size() <= 8192;
  return stays_small && a.size() > 0 && b.size() > 0 ? std::optional(Chain{before, *inner, *outer}) : std::nullopt;
}

// ±(±x ± a) ± b: which of the three are subtracted.
struct Signs {
  bool x, a, b;
};

Signs signs_of(const Node& root, const Chain& chain) {
  const bool inner_subtracts = chain.inner_node->op() == Op::Sub;
  const bool flips = root.op() == Op::Sub && chain.outer.constant_is_first;
  return {(inner_subtracts && chain.inner.constant_is_first) != flips,
          (inner_subtracts && !chain.inner.constant_is_first) != flips, root.op() == Op::Sub && !flips};
}

Value* build_sum(const Chain& chain, Signs minus, Rewriter& build) {
  using enum Op;
  Value* a = chain.inner.constant;
  Value* b = chain.outer.constant;
  Value* sum = minus.a == minus.b ? build.op(Add, {a, b}) : build.op(Sub, minus.a ? Values{b, a} : Values{a, b});
  if (minus.x) return build.op(Sub, {sum, chain.inner.x});
  return build.op(minus.a && minus.b ? Sub : Add, {chain.inner.x, sum});
}

// Integers wrap around, so that any grouping gives the same bits.
Replacement merge_integer_steps(Node& root, Rewriter& build) {
  using enum Op;
  if (!is_integer(root.output()->dtype())) return no_match;
  const auto chain = root.op() == Mul ? chain_of(root, {Mul}) : chain_of(root, {Add, Sub});
  if (!chain) return no_match;
  if (root.op() != Mul) return build_sum(*chain, signs_of(root, *chain), build);
  return build.op(Mul, {chain->inner.x, build.op(Mul, {chain->inner.constant, chain->outer.constant})});
}

// Whether the predicate holds for each pair of constants that meet.
template <class Predicate>
bool holds_for_pairs(const Chain& chain, const Predicate& predicate) {
  const std::vector<double> a = chain.inner.constant->constant()->doubles();
  const std::vector<double> b = chain.outer.constant->constant()->doubles();
  for (size_t i = 0; i < std::max(a.size(), b.size()); ++i) {
    if (!predicate(a[i % a.size()], b[i % b.size()])) return false;
  }
  return true;
}

// (x + 2^23) - 2^23 rounds x, and in (x - 1) + 1e-9 the small term keeps a divisor from zero. Both stay.
Replacement merge_addends(Node& root, Rewriter& build) {
  const auto chain = has_spare_digits(root.output()->dtype()) ? chain_of(root, {Op::Add, Op::Sub}) : std::nullopt;
  if (!chain || last_bit_matters(root.output(), build)) return no_match;
  const Signs minus = signs_of(root, *chain);
  const auto are_alike = [&](double a, double b) {
    const double sum = minus.a == minus.b ? a + b : a - b;
    return std::abs(a) <= 16 * std::min(std::abs(b), std::abs(sum)) && std::abs(a) <= 1024 && std::abs(b) <= 1024;
  };
  return holds_for_pairs(*chain, are_alike) ? build_sum(*chain, minus, build) : no_match;
}

// In (x * 1e30) / 1e30 a large x overflows, and it would not without them.
Replacement merge_factors(Node& root, Rewriter& build) {
  using enum Op;
  const auto chain = has_spare_digits(root.output()->dtype()) ? chain_of(root, {Div, Mul}) : std::nullopt;
  if (!chain || last_bit_matters(root.output(), build)) return no_match;
  const bool inner_divides = chain->inner_node->op() == Div;
  const bool outer_divides = root.op() == Div;
  if ((inner_divides && chain->inner.constant_is_first) || (outer_divides && chain->outer.constant_is_first)) {
    return no_match;
  }
  const ValueRange range = range_of(chain->inner.x);
  const bool is_bounded = -1e30 < range.low && range.high < 1e30;
  const auto are_tame = [&](double a, double b) {
    const double first = std::abs(inner_divides ? 1 / a : a);
    const double second = std::abs(outer_divides ? 1 / b : b);
    const bool is_moderate = first > 1e-6 && first < 1e6 && second > 1e-6 && second < 1e6;
    return is_moderate && (is_bounded || first <= 1 || second >= 1);
  };
  if (!holds_for_pairs(*chain, are_tame)) return no_match;
  Value* a = chain->inner.constant;
  Value* b = chain->outer.constant;
  if (inner_divides == outer_divides) return build.op(root.op(), {chain->inner.x, build.op(Mul, {a, b})});
  return build.op(Mul, {chain->inner.x, build.op(Div, inner_divides ? Values{b, a} : Values{a, b})});
}

// Whether it is x - ReduceMean(x), and feeds a Pow. See `fuse_layer_norm`.
bool is_centred_and_squared(const Value* value) {
  const Node* difference = value->producer_if(Op::Sub);
  return difference && difference->input(1)->producer_if(Op::ReduceMean) &&
         std::ranges::any_of(value->uses(), [](const Use& use) { return use.node->op() == Op::Pow; });
}

// The reciprocal of a square root cannot overflow, as that of a tiny number can.
Replacement divide_by_root(Node& product, Rewriter& build) {
  using enum Op;
  if (!has_spare_digits(product.output()->dtype())) return no_match;
  for (const size_t side : {1, 0}) {
    const Node* inverse = sole_producer(product.input(side), {Div, Reciprocal});
    if (!inverse) continue;
    Value* divisor = inverse->inputs().back();
    if (inverse->op() == Div && (fill_of(inverse->input(0)) != 1 || !keeps_shape_of(*inverse, divisor))) continue;
    if (!divisor->producer_if(Sqrt) || last_bit_matters(product.output(), build)) continue;
    Value* x = product.input(1 - side);
    if (is_centred_and_squared(x)) return build.decline("ONNX Runtime would then fuse a LayerNormalization");
    return build.op(Div, {x, divisor});
  }
  return no_match;
}

Replacement fuse_remainder(Node& difference, Rewriter& build) {
  Value* x = difference.input(0);
  if (!is_integer(x->dtype()) || build.opset() < 10) return no_match;
  const auto product = with_number(sole_producer(difference.input(1), {Op::Mul}), Op::Mul);
  const auto quotient = product ? with_number(product->x->producer(), Op::Div) : std::nullopt;
  if (!quotient || quotient->x != x || quotient->number != product->number) return no_match;
  // Div rounds toward zero and Mod down.
  if (product->number < 1 || product->number >= largest_exact_integer || range_of(x).low < 0) return no_match;
  return build.with(Op::Mod, x, product->number);
}

Replacement drop_idle_sign(Node& node, Rewriter& /*build*/) {
  Value* x = node.input(0);
  if (!is_integer(x->dtype())) return no_match;
  const ValueRange range = range_of(x);
  if (range.low < 0) return no_match;
  if (node.op() == Op::Abs) return x;
  const auto modulus = with_number(&node, Op::Mod);
  return modulus && range.high < modulus->number ? x : no_match;
}

}  // namespace

Rules arithmetic_rules() {
  using enum Op;
  constexpr Exactness rounds = Exactness::ChangesRounding;
  return {
      {"drop_neutral",
       "x * 1 = x / 1 = x ^ 1 = x - 0 = x; x + 0 = x for integers",
       {Add, Div, Mul, Pow, Sub},
       drop_neutral},
      {"drop_added_zero", "x + 0 = x, but for the sign of a zero", {Add, Sub}, drop_added_zero, rounds},
      {"drop_lone_operand",
       "Sum(x) = Max(x, x) = And(x, x) = x",
       {And, BitwiseAnd, BitwiseOr, Max, Mean, Min, Or, Sum},
       drop_lone_operand},
      {"drop_repeated",
       "-(-x) = Not(Not(x)) = x; Abs(Abs(x)) = Abs(x)",
       {Abs, BitwiseNot, Neg, Not, Sign},
       drop_repeated},
      {"drop_idle_sign", "Abs(x) = Mod(x, n) = x, for integers 0 <= x < n", {Abs, Mod}, drop_idle_sign},
      {"absorb_negation", "a + (-b) = a - b; (-x) * c = x * (-c)", {Add, Div, Mul, Sub}, absorb_negation},
      {"merge_integer_steps",
       "(x + a) + b = x + (a + b); (x * a) * b = x * (a * b)",
       {Add, Mul, Sub},
       merge_integer_steps},
      {"merge_addends", "(x + a) + b = x + (a + b), for floats of like size", {Add, Sub}, merge_addends, rounds},
      {"merge_factors", "(x * a) * b = x * (a * b), where that undoes no overflow", {Div, Mul}, merge_factors, rounds},
      {"divide_by_root", "x * (1 / Sqrt(y)) = x / Sqrt(y)", {Mul}, divide_by_root, rounds},
      {"fuse_remainder", "x - x / n * n = Mod(x, n), for integers x >= 0", {Sub}, fuse_remainder},
  };
}

}  // namespace onnxcut
