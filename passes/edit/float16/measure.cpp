#include "edit/float16/measure.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

#include "analysis/walks.h"
#include "base/messages.h"
#include "edit/float16/branches.h"
#include "edit/float16/types.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/rewrite/builder.h"
#include "tensor/float_limits.h"
#include "verify/coverage/input_goals.h"
#include "verify/inputs/images.h"
#include "verify/run/sampler.h"

namespace onnxcut {
namespace {

/// Real inputs may drive a tensor further than those that it was measured on.
constexpr double headroom = 4;

struct Runs {
  std::vector<verify::SampleRun> samples;
  std::string description;
};

/// False where the model takes no such input.
bool try_run(std::vector<verify::SampleRun>& runs, const std::function<verify::SampleRun()>& run) try {
  runs.push_back(run());
  return true;
} catch (const RequestError&) {
  return false;
}

bool has_branches(const Model& model) { return model.graph().all_graphs().size() > 1; }

std::vector<verify::SampleRun> run_on_generated(const Model& model, const verify::Sampler& sampler) {
  constexpr size_t most_runs = 8;
  std::vector runs{sampler.generated(0, 0)};
  try_run(runs, [&] { return sampler.generated(0, 2); });
  // This sample has an empty cache, and a language model's largest numbers are those of its first token.
  if (has_branches(model) || !find_kv_cache(model).tensors.empty())
    try_run(runs, [&] { return sampler.generated(0, 1); });
  if (!has_branches(model)) return runs;
  // Inputs that lead into other branches, such as a sample rate that the model tests for.
  const verify::InputSpecs specs = verify::input_specs(model);
  const verify::Sample base{.feeds = runs.front().feeds};
  for (const verify::InputGoal& goal : verify::input_goals(specs, verify::Interface(model, model), model, model)) {
    const auto meets = [&goal](const verify::SampleRun& run) { return goal.is_met_by(run.feeds); };
    if (runs.size() < most_runs && std::ranges::none_of(runs, meets))
      try_run(runs, [&] { return sampler.run(goal.make_sample(base).feeds); });
  }
  return runs;
}

/// An image in 0..255 of the same type and shape as `fed`; nothing unless the input looks like an image of floats.
std::optional<Tensor> image_in_bytes(const verify::InputSpec& spec, const Tensor& fed) {
  const Ints& shape = fed.shape();
  if (!is_float(fed.dtype()) || shape.size() < 3 || fed.size() == 0 || !spec.token_axes.empty()) return std::nullopt;
  const std::optional<verify::ImageLayout> layout = verify::image_layout(to_dims(shape));
  // At rank 3, a single channel is more likely the batch axis of a sequence.
  if (!layout || (shape.size() == 3 && (!spec.shape || spec.shape->at(layout->channels.value()) != 3)))
    return std::nullopt;
  verify::Random random(0);
  const Tensor scene = verify::random_scene(shape[layout->height], shape[layout->width], random);
  return verify::image_input(scene, fed.dtype(), shape, *layout, {verify::Scaling::Range::Bytes});
}

/// A graph does not say whether its images are in 0..1 or in 0..255, so this repeats runs with the wider range.
/// Returns the names of those inputs.
std::vector<std::string> add_runs_on_bytes(const Model& model, const verify::Sampler& sampler,
                                           std::vector<verify::SampleRun>& runs) {
  const verify::InputSpecs specs = verify::input_specs(model);
  std::set<std::string> measured;
  const size_t count = has_branches(model) ? runs.size() : 1;
  for (size_t i = 0; i < count; ++i) {
    Feeds feeds = runs[i].feeds;
    std::set<std::string> images;
    for (const verify::InputSpec& spec : specs) {
      const auto fed = feeds.find(spec.value->name);
      const std::optional<Tensor> image = fed == feeds.end() ? std::nullopt : image_in_bytes(spec, fed->second);
      if (!image) continue;
      fed->second = *image;
      images.insert(fed->first);
    }
    if (!images.empty() && try_run(runs, [&] { return sampler.run(feeds); })) measured.merge(images);
  }
  return {measured.begin(), measured.end()};
}

Runs run_on_inputs(const Model& model, const Model& probe, const Float16Options& options) try {
  const verify::Sampler sampler(probe, model);
  if (options.data.empty() && options.samples.empty()) {
    Runs runs{run_on_generated(model, sampler), "generated inputs"};
    const std::vector<std::string> images = add_runs_on_bytes(model, sampler, runs.samples);
    if (!images.empty()) runs.description += cat(", including pixels in 0..255 for ", quote_some(images));
    runs.description += "; if real inputs may be larger, give them as data";
    return runs;
  }
  CompareOptions given{.data = options.data};
  for (const Feeds& sample : options.samples) {
    NamedTensors& tensors = given.samples.emplace_back();
    for (const auto& [name, tensor] : sample) tensors.push_back({name, tensor});
  }
  Runs runs{sampler.given(given)};
  runs.description = count_of(runs.samples.size(), "given sample");
  return runs;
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
  const auto [runs, description] = run_on_inputs(model, probe, options);
  Values wide;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto is_too_large = [i](const verify::SampleRun& run) {
      return run.outputs.front().tensor.values<float>()[i] * headroom > largest_half;
    };
    if (std::ranges::any_of(runs, is_too_large)) wide.push_back(original_of.at(tensors[i]));
  }
  return {wide, runs.empty() ? std::nullopt : std::optional(runs.front().feeds), description};
}

}  // namespace onnxcut
