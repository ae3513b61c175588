#pragma once

#include "onnxcut/eval/session.h"
#include "verify/outputs/compare_outputs.h"
#include "verify/run/runner.h"
#include "verify/run/twins.h"

namespace onnxcut::verify {

/// The outcome of giving two models the same input.
struct Trial {
  enum class Result : uint8_t {
    Agreed,
    Tipped,  ///< They differed, but not on inputs nearby.
    Differed,
    ReferenceFailed,
    Unsupported,  ///< ONNX Runtime lacks something that the other model needs.
  };
  Result result = Result::Agreed;
  Findings findings;  ///< Where a model failed, its `fault` is the runtime's reason.
  NamedTensors expected;
};

/// Whether ONNX Runtime's message blames the runtime rather than the model.
bool is_unsupported(std::string_view message);

/// Runs two models on the same inputs.
class ModelPair {
 public:
  struct Side {
    const Model* model;
    Shapes shapes;
    std::function<Feeds(const Feeds&)> feeds;         ///< Turns the shared inputs into this model's.
    std::map<std::string, std::string> output_names;  ///< The reference's, where they are not the same.
  };

  /// The models must outlive it. Each is loaded on first need.
  ModelPair(Side reference, Side other, Criteria criteria);

  /// `nudge` is how far inputs are moved, as a share of each number, to tell a fault from a tipped decision.
  Trial run(const Feeds& feeds, double nudge);
  bool reference_loads() const { return reference_runner_.has_value(); }

  /// Where the two models part ways on this input.
  std::optional<Divergence> locate(const Feeds& feeds, const Findings& findings) const;

 private:
  Trial run_once(const Feeds& feeds);
  TwinModels twins_on(const Feeds& feeds) const;
  bool rules_out_rounding(const Feeds& feeds, const Findings& findings) const;

  Side reference_, other_;
  Criteria criteria_;
  std::optional<Runner> reference_runner_, other_runner_;
};

}  // namespace onnxcut::verify
