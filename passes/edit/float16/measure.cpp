#include "edit/float16/measure.h"

#include <algorithm>

#include "analysis/walks.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/rewrite/builder.h"
#include "verify/run/sampler.h"

namespace onnxcut {
namespace {

/// Real inputs may drive a tensor further than those that it was measured on.
constexpr double headroom = 4;

std::vector<verify::SampleRun> run_on_inputs(const Model& model, const Float16Options& options) try {
  const verify::Sampler sampler(model);
  if (options.data.empty() && options.samples.empty()) return {sampler.generated(0, 0), sampler.generated(0, 2)};
  CompareOptions given{.data = options.data};
  for (const Feeds& sample : options.samples) {
    NamedTensors& tensors = given.samples.emplace_back();
    for (const auto& [name, tensor] : sample) tensors.push_back({name, tensor});
  }
  return sampler.given(given);
} catch (const RequestError& error) {
  throw Remediable<RequestError>(cat("the model could not be run to find what overflows in float16: ", error.what()),
                                 {{"Give inputs that it runs on", remedy::GiveData{}},
                                  {"Or go by the operators alone", remedy::SetParameter{"measure", "false"}}});
}

}  // namespace

Measurement measure_ranges(const Model& model, const Float16Options& options) {
  Values tensors = required_inputs(model);
  for (const Node* node : model.graph().nodes()) {
    if (node->op() != Op::Constant) std::ranges::copy(results_of(*node), std::back_inserter(tensors));
  }
  std::erase_if(tensors, [](const Value* tensor) { return tensor->dtype() != DType::Float32; });
  if (tensors.empty()) return {};
  // ONNX Runtime starts from the last node; this order lets it free each tensor soon after it is made.
  std::ranges::reverse(tensors);
  auto [probe, clones] = verify::clone_with(model, tensors);
  probe.graph().clear_outputs();
  infer_shapes(probe);
  Builder build(probe);
  for (Value* clone : clones) {
    // The zero is for tensors that are empty.
    Value* flat = build.concat(
        {build.op(Op::Reshape, {build.op(Op::Abs, {clone}), build.ints({-1})}), build.filled(DType::Float32, {1}, 0)},
        0);
    Value* peak = build.reduce(Op::ReduceMax, flat, {0}, false);
    probe.graph().add_output(peak, {cat("onnxcut.peak.", peak->id())});
  }
  const std::vector<verify::SampleRun> runs = run_on_inputs(probe, options);
  Values wide;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto is_too_large = [i](const verify::SampleRun& run) {
      return run.outputs[i].tensor.doubles().front() * headroom > largest_half;
    };
    if (std::ranges::any_of(runs, is_too_large)) wide.push_back(tensors[i]);
  }
  return {wide, runs.empty() ? std::nullopt : std::optional(runs.front().feeds)};
}

}  // namespace onnxcut
