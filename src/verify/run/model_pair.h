#pragma once

#include "onnxcut/eval/session.h"
#include "verify/outputs/compare_outputs.h"
#include "verify/run/instrumented_runner.h"
#include "verify/run/matched_tensors.h"

namespace onnxcut::verify {

/// The outcome of giving two models the same input.
struct Trial {
  enum class Result : uint8_t {
    Agreed,
    Borderline,  ///< They differed, but only as rounding can make them; `explanation` says how that is known.
    Differed,
    ReferenceFailed,
    Unsupported,  ///< ONNX Runtime lacks something that the other model needs.
  };
  Result result = Result::Agreed;
  Findings findings;  ///< Where a model failed, its `fault` is the runtime's reason.
  NamedTensors expected;
  std::string explanation;
  Trace reference_trace, other_trace;
  Alterations reference_alterations, other_alterations;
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
    Values recorded;                                  ///< See `RunnerOptions`.
  };

  /// The models must outlive the pair. Each is loaded on first use.
  ModelPair(Side reference, Side other, Criteria criteria);

  /// `perturbation` is how far inputs are moved, as a share of each number, to tell a fault from a borderline decision.
  Trial run(const Feeds& feeds, double perturbation);
  /// Without asking whether a difference is a fault.
  Trial run_once(const Feeds& feeds) { return run_with(usual_, feeds, criteria_); }
  /// The outputs of the reference alone. Throws RequestError where it fails.
  NamedTensors run_reference(const Feeds& feeds) { return reference_of(usual_).run(reference_.feeds(feeds)); }
  bool reference_loads() const { return usual_.reference.has_value(); }

  /// The first tensor that differs on this input.
  std::optional<Divergence> locate(const Feeds& feeds, const Findings& findings) const;

 private:
  /// One way of running the two models.
  struct Runners {
    RunnerOptions reference_options, other_options;
    std::optional<InstrumentedRunner> reference, other;
  };

  const InstrumentedRunner& reference_of(Runners& runners) const;
  Trial run_with(Runners& runners, const Feeds& feeds, const Criteria& criteria);
  bool vanishes_when_perturbed(const Feeds& feeds, double perturbation, const Findings& findings);
  bool comes_from_raised_iou_threshold(const Feeds& feeds);
  bool comes_from_float16(const Feeds& feeds, const Trial& trial);
  MatchedModels matched_on(const Feeds& feeds) const;
  bool rules_out_rounding(const Feeds& feeds, const Findings& findings) const;

  Side reference_, other_;
  Criteria criteria_;
  Runners usual_{{.traces_branches = true, .recorded = reference_.recorded},
                 {.traces_branches = true, .recorded = other_.recorded}};
  Runners suppressing_at_threshold_{{}, {.suppresses_at_iou_threshold = true}};
  Runners with_precise_reference_{{.rounds_float16 = false}, {}};
};

}  // namespace onnxcut::verify
