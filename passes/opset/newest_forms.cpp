// Writes out what opsets 28 and 29 added, in older operators.
#include "opset/newest_forms.h"

#include <algorithm>
#include <limits>

#include "onnxcut/ops/views.h"
#include "opset/change.h"
#include "opset/decompose/decompose.h"
#include "opset/decompose/extent.h"

namespace onnxcut {
namespace {

/// The node's result in older operators; null where the node needs nothing new.
using Lowering = Value* (*)(Node & node, Builder& build);

Value* widened(Value* x, Builder& build) {
  if (!is_float(x->dtype())) throw Refusal("the type of its input must be known");
  return build.cast(x, decompose::working_type(x));
}

Value* like_input(const Node& node, Value* result, Builder& build) {
  return build.cast(result, node.input(0)->dtype());
}

// e^x - 1 = tanh(x / 2) (e^x + 1), which does not cancel near 0.
Value* lower_expm1(Node& node, Builder& build) {
  using enum Op;
  Value* x = widened(node.input(0), build);
  Value* ratio = build.op(Tanh, {build.with(Mul, x, 0.5)});
  return like_input(node, build.op(Mul, {ratio, build.with(Add, build.op(Exp, {x}), 1)}), build);
}

// Near 0, 1 + x would round x away. There log(1 + x) = 2 atanh(s) with s = x / (x + 2), whose series is short.
Value* lower_log1p(Node& node, Builder& build) {
  using enum Op;
  Value* x = widened(node.input(0), build);
  Value* s = build.op(Div, {x, build.with(Add, x, 2)});
  Value* square = build.op(Mul, {s, s});
  const int terms = x->dtype() == DType::Float64 ? 8 : 4;
  Value* series = build.scalar(x->dtype(), 2.0 / (2 * terms - 1));
  for (int k = terms - 1; k > 0; --k) series = build.with(Add, build.op(Mul, {series, square}), 2.0 / (2 * k - 1));
  Value* is_small = build.with(Less, build.op(Abs, {x}), 0.2);
  return like_input(node, build.where(is_small, build.op(Mul, {series, s}), build.op(Log, {build.with(Add, x, 1)})),
                    build);
}

Value* lower_gated(Node& node, Builder& build) {
  using enum Op;
  Value* a = widened(node.input(0), build);
  Value* gate = node.op() == GeGLU
                    ? build.op(Gelu, {a}, node.attributes())
                    : build.op(Mul, {a, build.op(Sigmoid, {build.with(Mul, a, node.get_float("alpha"))})});
  return like_input(node, build.op(Mul, {gate, widened(node.input(1), build)}), build);
}

// Multiplying by every group and then choosing needs far less memory than a matrix for each choice would.
Value* lower_grouped_product(Node& node, Builder& build) {
  Value* weights = node.get_int("transB") != 0 ? build.transpose(node.input(1), {0, 2, 1}) : node.input(1);
  Value* all = build.transpose(build.op(Op::MatMul, {node.input(0), weights}), {1, 0, 2});
  if (node.input(3)) all = build.op(Op::Add, {all, node.input(3)});
  Value* groups = build.unsqueeze(build.cast(node.input(2), DType::Int64), {2});
  return build.op(Op::GatherND, {all, groups}, {{"batch_dims", int64_t{1}}});
}

// log(e^a + e^b). Equal infinities would give NaN as their difference.
Value* log_add_exp(Value* a, Value* b, Builder& build) {
  using enum Op;
  Value* gap = build.where(build.op(Equal, {a, b}), build.scalar(a->dtype(), 0), build.op(Sub, {a, b}));
  Value* smaller = build.op(Exp, {build.op(Neg, {build.op(Abs, {gap})})});
  return build.op(Add, {build.op(Max, {a, b}), build.op(Log, {build.with(Add, smaller, 1)})});
}

// Each round doubles the length of the prefix that an element has summed.
Value* lower_log_cum_sum_exp(Node& node, Builder& build) {
  Value* y = widened(node.input(0), build);
  const int64_t axis = need(axis_of(node), "its rank");
  const int64_t longest = (*y->shape())[axis].bounds().high;
  if (longest == unbounded) throw Refusal("the length of its axis must be known before run time");
  Value* nothing = build.scalar(y->dtype(), -std::numeric_limits<double>::infinity());
  for (int64_t reach = 1; reach < longest; reach *= 2) {
    Ints pads(2 * *y->rank());
    pads[axis] = reach;
    y = log_add_exp(y, build.narrow(build.op(Op::Pad, {y, build.ints(pads), nothing}), axis, 0, -reach), build);
  }
  return like_input(node, build.op(Op::Identity, {y}), build);
}

// alpha - beta cos = (alpha - beta) + 2 beta (1/2 - cos / 2), the last of which is a Hann window.
Value* lower_hamming_window(Node& node, Builder& build) {
  const float alpha = node.get_float("alpha"), beta = node.get_float("beta");
  if (alpha == old_hamming_alpha && beta == old_hamming_beta) return nullptr;
  const auto dtype = static_cast<DType>(node.get_int("output_datatype"));
  const DType wide = dtype == DType::Float64 ? dtype : DType::Float32;
  Value* hann = build.op(Op::HannWindow, node.inputs(),
                         {{"output_datatype", static_cast<int64_t>(wide)}, {"periodic", node.get_int("periodic")}});
  return build.cast(build.with(Op::Add, build.with(Op::Mul, hann, 2.0 * beta), double{alpha} - beta), dtype);
}

Value* lower_batched_gemm(Node& node, Builder& build) {
  return node.input(0)->rank() == 2 ? nullptr : decompose::gemm_by_mat_mul(node, build);
}

// The mean includes the element of the data, and for integers it is rounded down.
Value* lower_scatter_mean(Node& node, Value* indices, Builder& build) {
  const bool is_whole = is_integer(node.input(0)->dtype());
  const auto wide = [&](Value* x) { return is_whole ? build.cast(x, DType::Int64) : widened(x, build); };
  const auto sum = [&](Value* data, Value* updates) {
    Node& scatter = build.copy(node, {data, indices, updates});
    scatter.set_attribute({"reduction", "add"});
    return scatter.output();
  };
  Value* total = sum(wide(node.input(0)), wide(node.input(2)));
  const auto ones_like = [&](Value* x) {
    return build.op(Op::Expand, {build.scalar(total->dtype(), 1), build.op(Op::Shape, {x})});
  };
  Value* count = sum(ones_like(node.input(0)), ones_like(node.input(2)));
  if (is_whole) total = build.op(Op::Sub, {total, build.op(Op::Mod, {total, count})});
  return like_input(node, build.op(Op::Div, {total, count}), build);
}

Value* lower_indexing(Node& node, Builder& build) {
  Values inputs = node.inputs();
  if (node.op() != Op::ScatterElements) inputs[1] = build.cast(inputs[1], DType::Int64);
  if (node.op() != Op::GatherND && node.get_string("reduction") == "mean") {
    return lower_scatter_mean(node, inputs[1], build);
  }
  return inputs == node.inputs() ? nullptr : build.copy(node, inputs).output();
}

// A remainder with the dividend's sign is one divisor away from that with the divisor's.
Value* lower_float_mod(Node& node, Builder& build) {
  using enum Op;
  if (node.get_int("fmod") != 0 || is_integer(node.input(0)->dtype())) return nullptr;
  Value* divisor = widened(node.input(1), build);
  Value* rest = build.op(Mod, {widened(node.input(0), build), divisor}, {{"fmod", int64_t{1}}});
  Value* has_other_sign = build.with(Less, build.op(Mul, {rest, build.op(Sign, {divisor})}), 0);
  return like_input(node, build.where(has_other_sign, build.op(Add, {rest, divisor}), rest), build);
}

// A shift by the whole width or more gives 0 now, and was undefined.
Value* lower_wide_shift(Node& node, Builder& build) {
  const DType dtype = node.input(0)->dtype();
  if (!is_integer(dtype) || is_signed(dtype)) throw Refusal("it shifts only unsigned integers in that opset");
  const Tensor* amounts = node.input(1)->constant();
  const auto fits = [&](double amount) { return amount < bit_width(dtype); };
  if (amounts && std::ranges::all_of(amounts->doubles(), fits)) return nullptr;
  Value* is_narrow = build.with(Op::Less, build.cast(node.input(1), DType::Float32), bit_width(dtype));
  return build.op(Op::Mul, {build.copy(node, node.inputs()).output(), build.cast(is_narrow, dtype)});
}

// The two modes differ only in the order of the channels.
Value* lower_space_to_depth(Node& node, Builder& build) {
  if (node.get_string("mode") == "DCR") return nullptr;
  const auto* shape = node.input(0)->shape();
  const int64_t channels = need(shape && shape->size() == 4 ? (*shape)[1].constant() : std::nullopt, "its channels");
  const int64_t side = node.get_int("blocksize", 1);
  Ints order = iota(element_count({channels, side, side}));
  for (int64_t& channel : order) channel = channel % (side * side) * channels + channel / (side * side);
  return build.gather(build.op(Op::SpaceToDepth, node.inputs(), {{"blocksize", side}}), build.ints(order), 1);
}

Value* require_old_recurrence(Node& node, Builder& /*build*/) {
  if (node.op() == Op::CausalConvWithState ? node.get_int("dilation") != 1 : node.get_int("v_num_heads") != 0) {
    throw Refusal("it has no ", node.op() == Op::CausalConvWithState ? "dilation" : "v_num_heads", " in that opset");
  }
  if (node.output(2)) throw Refusal("it has no third output in that opset");
  return nullptr;
}

/// With the opset that brought what it lowers.
std::pair<int64_t, Lowering> lowering_of(Op op) {
  using enum Op;
  switch (op) {
    case BitShift: return {28, lower_wide_shift};
    case Mod: return {28, lower_float_mod};
    case SpaceToDepth: return {28, lower_space_to_depth};
    case SwiGLU: return {28, lower_gated};
    case CausalConvWithState:
    case LinearAttention: return {29, require_old_recurrence};
    case Expm1: return {29, lower_expm1};
    case GatherND:
    case ScatterElements:
    case ScatterND: return {29, lower_indexing};
    case GeGLU: return {29, lower_gated};
    case Gemm: return {29, lower_batched_gemm};
    case GroupedMatMul: return {29, lower_grouped_product};
    case HammingWindow: return {29, lower_hamming_window};
    case Log1p: return {29, lower_log1p};
    case LogCumSumExp: return {29, lower_log_cum_sum_exp};
    case MeanVarianceNormalization:
      return {29, [](Node& node, Builder& build) { return decompose::mean_variance_norm(node, build); }};
    default: return {};
  }
}

}  // namespace

void replace_newest_form(Node& node, Builder& build, int64_t target) {
  const auto [opset, lower] = lowering_of(node.op());
  // ONNX Runtime would run a SwiGLU as a Swish, for which it has no kernel at opset 28.
  const bool target_has_it = opset + (node.op() == Op::SwiGLU ? 1 : 0) <= target;
  if (!lower || target_has_it || opset > build.opset()) return;
  refuse_attribute_references(node);
  if (Value* result = lower(node, build)) replace_output(node, *result->producer(), result);
}

void replace_newest_forms_of_dynamic_shape(Model& model) {
  if (model.opset() <= opset_before_newest_forms) return;
  Builder build(model);
  const auto is_dynamic = [](const Value* input) { return input && !input->sizes(); };
  for (Node* node : model.graph().all_nodes()) {
    if (std::ranges::none_of(node->inputs(), is_dynamic)) continue;
    build.build_in(node->graph());
    try {
      replace_newest_form(*node, build, opset_before_newest_forms);
    } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): whoever cannot handle the node names it
    }
  }
  model.graph().remove_dead_code();
}

}  // namespace onnxcut
