// Rules for Clip, Relu, and Min and Max with a number.
#include <algorithm>
#include <cmath>
#include <limits>

#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/operands.h"
#include "simplify/rebuild.h"
#include "tensor/float_limits.h"

namespace onnxcut {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// min(max(x, low), high), with low <= high.
struct Clamp {
  Value* x;
  double low, high;
};

std::optional<Clamp> written_clamp(const Node& node) {
  if (node.op() == Op::Relu) return Clamp{node.input(0), 0, infinity};
  if (const auto raised = with_number(&node, Op::Max)) return Clamp{raised->x, raised->number, infinity};
  if (const auto lowered = with_number(&node, Op::Min)) return Clamp{lowered->x, -infinity, lowered->number};
  const auto bounds = node.op() == Op::Clip ? clip_bounds_of(node) : std::nullopt;
  if (!bounds) return std::nullopt;
  const double omitted = omitted_clip_bound(node.output()->dtype());
  return Clamp{node.input(0), node.input(1) || node.attribute("min") ? bounds->low : -omitted,
               node.input(2) || node.attribute("max") ? bounds->high : omitted};
}

std::optional<Clamp> clamp_of(const Node* node) {
  const auto clamp = node ? written_clamp(*node) : std::nullopt;
  if (!clamp || !(clamp->low <= clamp->high)) return std::nullopt;
  const DType dtype = clamp->x->dtype();
  const auto is_usable = [dtype](double bound) {
    if (is_integer(dtype)) return std::isinf(bound) || std::abs(bound) < largest_exact_integer;
    return is_float(dtype) && dtype != DType::BFloat16 && !(bound == 0 && std::signbit(bound));
  };
  return is_usable(clamp->low) && is_usable(clamp->high) ? clamp : std::nullopt;
}

// Null where the opset or ONNX Runtime has no Clip for the type.
Value* build_clip(const Clamp& clamp, Rewriter& build) {
  const DType dtype = clamp.x->dtype();
  const bool is_common = dtype == DType::Float32 || dtype == DType::Float16;
  if (!is_common && (build.opset() < 12 || bit_width(dtype) == 16)) return nullptr;
  const double omitted = omitted_clip_bound(dtype);
  Attributes attributes;
  Values inputs = {clamp.x};
  const auto give = [&](const char* name, size_t index, double bound) {
    if (build.opset() < 11) return attributes.push_back({name, static_cast<float>(bound)});
    inputs.resize(index + 1);
    inputs[index] = build.scalar(dtype, bound);
  };
  if (clamp.low != -omitted) give("min", 1, clamp.low);
  if (clamp.high != omitted) give("max", 2, clamp.high);
  return build.op(Op::Clip, inputs, std::move(attributes));
}

Replacement merge_clamps(const Node& root, const Node* before, Rewriter& build) {
  const auto inner = clamp_of(before);
  const auto outer = inner ? clamp_of(&root) : std::nullopt;
  if (!outer || outer->x != before->output()) return no_match;
  const Clamp both{inner->x, std::clamp(inner->low, outer->low, outer->high),
                   std::clamp(inner->high, outer->low, outer->high)};
  if (both.low == inner->low && both.high == inner->high) return outer->x;
  if (!outer->x->has_one_consumer()) return no_match;
  if (both.low == outer->low && both.high == outer->high) {
    Values inputs = root.inputs();
    std::ranges::replace(inputs, outer->x, inner->x);
    return with_inputs(root, inputs, build).output();
  }
  return build_clip(both, build);
}

Replacement merge_clips(Node& root, Rewriter& build) {
  const Node* before = root.input(0)->producer();
  return before && before->is({Op::Clip, Op::Relu}) ? merge_clamps(root, before, build) : no_match;
}

// Max(-0, 0) is 0 and Clip(-0, 0, 1) is -0.
Replacement merge_min_max(Node& root, Rewriter& build) {
  const auto outer = clamp_of(&root);
  const Node* before = outer ? outer->x->producer() : nullptr;
  const auto inner = clamp_of(before);
  if (!inner || (!root.is({Op::Max, Op::Min}) && !before->is({Op::Max, Op::Min}))) return no_match;
  const bool has_zero = inner->low == 0 || inner->high == 0 || outer->low == 0 || outer->high == 0;
  return has_zero && sign_of_zero_matters(root.output()) ? no_match : merge_clamps(root, before, build);
}

Replacement drop_idle_clip(Node& root, Rewriter& /*build*/) {
  const auto clamp = clamp_of(&root);
  if (!clamp) return no_match;
  if (root.is({Op::Max, Op::Min}) && is_float(clamp->x->dtype()) && (clamp->low == 0 || clamp->high == 0))
    return no_match;
  const ValueRange range = range_of(clamp->x);
  return clamp->low <= range.low && range.high <= clamp->high ? clamp->x : no_match;
}

}  // namespace

Rules clip_rules() {
  using enum Op;
  return {
      {"drop_idle_clip", "Clip(x, a, b) = x, where a <= x <= b", {Clip, Max, Min, Relu}, drop_idle_clip},
      {"merge_clips", "Clip(Clip(x, a, b), c, d) = Clip(x, e, f); Relu likewise", {Clip, Relu}, merge_clips},
      {"merge_min_max",
       "Min(Max(x, a), b) = Clip(x, a, b), but for the sign of a zero",
       {Clip, Max, Min, Relu},
       merge_min_max,
       Exactness::ChangesRounding},
  };
}

}  // namespace onnxcut
