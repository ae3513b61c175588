#include "onnxcut/verify/compare.h"

#include <algorithm>

#include "analysis/walks.h"
#include "onnxcut/base/error.h"
#include "onnxcut/base/progress.h"
#include "verify/coverage/branch_coverage.h"
#include "verify/coverage/input_goals.h"
#include "verify/inputs/inputs.h"
#include "verify/inputs/prefill.h"
#include "verify/postprocessing/compare_tails.h"
#include "verify/run/semantics.h"

namespace onnxcut {
namespace verify {
namespace {

/// Convolutions average out noise on single pixels, so inputs are perturbed more than synthetic heads are.
constexpr double input_perturbation = 1e-3;
/// A model of more operations than this takes seconds to run.
constexpr double costly = 3e10;

/// How many runs may aim at input goals, and how many may force a branch. A costly model gets a quarter of each.
constexpr size_t most_aimed_runs = 16, most_forced_runs = 8;

Criteria criteria_for(const Model& reference, const Model& other, const Interface& interface,
                      const CompareOptions& options) {
  Criteria criteria{.traits = joint_traits(reference, other, interface.output_names),
                    .tolerances = options.tolerances,
                    .rewritten = options.rewritten,
                    .has_smaller_capacity = options.has_smaller_capacity,
                    .expected_roles = roles_of(reference),
                    .actual_roles = roles_of(other, interface.output_names)};
  for (auto& [name, output] : criteria.traits) output.rounding = std::max(output.rounding, options.least_rounding);
  return criteria;
}

class Comparer {
 public:
  Comparer(const Model& reference, const Model& other, const CompareOptions& options)
      : reference_(inferred(reference)),
        other_(inferred(other)),
        options_(options),
        names_(options.rewritten ? ModelNames{"the original", "the result"}
                                 : ModelNames{"the first model", "the second model"}),
        interface_(reference_, other_),
        specs_(input_specs(reference_, interface_)),
        criteria_(criteria_for(reference_, other_, interface_, options)),
        builder_(reference_, criteria_.traits, names_, false),
        heads_(has_rows() && interface_.obstacle.empty() ? shared_heads(reference_, other_) : std::vector<Head>{}),
        pair_(pair_of(reference_, other_, Shapes::AsSaved, tensors_before_tails(reference_, other_, heads_))),
        is_costly_(cost_of(other_) > costly) {}

  Comparison run() && {
    for (const InterfaceChange& change : interface_.changes) builder_.add(change);
    if (!interface_.obstacle.empty()) {
      builder_.fail(cat("no input suits both models: ", interface_.obstacle));
      return std::move(builder_).finish();
    }
    goals_ = input_goals(specs_, interface_, reference_, other_);
    const std::vector<Sample> given = given_samples(specs_, options_);
    builder_.note(note_on_skipped_inputs(specs_, options_));
    given.empty() ? compare_on_generated() : compare_on(given);
    force_missed_branches();
    if (!forced_.empty()) builder_.note("run only with the condition forced in both models: " + join(forced_, "; "));
    if (!failure_.empty()) {
      const bool needs_data = given.empty() && pair_.reference_loads();
      builder_.explain_unchecked(
          cat("ONNX Runtime cannot run ", names_.reference, needs_data ? " on generated inputs" : "", ": ", failure_),
          needs_data);
    }
    if (!builder_.has_failed()) name_what_was_missed();
    return std::move(builder_).finish();
  }

 private:
  bool goes_on() const { return !is_stuck_ && !builder_.has_failed(); }
  bool has_run() const { return !builder_.comparison.samples.empty(); }
  size_t allowed(size_t runs) const { return is_costly_ ? runs / 4 : runs; }

  bool has_rows() const {
    return std::ranges::any_of(criteria_.traits,
                               [](const auto& output) { return output.second.rows != OutputTraits::Rows::None; });
  }

  /// `recorded` are inner tensors of each model that the runs should hand back.
  ModelPair pair_of(const Model& reference, const Model& other, Shapes other_shapes,
                    const std::pair<Values, Values>& recorded = {}) const {
    return {{&reference, Shapes::Withheld, [](const Feeds& feeds) { return feeds; }, {}, recorded.first},
            {&other, other_shapes, [this](const Feeds& feeds) { return interface_.adapt(feeds); },
             interface_.output_names, recorded.second},
            criteria_};
  }

  void compare_on(const std::vector<Sample>& given) {
    for (const Sample& sample : given) {
      if (goes_on() && !attempt(sample))
        builder_.not_reached(cat(sample.description, ", on which ", names_.reference, " fails: ", failure_));
    }
    // Synthetic heads must not stand in for data that could not be used.
    if (has_run()) compare_post_processing();
  }

  void compare_on_generated() {
    generate_round(0);
    const bool is_enough = compare_post_processing() || is_costly_;
    const size_t rounds = !is_enough ? 3 : has_free_sizes(specs_) ? 2 : 1;
    for (size_t round = 1; round < rounds; ++round) generate_round(round);
    if (!has_run()) return;
    aim_at_goals();
    aim_at_unequal_sizes();
    aim_at_empty_result();
  }

  /// Runs both models on the sample, and returns whether the reference accepted it.
  bool attempt(const Sample& sample) {
    report_progress("verifying", builder_.comparison.samples.size(), 0);
    const Trial trial = pair_.run(sample.feeds, input_perturbation);
    if (!base_ || (trial.result != Trial::Result::ReferenceFailed && !has_run())) {
      base_ = sample;
      base_tensors_ = trial.reference_trace.recorded;
      base_tensors_.insert(trial.other_trace.recorded.begin(), trial.other_trace.recorded.end());
    }
    if (trial.result == Trial::Result::ReferenceFailed) {
      if (failure_.empty() || !options_.data.empty()) failure_ = trial.findings.fault;
      is_stuck_ = !pair_.reference_loads();
      return false;
    }
    if (trial.result == Trial::Result::Unsupported) {
      give_up(cat("ONNX Runtime cannot run ", names_.other, ": ", trial.findings.fault));
      return true;
    }
    for (InputGoal& goal : goals_) goal.is_met = goal.is_met || goal.is_met_by(sample.feeds);
    record(trial, sample, pair_);
    return true;
  }

  void record(const Trial& trial, const Sample& sample, const ModelPair& pair) {
    builder_.comparison.samples.push_back(sample.description);
    builder_.add(trial, sample.description);
    if (builder_.has_failed() && options_.locate)
      builder_.comparison.divergence = pair.locate(sample.feeds, trial.findings);
  }

  void give_up(const std::string& reason, bool needs_data = false) {
    builder_.explain_unchecked(reason, needs_data);
    builder_.not_reached("further inputs, since " + reason);
    is_stuck_ = true;
  }

  Sample prefilled(const Sample& sample) {
    return with_prefilled_cache(specs_, sample, [this](const Feeds& feeds) { return pair_.run_reference(feeds); });
  }

  void generate_round(size_t round) {
    Feeds last;
    for (size_t index = 0; index < generation_attempts && goes_on(); ++index) {
      try {
        const Sample sample = generate(specs_, options_.seed, round, index);
        if ((index == 0 || sample.feeds != last) && attempt(prefilled(sample))) return;
        last = sample.feeds;
      } catch (const RequestError& error) {
        give_up(error.what(), true);
      }
    }
  }

  bool compare_post_processing() {
    if (!goes_on() || !base_ || !has_rows()) return false;
    const bool ran_tails = compare_tails({reference_, other_, interface_, criteria_, options_, heads_}, base_->feeds,
                                         base_tensors_, builder_);
    if (!ran_tails && builder_.has_failed() && options_.locate)
      builder_.comparison.divergence = pair_.locate(base_->feeds, {});
    return ran_tails;
  }

  void aim_at_goals() {
    size_t runs = 0;
    for (InputGoal& goal : goals_) {
      if (goal.is_met || !goes_on() || runs++ >= allowed(most_aimed_runs)) continue;
      if (!attempt(prefilled(goal.make_sample(*base_))))
        goal.description += cat(", on which ", names_.reference, " fails");
    }
  }

  /// Exporters give unequal sizes one name, and runtimes accept that. A model that needs them equal just fails.
  void aim_at_unequal_sizes() {
    const InputSpecs apart = input_specs(reference_, interface_, false);
    if (!goes_on() || std::ranges::equal(apart, specs_, {}, &InputSpec::shape, &InputSpec::shape)) return;
    Sample sample = generate(apart, options_.seed, 1, 0);
    sample.description += ", with unequal sizes of one name";
    const Trial trial = pair_.run(sample.feeds, input_perturbation);
    if (trial.result != Trial::Result::ReferenceFailed && trial.result != Trial::Result::Unsupported)
      record(trial, sample, pair_);
  }

  bool lacks_empty_result() const {
    const auto may_be_empty = [](const auto& output) { return output.second.may_be_empty; };
    const auto& rows = builder_.comparison.detections;
    return rows && rows->none == 0 && std::ranges::any_of(criteria_.traits, may_be_empty);
  }

  /// Constant inputs make all scores tie, and correct models may break ties differently. So such a sample counts only
  /// if it gives no rows.
  void aim_at_empty_result() {
    if (!lacks_empty_result() || is_costly_) return;
    for (const Sample& sample : extreme_samples(specs_, interface_, *base_)) {
      if (!goes_on() || !lacks_empty_result()) return;
      const Trial trial = pair_.run_once(sample.feeds);
      const bool ran = trial.result == Trial::Result::Agreed || trial.result == Trial::Result::Differed;
      if (ran && trial.findings.rows == 0 && !trial.findings.overflowed) attempt(sample);
    }
  }

  std::vector<Branch> missed_in_reference() const {
    std::map<const Value*, Shape> shapes;
    for (const InputSpec& spec : specs_) {
      if (spec.shape) shapes.emplace(spec.value, *spec.shape);
    }
    return missed_branches(reference_, shapes, builder_.reference_branches);
  }

  /// Entering a branch may show further ones inside it, so the list is made anew after each run.
  void force_missed_branches() {
    BranchPaths tried;
    for (size_t runs = 0; runs < allowed(most_forced_runs) && has_run() && goes_on(); ++runs) {
      bool has_forced = false;
      for (const Branch& branch : missed_in_reference()) {
        if (!has_forced && tried.insert(branch.path).second) has_forced = force(branch);
      }
      if (!has_forced) return;
    }
  }

  /// Runs both models with this branch forced. False if it cannot be forced.
  bool force(const Branch& branch) {
    const std::optional<ForcedModels> forced = force_branch(reference_, other_, branch);
    if (!forced) return false;
    ModelPair pair = pair_of(forced->reference, forced->other, Shapes::Withheld);
    const Trial trial = pair.run(base_->feeds, input_perturbation);
    const bool counts = trial.result == Trial::Result::Agreed || trial.result == Trial::Result::Borderline ||
                        (trial.result == Trial::Result::Differed && forced->have_same_conditions);
    if (counts) {
      record(trial, {cat(base_->description, ", forced into ", branch.label), base_->feeds}, pair);
      forced_.push_back(branch.label);
    }
    return true;
  }

  void name_what_was_missed() {
    if (!has_run()) {
      if (builder_.comparison.driven_runs > 0)
        builder_.not_reached(cat("a run of the whole models, since ", names_.reference, " fails: ", failure_));
      return;
    }
    std::set<std::string> labels;
    for (const Branch& branch : missed_in_reference()) {
      labels.insert(branch.label);
      builder_.not_reached(branch.label);
    }
    for (const Branch& branch : missed_branches(other_, {}, builder_.other_branches)) {
      if (!labels.contains(branch.label)) builder_.not_reached(cat(branch.label, " in ", names_.other));
    }
    for (const Value* result : results_where(other_, [](const Node& node) { return node.op() == Op::If; })) {
      if (!has_traceable_subgraphs(other_, *result->producer()))
        builder_.not_reached(
            cat("perhaps some branches inside ", describe(*result->producer()), ", which cannot be traced"));
    }
    if (lacks_empty_result())
      builder_.not_reached(cat("a run ", builder_.comparison.detections->are_detections ? "without detections"
                                         : builder_.comparison.detections->are_selected ? "without rows"
                                                                                        : "with empty outputs"));
    for (const InputGoal& goal : goals_) {
      if (!goal.is_met) builder_.not_reached(goal.description);
    }
  }

  Model reference_, other_;
  const CompareOptions& options_;
  ModelNames names_;
  Interface interface_;
  InputSpecs specs_;
  Criteria criteria_;
  ComparisonBuilder builder_;
  std::vector<Head> heads_;
  ModelPair pair_;
  bool is_costly_;
  std::vector<InputGoal> goals_;
  std::vector<std::string> forced_;  ///< The labels of the branches that were forced.
  std::optional<Sample> base_;       ///< The first sample that the reference took, or else the first that it refused.
  RecordedTensors base_tensors_;     ///< What the post-processing of either model read in the run on `base_`.
  std::string failure_;              ///< Why the reference refused a sample.
  bool is_stuck_ = false;
};

}  // namespace
}  // namespace verify

Comparison compare(const Model& reference, const Model& other, const CompareOptions& options) {
  return verify::Comparer(reference, other, options).run();
}

}  // namespace onnxcut
