// Rules for Cast and CastLike.
#include <cmath>

#include <algorithm>
#include "onnxcut/infer/range.h"
#include "ops/traits.h"
#include "simplify/families.h"
#include "simplify/operands.h"

namespace onnxcut {
namespace {

// Whether the type has every whole number in the range.
bool holds_integers(DType dtype, const ValueRange& range) {
  const int digits = dtype == DType::Float64    ? 53
                     : dtype == DType::Float32  ? 24
                     : dtype == DType::Float16  ? 11
                     : dtype == DType::BFloat16 ? 8
                     : dtype == DType::Bool     ? 1
                                                : bit_width(dtype) - (is_signed(dtype) ? 1 : 0);
  const double limit = std::ldexp(1, digits);
  return range.high < limit && range.low >= (is_float(dtype) || is_signed(dtype) ? -std::min(limit, 0x1p62) : 0);
}

// Whether every element of x is the same number as a `to`.
bool is_lossless(const Value* x, DType to) {
  const DType from = x->dtype();
  if (!is_plain(from) || !is_plain(to)) return false;
  if (from == to || from == DType::Bool) return true;
  const bool is_wider = bit_width(to) > bit_width(from);
  if (is_float(from)) return is_float(to) && is_wider;
  if (is_integer(to) && is_wider && (is_signed(to) || !is_signed(from))) return true;
  return holds_integers(to, range_of(x));
}

// What a Cast that loses nothing was applied to.
Value* before_lossless_cast(const Value* value) {
  const Node* cast = value->producer_if(Op::Cast);
  return cast && is_lossless(cast->input(0), value->dtype()) ? cast->input(0) : nullptr;
}

Replacement drop_cast(Node& cast, Rewriter& /*build*/) {
  Value* x = cast.input(0);
  return is_plain(x->dtype()) && x->dtype() == cast.output()->dtype() ? x : no_match;
}

Replacement resolve_cast_like(Node& cast, Rewriter& build) {
  const DType to = cast.input(1)->dtype();
  if (to == DType::Undefined) return no_match;
  Attributes attributes = cast.attributes();
  attributes.push_back({"to", static_cast<int64_t>(to)});
  return build.op(Op::Cast, {cast.input(0)}, std::move(attributes));
}

Replacement merge_casts(Node& outer, Rewriter& build) {
  Value* x = before_lossless_cast(outer.input(0));
  const DType to = outer.output()->dtype();
  if (!x || !is_plain(to)) return no_match;
  // ONNX Runtime skips even a Cast that loses something where one to bool follows directly.
  if (to == DType::Bool && x->dtype() != to && x->producer_if(Op::Cast)) return no_match;
  // An integer that does not fit wraps around, and a float that does not fit does something else.
  const bool changes_kind = is_float(x->dtype()) != is_float(outer.input(0)->dtype());
  if (changes_kind && is_integer(to) && !is_lossless(x, to)) return no_match;
  return build.cast(x, to);
}

// A Cast to bool that reads the value through nodes that keep its type, which rules may find to do nothing.
Node* later_test(const Value* value) {
  constexpr size_t most_visited = 64;
  std::vector<const Value*> found = {value};
  for (size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
    for (const Use& use : found[next]->uses()) {
      Node& consumer = *use.node;
      if (consumer.op() == Op::Cast && consumer.output()->dtype() == DType::Bool && next > 0) return &consumer;
      const bool reads_indices = use.index > 0 && !is_broadcasting(consumer.op()) && consumer.op() != Op::Concat;
      if (reads_indices || consumer.is({Op::Shape, Op::Size, Op::NonZero})) continue;
      std::ranges::copy_if(consumer.outputs(), std::back_inserter(found),
                           [value](const Value* output) { return output && output->dtype() == value->dtype(); });
    }
    if (found.size() > most_visited) found.resize(most_visited);
  }
  return nullptr;
}

// ONNX Runtime skips a truncating Cast that a Cast to bool follows directly, so what lies between them must not go
// while the second is a Cast.
Replacement keep_truncation(Node& cast, Rewriter& build) {
  const DType dtype = cast.output()->dtype();
  if (!is_integer(dtype) || (build.opset() < 11 && bit_width(dtype) < 32)) return no_match;
  const bool truncates = is_float(cast.input(0)->dtype()) || bit_width(dtype) < bit_width(cast.input(0)->dtype());
  Node* test = truncates ? later_test(cast.output()) : nullptr;
  if (!test) return no_match;
  build.build_in(test->graph());
  build.replace(test->output(), build.op(Op::Not, {build.with(Op::Equal, test->input(0), 0)}));
  test->graph().remove(*test);
  build.touch(cast);
  return edited;
}

Replacement drop_index_cast(Node& node, Rewriter& build) {
  const size_t index = node.op() == Op::NonZero ? 0 : 1;
  Value* x = before_lossless_cast(node.input(index));
  // A Cast to int32 stays: it is there for a runtime that wants one.
  if (!x || x->dtype() != (node.op() == Op::NonZero ? DType::Bool : DType::Int32)) return no_match;
  build.set_input(node, index, x);
  return edited;
}

Replacement cast_fill(Node& cast, Rewriter& build) {
  const Node* fill = sole_producer(cast.input(0), {Op::ConstantOfShape});
  const auto number = fill ? fill_of(cast.input(0)) : std::nullopt;
  const DType to = cast.output()->dtype();
  if (!number || !is_plain(to) || to == DType::BFloat16) return no_match;
  const Tensor element = Tensor::from_doubles(to, {1}, {*number});
  if (element.doubles()[0] != *number || std::abs(*number) >= largest_exact_integer) return no_match;
  return build.op(Op::ConstantOfShape, {fill->input(0)}, {{"value", element}});
}

Replacement drop_rounding(Node& rounding, Rewriter& /*build*/) {
  Value* x = rounding.input(0);
  const Node* source = x->producer();
  if (!source) return no_match;
  const bool was_integer = source->op() == Op::Cast && is_integer(source->input(0)->dtype());
  return was_integer || source->is({Op::Ceil, Op::Floor, Op::Round}) ? x : no_match;
}

}  // namespace

Rules cast_rules() {
  using enum Op;
  return {
      {"keep_truncation",
       "Cast(Reshape(Cast(x, int)), bool) = Not(Reshape(Cast(x, int)) == 0)",
       {Cast},
       keep_truncation,
       Exactness::BitExact,
       Stage::Fold},
      {"drop_cast", "Cast(x, the type of x) = x", {Cast}, drop_cast},
      {"resolve_cast_like", "CastLike(x, y) = Cast(x, the type of y)", {CastLike}, resolve_cast_like},
      {"merge_casts", "Cast(Cast(x, a), b) = Cast(x, b), where a holds every value of x", {Cast}, merge_casts},
      {"drop_index_cast",
       "Gather(x, Cast(int32 i)) = Gather(x, i); NonZero(Cast(bool b)) = NonZero(b)",
       {Gather, GatherElements, NonZero},
       drop_index_cast},
      {"cast_fill", "Cast(ConstantOfShape(s, c)) = ConstantOfShape(s, Cast(c))", {Cast}, cast_fill},
      {"drop_rounding", "Floor(x) = Ceil(x) = Round(x) = x, where x is whole", {Ceil, Floor, Round}, drop_rounding},
  };
}

}  // namespace onnxcut
