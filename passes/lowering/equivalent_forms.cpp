// Workarounds that write one node in an equivalent form, which avoids a converter's fault.
#include <algorithm>
#include <limits>

#include "analysis/look_through.h"
#include "lowering/rewrites.h"
#include "lowering/shapes.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ir/registry.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut::lowering {

Replacement swap_comparison(Node& node, Builder& build) {
  return build.op(node.op() == Op::Greater ? Op::Less : Op::LessOrEqual, {node.input(1), node.input(0)});
}

// Each difference is the other's negative, so they compare as the operands do. Where one is NaN, both tests are false.
Replacement compare_differences(Node& node, Builder& build) {
  Value *a = node.input(0), *b = node.input(1);
  return build.op(node.op(), {build.op(Op::Sub, {a, b}), build.op(Op::Sub, {b, a})});
}

// a * 1 and b - 0 change no bit, and the other elements are not selected.
Replacement broadcast_by_condition(Node& where, Builder& build) {
  Value *condition = where.input(0), *then = where.input(1), *otherwise = where.input(2);
  const Ints sizes = where.output()->sizes().value();
  const DType dtype = then->dtype();
  const auto is_simple = [&](const Value* x) { return x->sizes() == sizes || element_count(*x->sizes()) == 1; };
  if (condition->sizes() != sizes || !is_simple(then) || !is_simple(otherwise) ||
      (dtype != DType::Float32 && dtype != DType::Int32))
    return no_match;
  Value* flags = build.cast(condition, dtype);
  if (then->sizes() != sizes) then = build.op(Op::Mul, {then, flags});
  if (otherwise->sizes() != sizes) otherwise = build.op(Op::Sub, {otherwise, flags});
  return build.op(Op::Where, {condition, then, otherwise});
}

// (a - a % b) / b divides exactly, so the runtime's way of rounding does not matter.
Replacement divide_exactly(Node& div, Builder& build) {
  Value* remainder = build.op(Op::Mod, div.inputs(), {{"fmod", int64_t{1}}});
  return build.op(Op::Div, {build.op(Op::Sub, {div.input(0), remainder}), div.input(1)});
}

Replacement compare_with_zero(Node& cast, Builder& build) {
  return build.op(Op::Not, {build.with(Op::Equal, cast.input(0), 0)});
}

bool follows_truncation(const Node& cast) {
  if (!is_float(cast.output()->dtype())) return false;
  for (const Value* x = cast.input(0); is_integer(x->dtype());) {
    const Node* earlier = look_through(x, Through::Layouts)->producer_if(Op::Cast);
    if (!earlier) break;
    x = earlier->input(0);
    if (is_float(x->dtype())) return true;
  }
  return false;
}

Replacement keep_truncation(Node& cast, Builder& build) {
  Value* whole = cast.input(0);
  // ONNX Runtime has no Max for narrower integers.
  if (bit_width(whole->dtype()) < 32) whole = build.cast(whole, DType::Int32);
  return build.cast(build.maximum(whole, whole), cast.output()->dtype());
}

Replacement vectors_as_matrices(Node& mat_mul, Builder& build) {
  Value* a = mat_mul.input(0);
  Value* b = mat_mul.input(1);
  if ((a->rank() != 1 && b->rank() != 1) || !inputs_have_elements(mat_mul)) return no_match;
  if (a->rank() == 1) a = build.reshape(a, {1, -1});
  if (b->rank() == 1) b = build.reshape(b, {-1, 1});
  return build.reshape(build.op(Op::MatMul, {a, b}), mat_mul.output()->sizes().value());
}

Replacement cast_exponent(Node& pow, Builder& build) {
  const DType dtype = pow.input(0)->dtype();
  // Beyond this, a cast could make an odd exponent even.
  const ValueRange range = range_of(pow.input(1));
  if (dtype != DType::Float32 || !is_integer(pow.input(1)->dtype()) || std::max(-range.low, range.high) > whole_floats)
    return no_match;
  return build.op(Op::Pow, {pow.input(0), build.cast(pow.input(1), dtype)});
}

bool may_see_infinity(const Node& is_nan) {
  const auto is_guarded = [&](const Use& use) {
    const Node* negation = use.node->op() == Op::And ? use.node->input(1)->producer_if(Op::Not) : nullptr;
    const Node* is_inf = negation ? negation->input(0)->producer_if(Op::IsInf) : nullptr;
    return is_inf && is_inf->input(0) == is_nan.input(0);
  };
  return is_nan.output()->is_output() || !std::ranges::all_of(is_nan.output()->uses(), is_guarded);
}

Replacement exclude_infinity(Node& is_nan, Builder& build) {
  if (is_nan.input(0)->dtype() != DType::Float32) return no_match;
  Value* is_finite_or_nan = build.op(Op::Not, {build.op(Op::IsInf, is_nan.inputs())});
  return build.op(Op::And, {build.op(Op::IsNaN, is_nan.inputs()), is_finite_or_nan});
}

Replacement flatten_indices(Node& gather, Builder& build) {
  if (gather.input(1)->rank() <= 1 || !inputs_have_elements(gather)) return no_match;
  Value* picked = build.copy(gather, {gather.input(0), build.reshape(gather.input(1), {-1})}).output();
  return build.reshape(picked, gather.output()->sizes().value());
}

Replacement widen_indices(Node& gather, Builder& build) {
  return build.copy(gather, {gather.input(0), build.cast(gather.input(1), DType::Int64)}).output();
}

Replacement drop_unused_indices(Node& max_pool, Builder& build) {
  if (!max_pool.output(1)->uses().empty()) return no_match;
  return build.op(Op::MaxPool, max_pool.inputs(), max_pool.attributes());
}

Replacement narrow_cum_sum(Node& cum_sum, Builder& build) {
  const auto [low, high] = range_of(cum_sum.output());
  if (std::max(-low, high) > std::numeric_limits<int32_t>::max()) return no_match;
  Value* sums = build.copy(cum_sum, {build.cast(cum_sum.input(0), DType::Int32), cum_sum.input(1)}).output();
  return build.cast(sums, DType::Int64);
}

Attributes unwritten_attributes(const Node& node) {
  if (!is_standard(node.op()) || node.op() == Op::ScatterND) return {};
  Attributes attributes = defaults_of(node.op(), node.opset());
  if (node.is({Op::Conv, Op::ConvTranspose, Op::MaxPool, Op::AveragePool})) {
    if (const std::optional<Window> window = window_of(node)) {
      attributes.insert(attributes.end(), {{"kernel_shape", window->kernel}, {"strides", window->strides}});
      if (node.op() != Op::AveragePool || node.opset() >= 19) attributes.push_back({"dilations", window->dilations});
      if (node.get_string("auto_pad") == "NOTSET") attributes.push_back({"pads", window->pads});
    }
  }
  if (node.op() == Op::Transpose) {
    if (const std::optional<Ints> order = permutation_of(node)) attributes.push_back({"perm", *order});
  }
  std::erase_if(attributes, [&](const Attribute& attribute) { return node.attribute(attribute.name); });
  return attributes;
}

Replacement omit_reduction(Node& scatter, Rewriter& build) {
  scatter.erase_attribute("reduction");
  build.touch(scatter);
  return edited;
}

Replacement write_attributes(Node& node, Rewriter& build) {
  for (Attribute& attribute : unwritten_attributes(node)) node.set_attribute(std::move(attribute));
  build.touch(node);
  return edited;
}

// Powers of two round nothing. A factor of 1 would be removed before it helps.
Replacement scale_attention_scores(Node& softmax, Builder& build) {
  const Node& product = *softmax.input(0)->producer();
  Value* doubled = build.op(Op::MatMul, {build.with(Op::Mul, product.input(0), 2), product.input(1)});
  return build.copy(softmax, {build.with(Op::Mul, doubled, 0.5)}).output();
}

bool gathers_from_shared_tensor(const Node& gather) {
  const bool has_computed_indices = !gather.input(1)->constant();
  const std::function<bool(const Value*)> has_other_gather = [&](const Value* x) {
    return std::ranges::any_of(x->uses(), [&](const Use& use) {
      if (use.node->op() != Op::Gather)
        return use.index == 0 && is_reshaping(use.node->op()) && has_other_gather(use.node->output());
      return use.index == 1 || (use.node != &gather && has_computed_indices && !use.node->input(1)->constant());
    });
  };
  const Value* data = gather.input(0);
  return !data->constant() && (is_float(data->dtype()) || is_signed(data->dtype())) &&
         has_other_gather(look_through(data, Through::Reshapes));
}

// Max(x, x - k) is x, which no compiler sees. Each copy has another k, or they would be merged again.
Replacement gather_from_copy(Node& gather, Builder& build) {
  Value* x = gather.input(0);
  Value* source = look_through(x, Through::Reshapes);
  const auto copies = std::ranges::count(source->uses(), Op::Sub, [](const Use& use) { return use.node->op(); });
  Value* copy = build.maximum(source, build.with(Op::Sub, source, static_cast<double>(copies + 1)));
  return build.copy(gather, {build.reshape(copy, x->sizes().value()), gather.input(1)}).output();
}

}  // namespace onnxcut::lowering
