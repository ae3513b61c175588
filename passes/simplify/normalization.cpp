// Rules that recognise normalisations written out in simpler operators.
#include <algorithm>

#include "infer/layers.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/operands.h"
#include "simplify/rebuild.h"

namespace onnxcut {
namespace {

// A reduction that keeps its axes.
struct Reduction {
  Value* x;
  Ints axes;
  bool operator==(const Reduction&) const = default;
};

std::optional<Reduction> reduction_of(const Value* value, Op op) {
  const Node* node = value->producer_if(op);
  const auto axes = node && node->get_int("keepdims") != 0 ? axes_of(*node) : std::nullopt;
  return axes && !axes->empty() && node->input(0)->rank() ? std::optional(Reduction{node->input(0), *axes})
                                                          : std::nullopt;
}

// The x and axes of x - Reduce(x).
std::optional<Reduction> centring_of(const Value* value, Op op) {
  const Node* difference = value->producer_if(Op::Sub);
  auto reduction = difference ? reduction_of(difference->input(1), op) : std::nullopt;
  return reduction && reduction->x == difference->input(0) ? reduction : std::nullopt;
}

Value* before_squaring(const Value* square) {
  const Node* node = square->producer();
  if (node && node->op() == Op::Mul && node->input(0) == node->input(1)) return node->input(0);
  const auto power = with_number(node, Op::Pow);
  return power && power->number == 2 ? power->x : nullptr;
}

// x / Sqrt(ReduceMean(x²) + epsilon), over all axes from one on.
struct RootMeanSquare {
  Reduction over;
  float epsilon;
};

std::optional<RootMeanSquare> root_mean_square_of(const Node& quotient) {
  Value* x = quotient.input(0);
  const Node* root = sole_producer(quotient.input(1), {Op::Sqrt});
  const auto sum = root ? with_number(sole_producer(root->input(0), {Op::Add}), Op::Add) : std::nullopt;
  const auto mean = sum && sum->x->has_one_consumer() ? reduction_of(sum->x, Op::ReduceMean) : std::nullopt;
  if (!mean || before_squaring(mean->x) != x || !x->shape() || !(sum->number > 0)) return std::nullopt;
  if (mean->axes.front() != *x->rank() - std::ssize(mean->axes)) return std::nullopt;
  if (x->dtype() != DType::Float32 && x->dtype() != DType::Float16) return std::nullopt;
  return RootMeanSquare{{x, mean->axes}, static_cast<float>(sum->number)};
}

// The same of x less its mean, with that x.
std::optional<RootMeanSquare> standardisation_of(const Node& quotient) {
  const auto norm = root_mean_square_of(quotient);
  const auto centring = norm ? centring_of(norm->over.x, Op::ReduceMean) : std::nullopt;
  if (!centring || centring->axes != norm->over.axes) return std::nullopt;
  return RootMeanSquare{*centring, norm->epsilon};
}

// The scale has the shape of the normalised axes, so their sizes must be fixed.
Value* normalize(const Node& quotient, Op op, const RootMeanSquare& norm, Rewriter& build) {
  const auto& [x, axes] = norm.over;
  const auto sizes = constants({x->shape()->begin() + axes.front(), x->shape()->end()});
  if (!sizes || element_count(*sizes) == 0) return build.decline("the normalized axes have no fixed size");
  if (rounding_is_amplified(quotient.output(), build)) return nullptr;
  return build.op(op, {x, build.filled(x->dtype(), *sizes, 1)},
                  {{"axis", -std::ssize(axes)}, {"epsilon", norm.epsilon}});
}

// Whether the graph shows that all elements are shifted one way, which may be far beside their deviation.
bool has_offset(const Value* x, int depth = 3) {
  using enum Op;
  const ValueRange range = range_of(x);
  if (range.low > 0 || range.high < 0) return true;
  const Node* node = depth > 0 ? x->producer() : nullptr;
  if (!node) return false;
  if (node->is({Add, Sub}) && has_offset(node->input(1), depth - 1)) return true;
  const bool keeps_offset = node->is({Add, Sub, Transpose}) || is_reshaping(node->op()) ||
                            (node->is({Div, Mul}) && scalar_value(node->input(1)));
  return keeps_offset && has_offset(node->input(0), depth - 1);
}

// The consumer that alone combines `value` with a vector by this operator.
const Node* sole_consumer_with_vector(const Value* value, Op op) {
  if (!value->has_one_consumer()) return nullptr;
  const Use& use = value->uses().front();
  const bool fits =
      use.node->op() == op && &use.node->graph() == &value->graph() && use.node->input(1 - use.index)->rank() == 1;
  return fits ? use.node : nullptr;
}

// Why ONNX Runtime's own optimizer would not make a LayerNormalization of this standardisation; empty where it would.
std::string_view difference_from_runtime_pattern(const Node& quotient, const RootMeanSquare& norm) {
  const Value* centred = quotient.input(0);
  const auto is_power = [](const Use& use) {
    return use.node->op() == Op::Pow && use.node->output()->has_one_consumer();
  };
  if (norm.over.axes.size() != 1) return "it is over several axes";
  if (std::ranges::none_of(centred->uses(), is_power)) return "it squares without a Pow of its own";
  if (centred->uses().size() != 2 || !centred->producer()->input(1)->has_one_consumer())
    return "the mean or the centred value has other consumers";
  const Node* scale = sole_consumer_with_vector(quotient.output(), Op::Mul);
  const Node* bias = scale ? sole_consumer_with_vector(scale->output(), Op::Add) : nullptr;
  if (!bias) return "no scale and bias vectors follow";
  const auto has_row_size = [&](const Node* node) {
    return std::ranges::all_of(node->inputs(), [&](const Value* x) {
      return x->rank() > 0 && x->shape()->back() == centred->shape()->back();
    });
  };
  return has_row_size(scale) && has_row_size(bias) ? "" : "the scale or the bias is broadcast";
}

// ONNX Runtime 1.24's kernel takes the variance as E[x²] - E[x]², which cancels where the mean is large, and gives NaN
// on a row of equal values. So only what that runtime fuses by itself is fused here.
Replacement fuse_layer_norm(Node& quotient, Rewriter& build) {
  const auto norm = standardisation_of(quotient);
  if (!norm) return no_match;
  if (build.opset() < 17) return build.decline("LayerNormalization needs opset 17");
  if (const std::string_view difference = difference_from_runtime_pattern(quotient, *norm); !difference.empty())
    return build.decline(difference, ", so ONNX Runtime would keep the written form, which is more precise");
  // Two elements are often close to each other by chance.
  if (has_offset(norm->over.x) || provably_le(norm->over.x->shape()->back(), 2))
    return build.decline("the mean may be large beside the deviation");
  return normalize(quotient, Op::LayerNormalization, *norm, build);
}

// A centred input is left as it is written, for runtimes that match a whole layer norm.
Replacement fuse_rms_norm(Node& quotient, Rewriter& build) {
  const auto norm = standardisation_of(quotient) ? std::nullopt : root_mean_square_of(quotient);
  if (!norm) return no_match;
  if (build.opset() < 23) return build.decline("RMSNormalization needs opset 23");
  return normalize(quotient, Op::RMSNormalization, *norm, build);
}

// With fixed sizes it may be a transformer's layer norm, which runtimes fuse with its neighbours as it is written.
Replacement fuse_instance_norm(Node& quotient, Rewriter& build) {
  const auto norm = standardisation_of(quotient);
  if (!norm || norm->over.axes.front() != 2) return no_match;
  Value* x = norm->over.x;
  const auto channels = (*x->shape())[1].constant();
  if (!channels || *channels == 0 || constants({x->shape()->begin() + 2, x->shape()->end()})) return no_match;
  // ONNX Runtime may crash on the mean of nothing.
  if (!is_spatially_nonempty(x)) return build.decline("the input may be empty");
  if (rounding_is_amplified(quotient.output(), build)) return no_match;
  return build.op(Op::InstanceNormalization,
                  {x, build.filled(x->dtype(), {*channels}, 1), build.filled(x->dtype(), {*channels}, 0)},
                  {{"epsilon", norm->epsilon}});
}

// The scale and the bias need not be constants.
Replacement fuse_norm_operand(Node& root, Rewriter& build) {
  using enum Op;
  for (const size_t side : {0, 1}) {
    const Node* norm = sole_producer(root.input(side), {LayerNormalization, RMSNormalization});
    Value* operand = root.input(1 - side);
    if (!norm || norm->outputs().size() > 1 || norm->input(2) || is_quantized(root)) continue;
    if (!operand->sizes() || operand->facts.type != norm->input(1)->facts.type) continue;
    if (rounding_is_amplified(root.output(), build)) return no_match;
    if (root.op() == Mul && fill_of(norm->input(1)) == 1)
      return with_inputs(*norm, {norm->input(0), operand}, build).output();
    if (root.op() == Add && norm->op() == LayerNormalization) {
      return with_inputs(*norm, {norm->input(0), norm->input(1), operand}, build).output();
    }
  }
  return no_match;
}

// Softmax or LogSoftmax of x, where `shifted` is x less its maximum and `sum` adds up Exp(shifted). Without the
// maximum, Exp overflows where Softmax does not.
Value* softmax_of(const Node& root, Op op, const Value* shifted, const Value* sum, Rewriter& build) {
  const auto maximum = centring_of(shifted, Op::ReduceMax);
  const auto total = maximum && sum->has_one_consumer() ? reduction_of(sum, Op::ReduceSum) : std::nullopt;
  const Node* exp = total ? total->x->producer_if(Op::Exp) : nullptr;
  if (!exp || exp->input(0) != shifted || total->axes != maximum->axes || total->axes.size() != 1) return nullptr;
  const int64_t axis = total->axes.front();
  if (build.opset() < 13 && axis + 1 != shifted->rank())
    return build.decline(op, " along an inner axis needs opset 13");
  if (rounding_is_amplified(root.output(), build)) return nullptr;
  return is_float(shifted->dtype()) ? build.op(op, {maximum->x}, {{"axis", axis}}) : nullptr;
}

Replacement fuse_softmax(Node& quotient, Rewriter& build) {
  const Node* exp = quotient.input(0)->producer_if(Op::Exp);
  return exp ? softmax_of(quotient, Op::Softmax, exp->input(0), quotient.input(1), build) : no_match;
}

// Log(Softmax(x)) is minus infinity where Softmax underflows, and LogSoftmax is not.
Replacement fuse_log_softmax(Node& root, Rewriter& build) {
  using enum Op;
  if (root.op() == Sub) {
    const Node* log = sole_producer(root.input(1), {Log});
    return log ? softmax_of(root, LogSoftmax, root.input(0), log->input(0), build) : no_match;
  }
  const Node* softmax = sole_producer(root.input(0), {Softmax});
  if (!softmax || root.output()->dtype() == DType::Float16) return no_match;
  const ValueRange range = range_of(softmax->input(0));
  if (!(range.high - range.low < 60)) return build.decline("Softmax may underflow, and LogSoftmax would not");
  if (rounding_is_amplified(root.output(), build)) return no_match;
  return build.op(LogSoftmax, softmax->inputs(), softmax->attributes());
}

}  // namespace

Rules normalization_rules() {
  using enum Op;
  constexpr Exactness rounds = Exactness::ChangesRounding;
  return {
      {"fuse_layer_norm",
       "(x - mean) / Sqrt(variance + e) * s + b = LayerNormalization(x, s, b), as PyTorch writes it",
       {Div},
       fuse_layer_norm,
       rounds},
      {"fuse_rms_norm", "x / Sqrt(ReduceMean(x²) + e) = RMSNormalization(x)", {Div}, fuse_rms_norm, rounds},
      {"fuse_instance_norm",
       "(x - mean) / Sqrt(variance + e) = InstanceNormalization(x), over positions of unknown number",
       {Div},
       fuse_instance_norm,
       rounds},
      {"fuse_norm_operand",
       "LayerNormalization(x, 1) * s + b = LayerNormalization(x, s, b)",
       {Add, Mul},
       fuse_norm_operand,
       rounds},
      {"fuse_softmax", "Exp(x - max) / ReduceSum(Exp(x - max)) = Softmax(x)", {Div}, fuse_softmax, rounds},
      {"fuse_log_softmax",
       "x - max - Log(ReduceSum(Exp(x - max))) = LogSoftmax(x); Log(Softmax(x)) too, if it cannot underflow",
       {Log, Sub},
       fuse_log_softmax,
       rounds},
  };
}

}  // namespace onnxcut
