// Reductions that a simpler operator can do, and reductions of reductions.
#include <algorithm>

#include "onnxcut/ops/views.h"
#include "onnxcut/rewrite/rewriter.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/movement/reshaping.h"
#include "simplify/operands.h"
#include "simplify/rebuild.h"

namespace onnxcut {
namespace {

// Of an empty tensor, ONNX Runtime reduces no axis that is counted from the end. A Reshape may be all that mends that,
// and rules would remove it.
Replacement count_axes_from_front(Node& reduction, Rewriter& build) {
  Value* x = reduction.input(0);
  const bool has_one_axis = reduction.is({Op::ArgMax, Op::ArgMin});
  const Ints written = has_one_axis ? Ints{reduction.get_int("axis")}
                                    : known_ints(reduction.input(1)).value_or(reduction.get_ints("axes"));
  if (written.empty() || std::ranges::min(written) >= 0 || !x->shape() || provably_lt(0, product(*x->shape())) ||
      !is_soon_reshaped(reduction.output())) {
    return no_match;
  }
  Value* result = nullptr;
  if (const auto axis = has_one_axis ? axis_of(reduction) : std::nullopt) {
    result = build.op(reduction.op(), {x}, with_attribute(reduction.attributes(), {"axis", *axis}));
  } else if (const auto axes = has_one_axis ? std::nullopt : axes_of(reduction)) {
    result = build.reduce(reduction.op(), x, *axes, reduction.get_int("keepdims") != 0);
  }
  return result ? named_after(reduction, *result->producer()).output() : no_match;
}

Replacement product_of_shape(Node& reduction, Rewriter& build) {
  const Node* shape = reduction.input(0)->producer_if(Op::Shape);
  if (!shape || !reduction.input(0)->has_one_consumer() || reduction.output()->rank() != 0) return no_match;
  const bool whole = shape->get_int("start") == 0 && !shape->attribute("end");
  return whole ? build.op(Op::Size, {shape->input(0)}) : nullptr;
}

/// Floats are left alone: runtimes treat NaN in a reduction differently.
Replacement extremum_of_pair(Node& reduction, Rewriter& build) {
  const Value* pair = reduction.input(0);
  const Node* concat = pair->producer_if(Op::Concat);
  if (!concat || !pair->has_one_consumer() || concat->inputs().size() != 2 || build.opset() < 12 ||
      (pair->dtype() != DType::Int64 && pair->dtype() != DType::Int32) || axes_of(reduction) != Ints{0} ||
      !std::ranges::all_of(concat->inputs(), [](const Value* part) { return part->sizes() == Ints{1}; })) {
    return no_match;
  }
  Value* result = build.op(reduction.op() == Op::ReduceMin ? Op::Min : Op::Max, concat->inputs());
  return reduction.get_int("keepdims") != 0 ? result : build.squeeze(result, {0});
}

Replacement reduction_to_reshape(Node& reduction, Rewriter& build) {
  Value* x = reduction.input(0);
  const auto axes = axes_of(reduction);
  if (!axes || !x->shape() || !reduction.output()->shape()) return no_match;
  // A sum that starts from 0 turns -0 into 0.
  if (is_float(x->dtype()) && !axes->empty() && !reduction.is({Op::ReduceMin, Op::ReduceMax})) return no_match;
  if (!std::ranges::all_of(*axes, [&](int64_t axis) { return x->shape()->at(axis) == 1; })) return no_match;
  return movement::reshape_to(build, x, *reduction.output()->shape());
}

// ONNX Runtime has fast kernels for one run of adjacent axes, so axes that lie apart stay in two nodes.
Replacement merge_reductions(Node& outer, Rewriter& build) {
  const Node* inner = sole_producer(outer.input(0), {outer.op()});
  auto axes = inner ? axes_of(*inner) : std::nullopt;
  const auto later = axes ? axes_of(outer) : std::nullopt;
  const int64_t keeps = outer.get_int("keepdims");
  if (!later || axes->empty() || later->empty() || inner->get_int("keepdims") != keeps) return no_match;
  // Means of integers round at each step, and which NaN an extreme overlooks depends on the order.
  const bool is_extreme = outer.is({Op::ReduceMax, Op::ReduceMin});
  if (is_extreme ? !is_integer(outer.output()->dtype()) : !has_spare_digits(outer.output()->dtype())) return no_match;
  const auto* shape = inner->input(0)->shape();
  if (!shape) return no_match;
  Ints remaining = iota(std::ssize(*shape));
  if (keeps == 0) std::erase_if(remaining, [&](int64_t axis) { return std::ranges::count(*axes, axis) > 0; });
  for (const int64_t axis : *later) axes->push_back(remaining.at(axis));
  std::ranges::sort(*axes);
  const auto is_gap = [](int64_t a, int64_t b) { return b != a + 1; };
  if (std::ranges::adjacent_find(*axes, is_gap) != axes->end()) return no_match;
  // A mean of nothing need not be what a mean of such means is.
  const auto may_be_empty = [&](int64_t axis) { return !provably_lt(0, (*shape)[axis]); };
  if (outer.op() == Op::ReduceMean && std::ranges::any_of(*axes, may_be_empty)) return no_match;
  if (last_bit_matters(outer.output(), build)) return no_match;
  return build.reduce(outer.op(), inner->input(0), *axes, keeps != 0);
}

}  // namespace

Rules reduction_rules() {
  return {
      {"count_axes_from_front",
       "Reshape(Reduce(x, -1)) = Reshape(Reduce(x, rank - 1)), where x may be empty",
       {Op::ArgMax, Op::ArgMin, Op::ReduceL1, Op::ReduceL2, Op::ReduceLogSum, Op::ReduceLogSumExp, Op::ReduceMax,
        Op::ReduceMean, Op::ReduceMin, Op::ReduceProd, Op::ReduceSum, Op::ReduceSumSquare},
       count_axes_from_front,
       Exactness::BitExact,
       Stage::Fold},
      {"product_of_shape", "ReduceProd(Shape(x)) = Size(x)", {Op::ReduceProd}, product_of_shape},
      {"extremum_of_pair",
       "ReduceMin(Concat(a, b)) = Min(a, b) for two integers, and likewise Max",
       {Op::ReduceMin, Op::ReduceMax},
       extremum_of_pair},
      {"reduction_to_reshape",
       "ReduceMax(x, axes of size 1) = Reshape(x), and likewise Min, and Sum and Prod of integers",
       {Op::ReduceMin, Op::ReduceMax, Op::ReduceSum, Op::ReduceProd},
       reduction_to_reshape},
      {"merge_reductions",
       "ReduceSum(ReduceSum(x, a), b) = ReduceSum(x, a and b)",
       {Op::ReduceMax, Op::ReduceMean, Op::ReduceMin, Op::ReduceSum},
       merge_reductions,
       Exactness::ChangesRounding},
  };
}

}  // namespace onnxcut
