// TopK and Compact for targets whose TopK is unstable, or has a limit on K.
#include <limits>

#include "lowering/rewrites.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "tail/annotations.h"

namespace onnxcut::lowering {
namespace {

using tail::Annotation;
using tail::StableTopK;

/// int32 0, 1, ..., count - 1 along one axis of a tensor of this rank.
Value* places_along(Builder& build, int64_t count, int64_t axis, int64_t rank) {
  return reshape_for_broadcast(build, arange(build, count, DType::Int32), axis, rank);
}

Value* gather_along(Builder& build, Value* x, Value* indices, int64_t axis) {
  return build.op(Op::GatherElements, {x, indices}, {{"axis", axis}});
}

/// Gets the keys and the last round's TopK, and returns the keys with `lowest` for those taken so far.
using StrikeOut = std::function<Value*(Value* keys, const Node& round, int64_t axis, double lowest)>;

/// Splits a TopK into rounds of at most `most` keys.
Replacement in_rounds(const Node& node, Builder& build, int64_t most, bool needs_stable_rounds,
                      const StrikeOut& strike_out) {
  const bool is_standard = node.op() == Op::TopK;
  const int64_t axis = is_standard ? axis_of(node).value() : StableTopK::of(node).axis;
  Value* x = node.input(0);
  const bool is_real = x->dtype() == DType::Float32 || x->dtype() == DType::Float16;
  const double largest_size = std::max(-range_of(x).low, range_of(x).high);
  if (!node.output(0)->sizes() || !(is_real || (is_integer(x->dtype()) && largest_size < INT32_MAX))) return no_match;
  const int64_t k = size_of(node.output(0), axis);
  Value* keys = build.cast(x, is_real ? DType::Float32 : DType::Int32);
  if (node.get_int("largest") == 0) keys = build.op(Op::Neg, {keys});
  if (is_real) keys = keys_above_minus_infinity(build, keys, nullptr, axis);
  const bool is_stable = needs_stable_rounds || !has_annotation(node, Annotation::AnyTieOrder);
  Values parts;
  for (int64_t done = 0; done < k; done += most) {
    const StableTopK wanted{keys, std::min(most, k - done), axis};
    const Node& round = is_stable ? add(build, wanted) : top_k_in_any_tie_order(build, wanted);
    parts.push_back(round.output(1));
    if (done + most < k) keys = strike_out(keys, round, axis, is_real ? -infinity : -largest_size - 1);
  }
  Value* indices = build.concat(parts, axis);
  if (is_real) indices = build.op(Op::Mod, {indices, build.scalar_int(size_of(x, axis))});
  return Values{gather_along(build, x, indices, axis), indices};
}

}  // namespace

Node& top_k_in_any_tie_order(Builder& build, const StableTopK& top_k) {
  Node& node = build.top_k(top_k.keys, top_k.k, top_k.axis, top_k.largest);
  annotate(node, Annotation::AnyTieOrder);
  return node;
}

// key = flag * count - index: true elements come first, in the order of their indices, and no two keys tie.
Replacement compact_by_distinct_keys(Node& node, Builder& build) {
  const auto [mask, capacity, axis] = tail::Compact::of(node);
  const int64_t count = size_of(mask, axis);
  // The keys are integers, since float16 counts only to 2048.
  Value* flags = build.with(Op::Mul, build.cast(mask, DType::Int32), static_cast<double>(count));
  Value* keys = build.op(Op::Sub, {flags, places_along(build, count, axis, *mask->rank())});
  const Node& sorted = top_k_in_any_tie_order(build, {keys, capacity, axis});
  return Values{sorted.output(1), build.with(Op::Greater, sorted.output(0), 0)};
}

// An unstable TopK gives the right values; only its indices need mending. A second TopK picks the lowest indices among
// the keys that tie for last place, and a third sorts each run of equal values by index. Both sort integers.
Replacement break_ties_by_index(Node& node, Builder& build) {
  const StableTopK top_k = StableTopK::of(node);
  Value* x = top_k.keys;
  const int64_t axis = top_k.axis, rank = *x->rank(), count = size_of(x, axis), k = top_k.k;
  const auto first = [&](Value* keys, bool largest) -> const Node& {
    return top_k_in_any_tie_order(build, {keys, k, axis, largest});
  };
  const auto counted = [&](Value* flags) { return build.cast(flags, DType::Int32); };
  const Node& unstable = first(x, top_k.largest);
  Value* values = unstable.output(0);
  Value* indices = build.cast(unstable.output(1), DType::Int32);

  if (k > 0 && k < count) {
    Value* last = build.narrow(values, axis, k - 1, k);
    Value* tying = build.where(build.op(Op::Equal, {x, last}), places_along(build, count, axis, rank),
                               build.scalar(DType::Int32, static_cast<double>(count - 1)));
    Value* is_last = build.op(Op::Equal, {values, last});
    Value* how_many = build.op(Op::CumSum, {counted(is_last), build.scalar_int(axis)}, {{"exclusive", int64_t{1}}});
    indices = build.where(is_last, gather_along(build, first(tying, false).output(0), how_many, axis), indices);
  }
  if (k > 1) {
    Value* previous = build.concat({build.narrow(values, axis, 0, 1), build.narrow(values, axis, 0, k - 1)}, axis);
    Value* starts_run = counted(build.op(Op::Not, {build.op(Op::Equal, {values, previous})}));
    Value* runs = build.op(Op::CumSum, {starts_run, build.scalar_int(axis)});
    // TensorRT 8.6 sorts integers as float32.
    if (k * count <= 2 * whole_floats) {
      Value* offsets = build.with(Op::Mul, runs, static_cast<double>(count));
      indices = build.op(Op::Sub, {first(build.op(Op::Add, {offsets, indices}), false).output(0), offsets});
    } else {
      // run * count + index would be too large, so sort by index first, and use the ranks in that order.
      if (k * k > std::numeric_limits<int32_t>::max()) {
        throw RequestError(describe(node), " sorts ", k, " values, too many to break their ties as ONNX does");
      }
      const Node& by_index = first(indices, false);
      Value* offsets = build.with(Op::Mul, gather_along(build, runs, by_index.output(1), axis), static_cast<double>(k));
      Value* keys = build.op(Op::Add, {offsets, places_along(build, k, axis, rank)});
      indices = gather_along(build, by_index.output(0), first(keys, false).output(1), axis);
    }
  }
  return Values{values, build.cast(indices, DType::Int64)};
}

Replacement split_top_k_by_scatter(Node& node, Builder& build, const LoweringOptions& options) {
  return in_rounds(node, build, options.max_k, false,
                   [&build](Value* keys, const Node& round, int64_t axis, double lowest) {
                     Value* struck = build.filled(keys->dtype(), *round.output(1)->sizes(), lowest);
                     return build.op(Op::ScatterElements, {keys, round.output(1), struck}, {{"axis", axis}});
                   });
}

// A stable round has taken the keys above its last key, and the equal ones up to that key's index.
Replacement split_top_k_by_comparison(Node& node, Builder& build, const LoweringOptions& options) {
  return in_rounds(node, build, options.max_k, true, [&](Value* keys, const Node& round, int64_t axis, double lowest) {
    const auto last_of = [&](Value* x) { return build.narrow(x, axis, options.max_k - 1, options.max_k); };
    Value* last = last_of(round.output(0));
    Value* comes_later = build.op(Op::Greater, {places_along(build, size_of(keys, axis), axis, *keys->rank()),
                                                build.cast(last_of(round.output(1)), DType::Int32)});
    Value* is_left = build.op(Op::Or, {build.op(Op::Greater, {last, keys}),
                                       build.op(Op::And, {build.op(Op::Equal, {keys, last}), comes_later})});
    return build.where(is_left, keys, build.scalar(keys->dtype(), lowest));
  });
}

}  // namespace onnxcut::lowering
