#include "edit/float16/measure.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "analysis/walks.h"
#include "edit/float16/branches.h"
#include "edit/float16/types.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/rewrite/builder.h"
#include "verify/coverage/input_goals.h"
#include "verify/run/sampler.h"

namespace onnxcut {
namespace {

/// Real inputs may drive a tensor further than those that it was measured on.
constexpr double headroom = 4;

std::vector<verify::SampleRun> run_on_generated(const Model& model, const verify::Sampler& sampler) {
  constexpr size_t most_runs = 8;
  std::vector runs{sampler.generated(0, 0)};
  const auto attempt = [&runs](const std::function<verify::SampleRun()>& run) {
    try {
      runs.push_back(run());
    } catch (const RequestError&) {
      return;  // The model takes no such input.
    }
  };
  attempt([&] { return sampler.generated(0, 2); });
  const bool has_branches = model.graph().all_graphs().size() > 1;
  // This sample has an empty cache, and a language model's largest numbers are those of its first token.
  if (has_branches || !find_kv_cache(model).tensors.empty()) attempt([&] { return sampler.generated(0, 1); });
  if (!has_branches) return runs;
  // Inputs that lead into other branches, such as a sample rate that the model tests for.
  const verify::InputSpecs specs = verify::input_specs(model);
  const verify::Sample base{.feeds = runs.front().feeds};
  for (const verify::InputGoal& goal : verify::input_goals(specs, verify::Interface(model, model), model, model)) {
    const auto meets = [&goal](const verify::SampleRun& run) { return goal.is_met_by(run.feeds); };
    if (runs.size() < most_runs && std::ranges::none_of(runs, meets))
      attempt([&] { return sampler.run(goal.make_sample(base).feeds); });
  }
  return runs;
}

std::vector<verify::SampleRun> run_on_inputs(const Model& model, const Model& probe,
                                             const Float16Options& options) try {
  const verify::Sampler sampler(probe, model);
  if (options.data.empty() && options.samples.empty()) return run_on_generated(model, sampler);
  CompareOptions given{.data = options.data};
  for (const Feeds& sample : options.samples) {
    NamedTensors& tensors = given.samples.emplace_back();
    for (const auto& [name, tensor] : sample) tensors.push_back({name, tensor});
  }
  return sampler.given(given);
} catch (const RequestError& error) {
  throw Remediable<RequestError>(
      cat("the model could not be run to find what overflows in float16: ", error.what()),
      {{"Give inputs that it runs on", remedy::GiveData{}},
       {"Or skip that run, and judge by the operators alone", remedy::SetParameter{"measure", "false"}}});
}

/// Makes a model give the largest magnitude of each of its float32 tensors, in one vector. A tensor of a branch that
/// does not run gets 0.
class PeakBuilder {
 public:
  explicit PeakBuilder(Model& probe) : build_(probe) {}

  /// Returns the tensors, in the order of that vector.
  Values replace_outputs() && {
    Graph& graph = build_.model().graph();
    if (Value* peaks = peaks_in(graph)) {
      graph.clear_outputs();
      graph.add_output(peaks, {"onnxcut.peaks"});
    }
    return std::move(tensors_);
  }

 private:
  Value* zeros(size_t count) { return build_.filled(DType::Float32, {static_cast<int64_t>(count)}, 0); }

  /// Null where it has no such tensor.
  Value* peaks_in(Graph& graph) {
    Values own = graph.inputs(), peaks;
    std::erase_if(own, std::not_fn(is_fed));
    for (Node* node : graph.nodes()) {
      if (node->op() != Op::Constant) std::ranges::copy(results_of(*node), std::back_inserter(own));
      if (Value* inner = node->op() == Op::If ? peaks_of_branches(*node) : nullptr) peaks.push_back(inner);
    }
    std::erase_if(own, std::not_fn(is_float32));
    build_.build_in(graph);
    // ONNX Runtime starts from the last node; this order lets it free each tensor soon after it is made.
    for (Value* tensor : own | std::views::reverse) {
      Value* peak = build_.op(Op::ReduceMax, {build_.op(Op::Abs, {tensor})}, {{"keepdims", int64_t{0}}});
      peaks.push_back(build_.unsqueeze(peak, {0}));
      tensors_.push_back(tensor);
    }
    return peaks.empty() ? nullptr : build_.concat(peaks, 0);
  }

  Value* peaks_of_branches(Node& node) {
    struct Peaks {
      Graph* branch;
      Value* vector;
      size_t begin, end;
    };
    std::vector<Peaks> all;
    const size_t first = tensors_.size();
    for (Graph* branch : node.subgraphs()) {
      const size_t begin = tensors_.size();
      all.push_back({branch, peaks_in(*branch), begin, tensors_.size()});
    }
    if (tensors_.size() == first) return nullptr;
    const Type type{DType::Float32, Shape{static_cast<int64_t>(tensors_.size() - first)}};
    for (const auto& [branch, vector, begin, end] : all) {
      build_.build_in(*branch);
      Values parts{zeros(begin - first), vector, zeros(tensors_.size() - end)};
      std::erase(parts, nullptr);
      branch->add_output(build_.concat(parts, 0), {{}, type});
    }
    Value* peaks = node.add_output();
    peaks->facts.type = type;
    return peaks;
  }

  Builder build_;
  Values tensors_;
};

Values values_with_branches(const Graph& graph) {
  Values values = graph.inputs();
  for (const Node* node : nodes_with_branches(graph)) std::ranges::copy(results_of(*node), std::back_inserter(values));
  return values;
}

}  // namespace

Measurement measure_ranges(const Model& model, const Float16Options& options) {
  Model probe = verify::inferred(model);
  const Values originals = values_with_branches(model.graph()), clones = values_with_branches(probe.graph());
  std::unordered_map<const Value*, Value*> original_of;
  for (size_t i = 0; i < clones.size(); ++i) original_of[clones[i]] = originals.at(i);
  const Values tensors = PeakBuilder(probe).replace_outputs();
  if (tensors.empty()) return {};
  const std::vector<verify::SampleRun> runs = run_on_inputs(model, probe, options);
  Values wide;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto is_too_large = [i](const verify::SampleRun& run) {
      return run.outputs.front().tensor.values<float>()[i] * headroom > largest_half;
    };
    if (std::ranges::any_of(runs, is_too_large)) wide.push_back(original_of.at(tensors[i]));
  }
  return {wide, runs.empty() ? std::nullopt : std::optional(runs.front().feeds)};
}

}  // namespace onnxcut
