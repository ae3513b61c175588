#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "lowering/rewrites.h"
#include "lowering/shapes.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut::lowering {
namespace {

constexpr int64_t sum_block = 128;
/// Every whole number up to this is a float16.
constexpr int64_t whole_halves = 2048;

Value* floored(Builder& build, Value* x) {
  Value* small = build.with(Op::Min, build.with(Op::Max, x, -whole_floats), whole_floats);
  Value* truncated = build.cast(build.cast(small, DType::Int32), DType::Float32);
  Value* went_up = build.cast(build.op(Op::Greater, {truncated, small}), DType::Float32);
  return build.op(Op::Add, {build.op(Op::Sub, {truncated, went_up}), build.op(Op::Sub, {x, small})});
}

/// The sums along one axis, which stays with size 1.
Value* summed(Builder& build, Value* x, int64_t axis) {
  Ints sizes = *x->sizes();
  const int64_t length = std::exchange(sizes[axis], 1), inner = element_count({sizes.begin() + axis, sizes.end()});
  Value* sums =
      inner == 1
          ? build.op(Op::MatMul, {build.reshape(x, {-1, length}), build.filled(x->dtype(), {length, 1}, 1)})
          : build.op(Op::MatMul, {build.filled(x->dtype(), {1, length}, 1), build.reshape(x, {-1, length, inner})});
  return build.reshape(sums, sizes);
}

/// For each place of int32 [rows, length], the sum of those before it, or after it. Each step doubles the reach.
Value* sums_before(Builder& build, Value* x, bool reverse) {
  const int64_t rows = size_of(x, 0), length = size_of(x, 1);
  const auto shifted = [&](Value* y, int64_t by) {
    Value* zeros = build.filled(DType::Int32, {rows, by}, 0);
    return build.concat(
        reverse ? Values{columns(build, y, by, length), zeros} : Values{zeros, columns(build, y, 0, length - by)}, 1);
  };
  x = shifted(x, 1);
  for (int64_t reach = 1; reach + 1 < length; reach *= 2) x = build.op(Op::Add, {x, shifted(x, reach)});
  return x;
}

/// CumSum of flags along the last axis of [rows, length], as int32. Within a block it is a MatMul by a triangle of
/// ones. The blocks are added up as integers, since float16 counts only to 2048.
Value* running_sums(Builder& build, Value* x, bool exclusive, bool reverse) {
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
    sums = build.op(Op::Add, {sums, build.reshape(sums_before(build, totals, reverse), {-1, 1})});
  }
  return columns(build, build.reshape(sums, {rows, -1}), 0, length);
}

/// Whether `x` holds only 0 and 1, and few enough for their sum to be exact in float32.
bool holds_only_flags(Value* x) { return element_count(*x->sizes()) <= whole_floats && mask_behind(x); }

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
  Values negated;
  for (Value* input : node.inputs()) negated.push_back(build.with(Op::Mul, input, -1));
  return build.with(Op::Mul, build.op(Op::Max, negated), -1);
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
    if (std::isfinite(bounds->low)) x = build.maximum(x, build.scalar(x->dtype(), bounds->low));
    return std::isfinite(bounds->high) ? build.minimum(x, build.scalar(x->dtype(), bounds->high)) : x;
  }
  if (x->dtype() != DType::Float32) return no_match;
  return node.op() == Op::Floor ? floored(build, x) : negated(floored(build, negated(x)));
}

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
  if (sums && is_integer(x->dtype()) && axes->size() == 1 && size_of(x, axes->front()) > whole_halves) {
    Ints swap = iota(*x->rank());
    swap.erase(swap.begin() + axes->front());
    swap.push_back(axes->front());
    const int64_t length = size_of(x, axes->front());
    Value* rows = build.reshape(build.transpose(build.cast(x, DType::Float32), swap), {-1, length});
    Value* totals = columns(build, running_sums(build, rows, false, false), length - 1, length);
    return build.cast(build.reshape(totals, *result), node.output()->dtype());
  }
  x = build.cast(x, DType::Float32);
  for (const int64_t axis : *axes) {
    x = sums ? summed(build, x, axis) : build.top_k(x, 1, axis, node.op() == Op::ReduceMax).output(0);
  }
  return build.cast(build.reshape(x, *result), node.output()->dtype());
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

Replacement lower_cum_sum(Node& node, Builder& build) {
  Value* x = node.input(0);
  const std::optional<Ints> named = known_ints(node.input(1));
  const std::optional<int64_t> axis = named ? normalize_axis(named->at(0), x->rank()) : std::nullopt;
  if (!axis || !holds_only_flags(x) || element_count(*x->sizes()) == 0) return no_match;
  Ints swap = iota(*x->rank());
  std::swap(swap[*axis], swap.back());
  Value* along_last = build.transpose(build.cast(x, DType::Float32), swap);
  Value* sums = running_sums(build, build.reshape(along_last, {-1, size_of(x, *axis)}), node.get_int("exclusive") != 0,
                             node.get_int("reverse") != 0);
  return build.cast(build.transpose(build.reshape(sums, *along_last->sizes()), swap), x->dtype());
}

Value* progression(Builder& build, DType dtype, int64_t start, int64_t step, int64_t count) {
  constexpr int64_t most_stored = int64_t{1} << 17;
  const auto stored = [&](int64_t first, int64_t stride, const Ints& shape) {
    Ints values = iota(element_count(shape));
    for (int64_t& value : values) value = first + value * stride;
    return build.constant(Tensor::from_ints(dtype, shape, values));
  };
  if (count <= most_stored) return stored(start, step, {count});
  const auto width = static_cast<int64_t>(std::sqrt(count));
  const int64_t height = count / width, rest = count % width;
  Value* table = build.op(Op::Add, {stored(start, width * step, {height, 1}), stored(0, step, {1, width})});
  Values parts{build.reshape(table, {height * width})};
  if (rest > 0) parts.push_back(stored(start + height * width * step, step, {rest}));
  return build.concat(parts, 0);
}

Replacement lower_generator(Node& node, Builder& build) {
  const std::optional<Ints> sizes = node.output()->sizes();
  if (!sizes) return no_match;
  if (node.op() == Op::ConstantOfShape) {
    const Tensor* value = node.find<Tensor>("value");
    return build.expand(value ? build.constant(value->reshaped({})) : build.scalar(DType::Float32, 0), *sizes);
  }
  const std::optional<Ints> start = known_ints(node.input(0)), step = known_ints(node.input(2));
  if (!start || !step) return no_match;
  return progression(build, node.output()->dtype(), start->at(0), step->at(0), sizes->at(0));
}

Replacement lower_to_reshape(Node& node, Builder& build) {
  return has_elements(node.output()) ? build.reshape(node.input(0), *node.output()->sizes()) : nullptr;
}

}  // namespace onnxcut::lowering
