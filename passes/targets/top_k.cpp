#include <limits>

#include "onnxcut/base/error.h"
#include "onnxcut/ops/views.h"
#include "targets/rewrites.h"

namespace onnxcut::targets {
namespace {

/// int32 0, 1, ..., count - 1 along one axis of a tensor of this rank.
Value* places_along(Builder& build, int64_t count, int64_t axis, int64_t rank) {
  return along(build, arange(build, count, DType::Int32), axis, rank);
}

Value* gather_along(Builder& build, Value* x, Value* indices, int64_t axis) {
  return build.op(Op::GatherElements, {x, indices}, {{"axis", axis}});
}

}  // namespace

bool gives_indices(const Node& top_k, const Context& context) {
  return top_k.output(1) && !top_k.output(1)->uses().empty() && !context.is_marked(top_k);
}

bool sorts_flags(const Node& top_k, const Context& context) {
  const Value* x = top_k.input(0);
  return gives_indices(top_k, context) && x->dtype() == DType::Float32 && x->sizes() && holds_only_flags(x) &&
         top_k.get_int("largest", 1) != 0;
}

// A flag outweighs every place, and among equal flags the earlier place wins.
Replacement order_flags(Node& top_k, Rewriter& build, const Context& context) {
  Value* x = top_k.input(0);
  const std::optional<Dim> k = k_of(top_k);
  if (!k || !k->is_constant()) return no_match;
  const int64_t axis = axis_of(top_k, -1).value(), count = size_of(x, axis);
  Value* places = build.cast(places_along(build, count, axis, *x->rank()), DType::Float32);
  Value* keys = build.op(Op::Sub, {build.with(Op::Mul, x, static_cast<double>(count)), places});
  Node& sorted = build.top_k(keys, *k->constant(), axis);
  context.mark(sorted);
  return Values{build.cast(build.with(Op::Greater, sorted.output(0), 0), DType::Float32), sorted.output(1)};
}

// The values are right as they are. Which of those that tie for last place get in is settled by one more TopK, and
// the order within each run of equal values by another; their keys are integers that cannot tie.
Replacement break_ties_by_index(Node& top_k, Rewriter& build, const Context& context) {
  if (sorts_flags(top_k, context)) return order_flags(top_k, build, context);
  Value* x = top_k.input(0);
  const std::optional<Dim> wanted = k_of(top_k);
  if (!wanted || !wanted->is_constant() || *wanted == 0) return no_match;
  const int64_t axis = axis_of(top_k, -1).value(), rank = *x->rank(), count = size_of(x, axis), k = *wanted->constant();
  const auto first = [&](Value* keys, bool largest) -> const Node& {
    Node& node = build.top_k(keys, k, axis, largest);
    context.mark(node);
    return node;
  };
  const auto counted = [&](Value* flags) { return build.cast(flags, DType::Int32); };
  const Node& unstable = first(x, top_k.get_int("largest", 1) != 0);
  Value* values = unstable.output(0);
  Value* indices = build.cast(unstable.output(1), DType::Int32);

  if (k < count) {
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
    if (k * count <= std::numeric_limits<int32_t>::max()) {
      Value* offsets = build.with(Op::Mul, runs, static_cast<double>(count));
      indices = build.op(Op::Sub, {first(build.op(Op::Add, {offsets, indices}), false).output(0), offsets});
    } else {
      // Such keys would not fit, so sort by index first and use the places in that order.
      if (k * k > std::numeric_limits<int32_t>::max()) {
        throw RequestError(describe(top_k), " sorts ", k, " values, too many to break their ties as ONNX does");
      }
      const Node& by_index = first(indices, false);
      Value* offsets = build.with(Op::Mul, gather_along(build, runs, by_index.output(1), axis), static_cast<double>(k));
      Value* keys = build.op(Op::Add, {offsets, places_along(build, k, axis, rank)});
      indices = gather_along(build, by_index.output(0), first(keys, false).output(1), axis);
    }
  }
  return Values{values, build.cast(indices, DType::Int64)};
}

// Each round strikes out what it took, with -inf.
Replacement split_top_k(const Node& top_k, Builder& build, int64_t most, const Context& context) {
  Value* x = top_k.input(0);
  const std::optional<Dim> wanted = k_of(top_k);
  if (!wanted || !wanted->is_constant() || (x->dtype() != DType::Float32 && x->dtype() != DType::Float16))
    return no_match;
  const int64_t axis = axis_of(top_k, -1).value(), k = *wanted->constant();
  Value* keys = build.cast(x, DType::Float32);
  if (top_k.get_int("largest", 1) == 0) keys = build.op(Op::Neg, {keys});
  keys = keys_above_minus_infinity(build, keys, nullptr, axis);
  Values parts;
  for (int64_t done = 0; done < k; done += most) {
    if (done > 0) {
      Value* struck = build.filled(DType::Float32, *parts.back()->sizes(), -infinity);
      keys = build.op(Op::ScatterElements, {keys, parts.back(), struck}, {{"axis", axis}});
    }
    Node& round = build.top_k(keys, std::min(most, k - done), axis);
    if (context.is_marked(top_k)) context.mark(round);
    parts.push_back(round.output(1));
  }
  Value* indices = build.op(Op::Mod, {build.concat(parts, axis), build.scalar_int(size_of(x, axis))});
  return Values{gather_along(build, x, indices, axis), indices};
}

}  // namespace onnxcut::targets
