// Workarounds that compute a constant at run time, for converters that mishandle it as a constant.
#include <algorithm>
#include <cmath>

#include "lowering/rewrites.h"
#include "lowering/shapes.h"

namespace onnxcut::lowering {
namespace {

bool is_filled_with_numbers(const Value* x) { return is_plain(x->dtype()) && has_elements(x); }

bool is_computed(const Value* x) { return !x->constant() && is_filled_with_numbers(x); }

bool is_constant_result(const Value* output) { return output->constant() && is_filled_with_numbers(output); }

bool is_non_finite_constant(const Value* x) {
  return x->constant() && x->dtype() == DType::Float32 &&
         !std::ranges::all_of(x->constant()->doubles(), [](double number) { return std::isfinite(number); });
}

/// One of two copies of `constant`, as the first element of `computed` decides. No converter can fold that.
Value* picked_at_run_time(Builder& build, Value* constant, Value* computed) {
  Value* number = columns(build, build.reshape(computed, {-1}), 0, 1);
  Value* flag = build.cast(build.with(Op::Greater, build.cast(number, DType::Float32), 0), DType::Float32);
  // TensorFlow cannot convert a Gather whose indices come straight from a bool.
  Value* either = build.cast(build.op(Op::Relu, {flag}), DType::Int64);
  Value* row = build.reshape(constant, {1, -1});
  return build.reshape(build.gather(build.concat({row, row}, 0), either), *constant->sizes());
}

}  // namespace

// A constant output has no node to flag as illegal, so the producer of the first computed output stands in.
bool stands_beside_constant_output(const Node& node) {
  if (!node.output() || !node.output()->is_output() || node.graph().owner()) return false;
  const Values& outputs = node.graph().outputs();
  const auto first =
      std::ranges::find_if(outputs, [](const Value* x) { return x->producer() && x->index() == 0 && is_computed(x); });
  return first != outputs.end() && *first == node.output() && std::ranges::any_of(outputs, is_constant_result);
}

Replacement compute_constant_outputs(Node& node, Builder& build) {
  Graph& graph = build.graph();
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* output = graph.outputs()[i];
    if (is_constant_result(output)) graph.set_output(i, picked_at_run_time(build, output, node.output()));
  }
  return edited;
}

bool reads_non_finite_constant(const Node& node) {
  return std::ranges::any_of(node.inputs(), is_computed) && std::ranges::any_of(node.inputs(), is_non_finite_constant);
}

// Writes the constant as a quotient: ±inf = ±1 / 0, NaN = 0 / 0, and any other x = x / 1.
Replacement compute_non_finite_constant(Node& node, Builder& build) {
  Values inputs = node.inputs();
  Value* computed = *std::ranges::find_if(inputs, is_computed);
  Value*& constant = *std::ranges::find_if(inputs, is_non_finite_constant);
  std::vector<double> above = constant->constant()->doubles(), below;
  for (double& number : above) {
    below.push_back(std::isfinite(number) ? 1 : 0);
    if (!std::isfinite(number)) number = std::isnan(number) ? 0 : std::copysign(1, number);
  }
  const auto floats = [&](const std::vector<double>& numbers) {
    return build.constant(Tensor::from_doubles(DType::Float32, *constant->sizes(), numbers));
  };
  constant = build.op(Op::Div, {floats(above), picked_at_run_time(build, floats(below), computed)});
  return build.copy(node, inputs).output();
}

}  // namespace onnxcut::lowering
