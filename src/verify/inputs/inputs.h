#pragma once

#include "analysis/kv_cache.h"
#include "verify/interface.h"

/// The inputs that models are compared on.
namespace onnxcut::verify {

/// Identifies a generated sample. Each `round` has other sizes, and another kind of values. Each later `attempt` is
/// more conventional, for a model that has failed on the earlier ones.
struct Draw {
  uint64_t seed = 0;
  size_t round = 0, attempt = 0;
};

/// A size for each of some free dimensions.
using Sizes = std::map<Dim, int64_t, Dim::Less>;

struct Sample {
  std::string description;
  Feeds feeds;
  Draw draw;  ///< Of a generated one.
};

/// An input of the reference, with the sizes that suit both models. Equal symbols are one Dim.
struct InputSpec {
  Value* value;
  std::optional<Shape> shape;
  DType narrowest;                      ///< An integer type, where either model has one.
  std::map<size_t, Tokens> token_axes;  ///< In a model with a KV cache.
};
using InputSpecs = std::vector<InputSpec>;

/// The inputs without a default, and those with one that both models have. With `join_by_name`, dimensions of one name
/// are equal, as most models need them to be.
InputSpecs input_specs(const Model& reference, const Interface& interface, bool join_by_name = true);
/// The same for one model alone.
InputSpecs input_specs(const Model& model);
bool has_free_sizes(const InputSpecs& specs);

/// How many attempts `generate` offers, should a model fail on the first.
inline constexpr size_t generation_attempts = 7;
/// The last attempt is one chunk of audio: a long last axis, and the sample rate that the model tests for.
inline constexpr size_t audio_attempt = generation_attempts - 1;
/// Inputs that suit their use. Throws RequestError where none can be generated.
Sample generate(const InputSpecs& specs, uint64_t seed, size_t round, size_t attempt, const Sizes& wanted = {});

/// The user's samples, from files and from memory, checked and converted. Throws InputError.
std::vector<Sample> given_samples(const InputSpecs& specs, const CompareOptions& options);
/// Names the files in the folders of `options.data` that `given_samples` does not read; empty where there are none.
std::string note_on_skipped_inputs(const InputSpecs& specs, const CompareOptions& options);

/// Reads the files that `--expect` names. A tensor that names no output keeps the name that its file gave it, if any.
std::vector<NamedTensors> read_outputs(const Model& model, const std::vector<std::string>& sources);

/// The same inputs, with each real number moved by up to this share of itself.
Feeds perturbed(const Feeds& feeds, double share, uint64_t seed);

}  // namespace onnxcut::verify
