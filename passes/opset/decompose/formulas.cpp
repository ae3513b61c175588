// Normalizations, activations and other operators that are one formula.
#include <limits>
#include <numbers>

#include "onnxcut/ops/views.h"
#include "opset/decompose/decompose.h"
#include "opset/decompose/extent.h"
#include "opset/expand.h"

namespace onnxcut::decompose {
namespace {

Value* float_input(const Node& node) {
  if (!is_float(node.input(0)->dtype())) throw Refusal("the type of its input must be known");
  return node.input(0);
}

struct Standardized {
  Value *result, *mean, *deviation;
};

// The standard's definitions take the variance as E[x²] - E[x]², which cancels, and compute shapes at run time. This
// is the form that exporters write and runtimes resolve_operator.
Standardized standardized(Builder& build, const Node& node, Value* x, const Ints& axes) {
  using enum Op;
  x = build.cast(x, working_type(x));
  Value* mean = node.op() == RMSNormalization ? nullptr : build.reduce(ReduceMean, x, axes, true);
  if (mean) x = build.op(Sub, {x, mean});
  Value* variance = build.reduce(ReduceMean, build.with(Pow, x, 2), axes, true);
  Value* deviation = build.op(Sqrt, {build.with(Add, variance, node.get_float("epsilon"))});
  return {build.cast(build.op(Div, {x, deviation}), node.input(1)->dtype()), mean, deviation};
}

Value* gelu_gate(Builder& build, Value* x, bool approximates) {
  using enum Op;
  if (!approximates) return build.op(Erf, {build.with(Div, x, std::numbers::sqrt2)});
  Value* cubic = build.op(Add, {x, build.with(Mul, build.op(Mul, {x, build.op(Mul, {x, x})}), 0.044715)});
  return build.op(Tanh, {build.with(Mul, cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
}

}  // namespace

Values layer_norm(const Node& node, Builder& build) {
  Value* x = float_input(node);
  int64_t axis = node.get_int("axis");
  if (axis >= 0) axis -= need(x->rank(), "its rank");
  if (axis >= 0 || axis < -64) throw Refusal("its axis is out of range");
  Ints axes = iota(-axis);
  // Runtimes fuse axes that count from the end, but ONNX Runtime gives their means the wrong shape on an empty input.
  const int64_t origin = node.output(1) || node.output(2) ? x->rank().value_or(0) : 0;
  for (int64_t& each : axes) each += origin + axis;
  const Standardized normal = standardized(build, node, x, axes);
  Value* y = build.op(Op::Mul, {normal.result, node.input(1)});
  if (node.input(2)) y = build.op(Op::Add, {y, node.input(2)});
  return {y, node.output(1) ? build.cast(normal.mean, node.output(1)->dtype()) : nullptr,
          node.output(2) ? build.cast(build.op(Op::Reciprocal, {normal.deviation}), node.output(2)->dtype()) : nullptr};
}

Values group_norm(const Node& node, Builder& build) {
  Value* x = float_input(node);
  const Extent channels(x, 1);
  const Extent groups = node.op() == Op::GroupNormalization ? Extent(node.get_int("num_groups")) : channels;
  const Extent members = node.op() == Op::GroupNormalization ? channels / groups : 1;
  Value* grouped = reshape(build, x, {Extent(x, 0), groups, members * product_of(extents_of(x, 2))});
  const auto scaled = [&](Value* y) {
    Ints along(*y->rank() - 1, 1);
    along[0] = -1;
    return build.op(Op::Add,
                    {build.op(Op::Mul, {y, build.reshape(node.input(1), along)}), build.reshape(node.input(2), along)});
  };
  Value* normal = standardized(build, node, grouped, {2}).result;
  if (!normal->rank()) throw Refusal("its groups do not fit its input");
  // Before opset 21, scale and bias have an entry for each group.
  if (build.opset() < 21) return {reshape(build, scaled(normal), extents_of(x))};
  return {scaled(reshape(build, normal, extents_of(x)))};
}

Values activation(const Node& node, Builder& build) {
  using enum Op;
  Value* x = float_input(node);
  const auto gated = [&](Value* gate) { return build.op(Mul, {x, gate}); };
  switch (node.op()) {
    case Gelu: {
      Value* gate = build.with(Add, gelu_gate(build, x, node.get_string("approximate") == "tanh"), 1);
      return {build.op(Mul, {build.with(Mul, x, 0.5), gate})};
    }
    case HardSwish: return {gated(build.op(HardSigmoid, {x}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}}))};
    case Mish: return {gated(build.op(Tanh, {build.op(Softplus, {x})}))};
    case Swish: {
      const float alpha = node.get_float("alpha");
      return {gated(build.op(Sigmoid, {alpha == 1 ? x : build.with(Mul, x, alpha)}))};
    }
    default: {
      // The standard's Log(1 + Exp(x)) overflows from x = 89 on.
      Value* tail = build.op(Exp, {build.with(Mul, build.op(Abs, {x}), -1)});
      return {build.op(Add, {build.op(Relu, {x}), build.op(Log, {build.with(Add, tail, 1)})})};
    }
  }
}

// The standard's function compares the other way round than its text says, and gives 1 with the probability 1 - p.
Values bernoulli(const Node& node, Builder& build) {
  Value* p = float_input(node);
  Attributes seed;
  if (const Attribute* given = node.attribute("seed")) seed.push_back(*given);
  const auto dtype = static_cast<DType>(node.get_int("dtype", static_cast<int64_t>(p->dtype())));
  return {build.cast(build.op(Op::Less, {build.op(Op::RandomUniformLike, {p}, seed), p}), dtype)};
}

Values log_sum_exp(const Node& node, Builder& build) {
  using enum Op;
  const DType dtype = node.input(0)->dtype();
  if (!is_plain(dtype)) throw Refusal("the type of its input must be known");
  const std::optional<Ints> axes = axes_of(node);
  if (!axes && !node.input(1)) throw Refusal("its rank must be known before run time");
  const auto reduce = [&](Op op, Value* x, bool keeps_axes) {
    if (axes) return build.reduce(op, x, *axes, keeps_axes);
    return build.op(
        op, {x, node.input(1)},
        {{"keepdims", int64_t{keeps_axes}}, {"noop_with_empty_axes", node.get_int("noop_with_empty_axes")}});
  };
  Value* x = build.cast(node.input(0), is_float(dtype) ? working_type(node.input(0)) : DType::Float64);
  // The shift must be finite, or an infinity less itself would give NaN.
  const double largest =
      x->dtype() == DType::Float64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  Value* shift = build.clip(reduce(ReduceMax, x, true), -largest, largest);
  const bool keeps_axes = node.get_int("keepdims") != 0;
  Value* sum = reduce(ReduceSum, build.op(Exp, {build.op(Sub, {x, shift})}), keeps_axes);
  return {
      build.cast(build.op(Add, {build.op(Log, {sum}), keeps_axes ? shift : reduce(ReduceSum, shift, false)}), dtype)};
}

Value* gemm_by_mat_mul(const Node& gemm, Builder& build) {
  Value *a = gemm.input(0), *b = gemm.input(1);
  if (gemm.get_int("transA") != 0 && need(a->rank(), "its rank") > 1) {
    Ints order = iota(*a->rank());
    std::swap(order.back(), order[order.size() - 2]);
    a = build.transpose(a, order);
  }
  if (gemm.get_int("transB") != 0) b = build.transpose(b, {1, 0});
  const auto scaled = [&](Value* x, float factor) {
    if (factor != 1 && !is_float(a->dtype())) throw Refusal("with 'alpha' or 'beta', its inputs must be floats");
    return factor == 1 ? x : build.with(Op::Mul, x, factor);
  };
  Value* product = scaled(build.op(Op::MatMul, {a, b}), gemm.get_float("alpha"));
  const float beta = gemm.get_float("beta");
  return gemm.input(2) && beta != 0 ? build.op(Op::Add, {product, scaled(gemm.input(2), beta)}) : product;
}

Value* mean_variance_norm(const Node& node, Builder& build) {
  using enum Op;
  Value* x = build.cast(float_input(node), working_type(node.input(0)));
  Ints axes = node.get_ints("axes");
  if (axes.empty()) axes = iota(need(x->rank(), "its rank"));
  x = build.op(Sub, {x, build.reduce(ReduceMean, x, axes, true)});
  Value* deviation = build.op(Sqrt, {build.reduce(ReduceMean, build.op(Mul, {x, x}), axes, true)});
  Value* result = build.op(Div, {x, build.with(Add, deviation, node.get_float("epsilon"))});
  return build.cast(result, node.input(0)->dtype());
}

}  // namespace onnxcut::decompose
