#pragma once

#include "verify/inputs/inputs.h"
#include "verify/run/runner.h"

namespace onnxcut::verify {

struct SampleRun {
  Feeds feeds;
  NamedTensors outputs;
};

/// Runs one inferred model on the inputs that `compare` would. Throws RequestError where ONNX Runtime cannot.
class Sampler {
 public:
  explicit Sampler(const Model& model) : Sampler(model, model) {}
  /// Runs `probe`, a copy of the model with other outputs, on the model's inputs.
  Sampler(const Model& probe, const Model& model) : specs_(input_specs(model)), runner_(probe, Shapes::Withheld) {}

  SampleRun run(const Feeds& feeds) const { return {feeds, runner_.run(feeds)}; }
  /// The same `round` has the same sizes for every seed.
  SampleRun generated(uint64_t seed, size_t round) const;
  /// On the options' `data` and `samples`.
  std::vector<SampleRun> given(const CompareOptions& options) const;

 private:
  InputSpecs specs_;
  Runner runner_;
};

}  // namespace onnxcut::verify
