// Rules for comparisons, logic and Where.
#include <algorithm>
#include <cmath>

#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/operands.h"
#include "simplify/rebuild.h"

namespace onnxcut {
namespace {

std::optional<bool> negated(std::optional<bool> truth) { return truth ? std::optional(!*truth) : std::nullopt; }

// Whether a < b for all elements, or for none.
std::optional<bool> is_less(const Value* a, const Value* b) {
  if (!is_integer(a->dtype())) return std::nullopt;
  const ValueRange left = range_of(a);
  const ValueRange right = range_of(b);
  if (left.high < right.low) return true;
  return left.low >= right.high && std::abs(right.high) < largest_exact_integer ? std::optional(false) : std::nullopt;
}

// What every element of a boolean tensor is, whatever its shape.
std::optional<bool> truth_of(const Value* value, int depth = 4) {
  using enum Op;
  if (const auto fill = fill_of(value)) return *fill != 0;
  const Node* node = value->producer();
  if (!node || depth == 0) return std::nullopt;
  const Value* a = node->input(0);
  const Value* b = node->input(1);
  switch (node->op()) {
    case Less: return is_less(a, b);
    case Greater: return is_less(b, a);
    case LessOrEqual: return negated(is_less(b, a));
    case GreaterOrEqual: return negated(is_less(a, b));
    case Equal: return is_less(a, b) == true || is_less(b, a) == true ? std::optional(false) : std::nullopt;
    case Not: return negated(truth_of(a, depth - 1));
    case And:
    case Or:
    case Xor: break;
    default: return std::nullopt;
  }
  const auto left = truth_of(a, depth - 1);
  const auto right = truth_of(b, depth - 1);
  const bool decisive = node->op() == Or;
  if (node->op() != Xor && (left == decisive || right == decisive)) return decisive;
  if (!left || !right) return std::nullopt;
  return node->op() == Xor ? *left != *right : !decisive;
}

Replacement fold_comparison(Node& node, Rewriter& build) {
  const auto sizes = node.output()->sizes();
  const auto truth = sizes && build.opset() >= 9 ? truth_of(node.output()) : std::nullopt;
  return truth ? build.filled(DType::Bool, *sizes, *truth ? 1 : 0) : no_match;
}

Replacement drop_known_truth(Node& node, Rewriter& build) {
  using enum Op;
  if (node.input(0)->dtype() != DType::Bool) return no_match;
  for (const size_t side : {1, 0}) {
    Value* x = node.input(1 - side);
    const auto truth = keeps_shape_of(node, x) ? truth_of(node.input(side)) : std::nullopt;
    if (truth == node.is({And, Equal})) return x;
    if (truth && node.is({Equal, Xor})) return build.op(Not, {x});
  }
  return no_match;
}

// The input that a Where always gives.
Value* fixed_choice(const Node& where) {
  const auto truth = where.input(1) == where.input(2) ? true : truth_of(where.input(0));
  Value* chosen = truth ? where.input(*truth ? 1 : 2) : nullptr;
  return chosen && keeps_shape_of(where, chosen) ? chosen : nullptr;
}

// ONNX Runtime's Where turns a -0 of its first choice into 0.
Replacement decide_where(Node& where, Rewriter& /*build*/) {
  Value* chosen = fixed_choice(where);
  return chosen && (chosen != where.input(1) || !is_float(chosen->dtype())) ? chosen : no_match;
}

Replacement decide_float_where(Node& where, Rewriter& /*build*/) {
  Value* chosen = is_float(where.output()->dtype()) ? fixed_choice(where) : nullptr;
  return chosen && !sign_of_zero_matters(where.output()) ? chosen : no_match;
}

Replacement where_to_cast(Node& where, Rewriter& build) {
  const auto otherwise = fill_of(where.input(2));
  if (fill_of(where.input(1)) != 1 || otherwise != 0 || std::signbit(*otherwise)) return no_match;
  return keeps_shape_of(where, where.input(0)) ? build.cast(where.input(0), where.output()->dtype()) : no_match;
}

Replacement swap_where(Node& where, Rewriter& build) {
  const Node* negation = where.input(0)->producer_if(Op::Not);
  if (!negation || sign_of_zero_matters(where.output())) return no_match;
  return with_inputs(where, {negation->input(0), where.input(2), where.input(1)}, build).output();
}

// With a NaN, both a comparison and its opposite are false.
Replacement negate_comparison(Node& negation, Rewriter& build) {
  using enum Op;
  const Node* test = sole_producer(negation.input(0), {Greater, GreaterOrEqual, Less, LessOrEqual});
  if (!test || !is_integer(test->input(0)->dtype()) || build.opset() < 12) return no_match;
  const Op opposite = test->op() == Less          ? GreaterOrEqual
                      : test->op() == Greater     ? LessOrEqual
                      : test->op() == LessOrEqual ? Greater
                                                  : Less;
  return build.op(opposite, test->inputs());
}

// Sums wrap around, which keeps equality but not order.
Replacement shift_comparison(Node& equal, Rewriter& build) {
  using enum Op;
  const Node* shift = equal.input(0)->producer();
  const auto is_such_a_test = [](const Use& use) {
    return use.node->op() == Equal && scalar_value(use.node->input(1));
  };
  if (!shift || !shift->is({Add, Sub}) || !is_integer(shift->output()->dtype()) || !scalar_value(shift->input(1)))
    return no_match;
  if (!std::ranges::all_of(shift->output()->uses(), is_such_a_test)) return no_match;
  Value* shifted = build.op(shift->op() == Add ? Sub : Add, {equal.input(1), shift->input(1)});
  return build.op(Equal, {shift->input(0), shifted});
}

Replacement merge_comparisons(Node& either, Rewriter& build) {
  using enum Op;
  for (const size_t side : {0, 1}) {
    const Node* strict = sole_producer(either.input(side), {Greater, Less});
    const Node* equal = either.input(1 - side)->producer_if(Equal);
    if (!strict || !equal || build.opset() < 12 || strict->input(0)->dtype() == DType::BFloat16) continue;
    const Values& pair = strict->inputs();
    if (equal->inputs() != pair && equal->inputs() != Values{pair[1], pair[0]}) continue;
    return build.op(strict->op() == Less ? LessOrEqual : GreaterOrEqual, pair);
  }
  return no_match;
}

}  // namespace

Rules logic_rules() {
  using enum Op;
  return {
      {"fold_comparison",
       "a < b = true, where the ranges of the integers prove it",
       {And, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, Or},
       fold_comparison},
      {"drop_known_truth", "And(x, true) = Or(x, false) = Xor(x, false) = x", {And, Equal, Or, Xor}, drop_known_truth},
      {"decide_where",
       "Where(false, a, b) = b; Where(true, a, b) = Where(c, a, a) = a for integers",
       {Where},
       decide_where},
      {"decide_float_where",
       "Where(true, a, b) = Where(c, a, a) = a, but for the sign of a zero",
       {Where},
       decide_float_where,
       Exactness::ChangesRounding},
      {"where_to_cast", "Where(c, 1, 0) = Cast(c)", {Where}, where_to_cast},
      {"swap_where",
       "Where(Not(c), a, b) = Where(c, b, a), but for the sign of a zero",
       {Where},
       swap_where,
       Exactness::ChangesRounding},
      {"negate_comparison", "Not(a < b) = a >= b, for integers", {Not}, negate_comparison},
      {"shift_comparison", "x - a == b becomes x == b + a, for integers", {Equal}, shift_comparison},
      {"merge_comparisons", "Or(a < b, a == b) = a <= b", {Or}, merge_comparisons},
  };
}

}  // namespace onnxcut
