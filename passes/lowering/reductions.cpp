// Reductions, ArgMax and CumSum, in terms of MatMul, TopK and each other.
#include <algorithm>
#include <utility>

#include "lowering/rewrites.h"
#include "lowering/shapes.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::lowering {
namespace {

constexpr int64_t sum_block = 128;
/// Every whole number up to this is a float16.
constexpr int64_t largest_exact_float16 = 2048;

/// The sums along one axis, which stays with size 1.
Value* sum_by_mat_mul(Builder& build, Value* x, int64_t axis) {
  Ints sizes = *x->sizes();
  const int64_t length = std::exchange(sizes[axis], 1), inner = element_count({sizes.begin() + axis, sizes.end()});
  Value* sums =
      inner == 1
          ? build.op(Op::MatMul, {build.reshape(x, {-1, length}), build.filled(x->dtype(), {length, 1}, 1)})
          : build.op(Op::MatMul, {build.filled(x->dtype(), {1, length}, 1), build.reshape(x, {-1, length, inner})});
  return build.reshape(sums, sizes);
}

/// CumSum in log2(length) steps: each adds a copy that is shifted twice as far as the last.
Value* prefix_sums_by_doubling(Builder& build, Value* x, int64_t axis, bool exclusive, bool reverse) {
  const int64_t length = size_of(x, axis);
  const auto shifted = [&](Value* y, int64_t distance) {
    Ints gap = *y->sizes();
    gap[axis] = distance;
    Value* zeros = build.filled(y->dtype(), gap, 0);
    if (distance == length) return zeros;
    return reverse ? build.concat({build.narrow(y, axis, distance, length), zeros}, axis)
                   : build.concat({zeros, build.narrow(y, axis, 0, length - distance)}, axis);
  };
  if (exclusive) x = shifted(x, 1);
  const int64_t terms = exclusive ? length - 1 : length;
  for (int64_t distance = 1; distance < terms; distance *= 2) x = build.op(Op::Add, {x, shifted(x, distance)});
  return x;
}

/// CumSum of flags along the last axis of [rows, length], as int32. Within a block it is a MatMul by a triangle of
/// ones. The blocks are added up as integers, since float16 counts only to 2048.
Value* prefix_sums_of_flags(Builder& build, Value* x, bool exclusive, bool reverse) {
  const int64_t rows = size_of(x, 0), length = size_of(x, 1), block = std::min(length, sum_block);
  const int64_t blocks = (length + block - 1) / block, missing = blocks * block - length;
  Ints triangle;
  for (int64_t from = 0; from < block; ++from) {
    for (int64_t to = 0; to < block; ++to) triangle.push_back(from == to ? !exclusive : (from < to) != reverse);
    triangle.push_back(1);  // the block's total
  }
  if (missing > 0) x = build.concat({x, build.filled(DType::Float32, {rows, missing}, 0)}, 1);
  Value* weights = build.constant(Tensor::from_ints(DType::Float32, {block, block + 1}, triangle));
  Value* products = build.cast(build.op(Op::MatMul, {build.reshape(x, {-1, block}), weights}), DType::Int32);
  Value* sums = columns(build, products, 0, block);
  if (blocks > 1) {
    Value* totals = build.reshape(columns(build, products, block, block + 1), {rows, blocks});
    Value* earlier_blocks = prefix_sums_by_doubling(build, totals, 1, true, reverse);
    sums = build.op(Op::Add, {sums, build.reshape(earlier_blocks, {-1, 1})});
  }
  return columns(build, build.reshape(sums, {rows, -1}), 0, length);
}

/// Whether `x` holds only 0 and 1, and few enough for their sum to be exact in float32.
bool holds_only_flags(Value* x) { return element_count(*x->sizes()) <= whole_floats && mask_behind(x); }

std::optional<int64_t> cum_sum_axis(const Node& cum_sum) {
  const std::optional<Ints> axis = known_ints(cum_sum.input(1));
  return axis && axis->size() == 1 ? normalize_axis(axis->front(), cum_sum.input(0)->rank()) : std::nullopt;
}

}  // namespace

Replacement lower_reduction(Node& node, Builder& build) {
  Value* x = node.input(0);
  const std::optional<Ints> result = node.output()->sizes();
  if (!result || element_count(*x->sizes()) == 0 || x->dtype() == DType::Bool) return no_match;
  if (node.is({Op::ArgMax, Op::ArgMin})) {
    if (node.get_int("select_last_index") != 0 || x->dtype() != DType::Float32) return no_match;
    return build.reshape(add(build, tail::StableTopK{x, 1, axis_of(node).value(), node.op() == Op::ArgMax}).output(1),
                         *result);
  }
  const std::optional<Ints> axes = axes_of(node);
  const bool sums = node.op() == Op::ReduceSum;
  if (!axes || (x->dtype() != DType::Float32 && !holds_only_flags(x))) return no_match;
  if (sums && is_integer(x->dtype()) && axes->size() == 1 && size_of(x, axes->front()) > largest_exact_float16) {
    Ints swap = iota(*x->rank());
    swap.erase(swap.begin() + axes->front());
    swap.push_back(axes->front());
    const int64_t length = size_of(x, axes->front());
    Value* rows = build.reshape(build.transpose(build.cast(x, DType::Float32), swap), {-1, length});
    Value* totals = columns(build, prefix_sums_of_flags(build, rows, false, false), length - 1, length);
    return build.cast(build.reshape(totals, *result), node.output()->dtype());
  }
  x = build.cast(x, DType::Float32);
  for (const int64_t axis : *axes) {
    x = sums ? sum_by_mat_mul(build, x, axis) : build.top_k(x, 1, axis, node.op() == Op::ReduceMax).output(0);
  }
  return build.cast(build.reshape(x, *result), node.output()->dtype());
}

Replacement swap_sum_and_mean(Node& node, Builder& build) {
  Value* x = node.input(0);
  const std::optional<Ints> axes = axes_of(node);
  if (!axes || x->dtype() != DType::Float32 || element_count(*x->sizes()) == 0) return no_match;
  const int64_t count = element_count(*x->sizes()) / element_count(*node.output()->sizes());
  const auto terms = static_cast<double>(count);
  const bool is_sum = node.op() == Op::ReduceSum;
  Value* other = build.reduce(is_sum ? Op::ReduceMean : Op::ReduceSum, x, *axes, node.get_int("keepdims") != 0);
  return build.with(Op::Mul, other, is_sum ? terms : 1 / terms);
}

Replacement select_first_index(Node& node, Builder& build) {
  Value* x = node.input(0);
  if (node.get_int("select_last_index") == 0 || !has_elements(x)) return no_match;
  const int64_t axis = axis_of(node).value();
  Ints backwards = iota(size_of(x, axis));
  std::ranges::reverse(backwards);
  Value* from_end = build.op(node.op(), {build.gather(x, build.ints(backwards), axis)},
                             {{"axis", axis}, {"keepdims", node.get_int("keepdims")}});
  return build.op(Op::Sub, {build.scalar_int(backwards[0]), from_end});
}

Replacement lower_hardmax(Node& hardmax, Builder& build) {
  Value* x = hardmax.input(0);
  if (!has_elements(x)) return no_match;
  const Ints sizes = *x->sizes();
  // Before opset 13 it takes all the axes from its own on as one.
  const auto first = sizes.begin() + axis_of(hardmax).value(), end = build.opset() < 13 ? sizes.end() : first + 1;
  const int64_t length = element_count({first, end});
  Value* best =
      build.op(Op::ArgMax, {build.reshape(x, {-1, length, element_count({end, sizes.end()})})}, {{"axis", int64_t{1}}});
  Value* is_best = build.op(
      Op::Equal, {build.cast(best, DType::Int32), build.reshape(arange(build, length, DType::Int32), {length, 1})});
  return build.reshape(build.cast(is_best, x->dtype()), sizes);
}

Replacement lower_cum_sum(Node& node, Builder& build) {
  Value* x = node.input(0);
  const std::optional<int64_t> axis = cum_sum_axis(node);
  if (!axis || !holds_only_flags(x) || element_count(*x->sizes()) == 0) return no_match;
  Ints swap = iota(*x->rank());
  std::swap(swap[*axis], swap.back());
  Value* along_last = build.transpose(build.cast(x, DType::Float32), swap);
  Value* sums = prefix_sums_of_flags(build, build.reshape(along_last, {-1, size_of(x, *axis)}),
                                     node.get_int("exclusive") != 0, node.get_int("reverse") != 0);
  return build.cast(build.transpose(build.reshape(sums, *along_last->sizes()), swap), x->dtype());
}

Replacement cum_sum_by_doubling(Node& cum_sum, Builder& build) {
  const std::optional<int64_t> axis = cum_sum_axis(cum_sum);
  if (!axis || !has_elements(cum_sum.input(0))) return no_match;
  return prefix_sums_by_doubling(build, cum_sum.input(0), *axis, cum_sum.get_int("exclusive") != 0,
                                 cum_sum.get_int("reverse") != 0);
}

}  // namespace onnxcut::lowering
