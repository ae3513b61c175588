#include "verify/run/model_pair.h"

#include <algorithm>

#include "onnxcut/base/error.h"
#include "verify/inputs/inputs.h"
#include "verify/outputs/tensor_comparator.h"
#include "verify/run/divergence.h"
#include "verify/run/exact_difference.h"
#include "verify/run/semantics.h"

namespace onnxcut::verify {
namespace {

std::vector<std::string> differing_outputs(const Findings& findings) {
  std::vector<std::string> names;
  for (const auto& [name, output] : findings.outputs) {
    if (!output.fault.empty()) names.push_back(name);
  }
  return names;
}

/// The error that float16 may cost a right model, as a share of a tensor's scale.
constexpr double float16_error = 5e-2;

bool is_small(const Errors& errors) {
  return errors.non_finite == 0 && errors.max_absolute <= float16_error * errors.largest;
}

}  // namespace

bool is_unsupported(std::string_view message) {
  static constexpr std::string_view signs[] = {
      "Could not find an implementation",   "is not a registered function/op", "Unsupported model IR version",
      "official support for domain",        "Failed to find kernel",           "protobuf holds at most",
      "it ran out of memory, with a limit", "did not finish within the limit"};
  return std::ranges::any_of(signs,
                             [message](std::string_view sign) { return message.find(sign) != std::string_view::npos; });
}

ModelPair::ModelPair(Side reference, Side other, Criteria criteria)
    : reference_(std::move(reference)), other_(std::move(other)), criteria_(std::move(criteria)) {}

const InstrumentedRunner& ModelPair::reference_of(Runners& runners) const {
  if (!runners.reference) runners.reference.emplace(*reference_.model, reference_.shapes, runners.reference_options);
  return *runners.reference;
}

Trial ModelPair::run_with(Runners& runners, const Feeds& feeds, const Criteria& criteria) {
  Trial trial;
  NamedTensors actual;
  std::optional<std::string> failure;
  const auto run_first = [&] {
    trial.expected = reference_of(runners).run(reference_.feeds(feeds), &trial.reference_trace);
    trial.reference_alterations = runners.reference->alterations();
  };
  const auto run_second = [&] {
    try {
      if (!runners.other) runners.other.emplace(*other_.model, other_.shapes, runners.other_options);
      actual = runners.other->run(other_.feeds(feeds), &trial.other_trace);
      trial.other_alterations = runners.other->alterations();
    } catch (const RequestError& error) {
      failure = error.what();
    }
  };
  try {
    run_both(*other_.model, run_first, run_second);
  } catch (const RequestError& error) {
    return {Trial::Result::ReferenceFailed, {.fault = error.what()}, {}};
  }
  if (failure) {
    if (is_unsupported(*failure)) return {Trial::Result::Unsupported, {.fault = *failure}, {}};
    trial.findings.report(cat("the first model runs and the second does not: ", *failure), runners.other.has_value());
    trial.findings.mismatches.push_back({"fails", {}});
    trial.result = Trial::Result::Differed;
    return trial;
  }
  for (NamedTensor& output : actual) {
    if (other_.output_names.contains(output.name)) output.name = other_.output_names.at(output.name);
  }
  trial.findings = compare_outputs(trial.expected, actual, criteria);
  if (!trial.findings.fault.empty()) trial.result = Trial::Result::Differed;
  return trial;
}

// Rounding flips a decision only very near its threshold, and a perturbation far larger than rounding leaves that
// zone. Most faults have a margin, so the same rows or elements go on differing.
bool ModelPair::vanishes_when_perturbed(const Feeds& feeds, double perturbation, const Findings& findings) {
  constexpr uint64_t repeats = 3;
  std::vector<Mismatch> mismatches = findings.mismatches;
  for (uint64_t seed = 0; seed < repeats && !mismatches.empty(); ++seed) {
    const Trial again = run_once(perturbed(feeds, perturbation, seed));
    if (again.result == Trial::Result::ReferenceFailed || again.findings.overflowed) continue;
    mismatches = recurring(std::move(mismatches), again.findings.mismatches);
  }
  return mismatches.empty();
}

// For a runtime that suppresses at equality, a target raises the threshold by one float step. No perturbation moves
// quantized or clipped boxes off an overlap that hits that step.
bool ModelPair::comes_from_raised_iou_threshold(const Feeds& feeds) {
  if (std::ranges::count(other_.model->graph().all_nodes(), Op::NonMaxSuppression, &Node::op) == 0) return false;
  const Trial again = run_with(suppressing_at_threshold_, feeds, criteria_);
  return again.result == Trial::Result::Agreed && !again.findings.overflowed;
}

// A float16 reference has errors of its own, which a fused model need not share. So the other model is measured against
// the reference's float32 results, and may be a few times as far from those as the reference is.
bool ModelPair::comes_from_float16(const Feeds& feeds, const Trial& trial) {
  constexpr double leeway = 3;
  if (!computes_in_float16(*reference_.model) || criteria_.tolerances.rtol || criteria_.tolerances.atol) return false;
  // Our rules may remove an overflow or a cancellation. Between the user's own models, that is a difference.
  const auto differs_little = [](const auto& output) { return is_small(output.second.errors); };
  if (!criteria_.rewritten && !std::ranges::all_of(trial.findings.outputs, differs_little)) return false;
  const Trial precise = run_with(with_precise_reference_, feeds, criteria_);
  if (precise.result != Trial::Result::Differed)
    return precise.result == Trial::Result::Agreed && !precise.findings.overflowed;
  Criteria wider = criteria_;
  for (const auto& [name, tensor] : precise.expected) {
    const Tensor& rounded = *find_tensor(trial.expected, name);
    if (rounded.shape() != tensor.shape() || !is_float(tensor.dtype())) continue;
    const Errors own = TensorComparator(tensor, rounded, {}, 0).measure_all();
    double& rounding = wider.traits.at(name).rounding;
    if (own.largest > 0)
      rounding = std::max(rounding, std::min(leeway * own.max_absolute / own.largest, float16_error));
  }
  return run_with(with_precise_reference_, feeds, wider).result == Trial::Result::Agreed;
}

Trial ModelPair::run(const Feeds& feeds, double perturbation) {
  Trial trial = run_once(feeds);
  if (trial.result != Trial::Result::Differed) return trial;
  if (trial.findings.may_be_borderline && vanishes_when_perturbed(feeds, perturbation, trial.findings)) {
    if (rules_out_rounding(feeds, trial.findings)) {
      trial.findings.fault += "; the models decide an exact tie differently, on the same numbers";
      return trial;
    }
    trial.explanation =
        "rounding flipped a borderline decision in some runs; each such difference went away when the input was "
        "perturbed";
  } else if (trial.findings.may_be_borderline && comes_from_raised_iou_threshold(feeds)) {
    trial.explanation =
        "an overlap was exactly at the IoU threshold; the models agree where the second one's NMS suppresses at "
        "equality";
  } else if (comes_from_float16(feeds, trial)) {
    trial.explanation =
        "float16 rounding set the models apart; the second agrees with what the first computes in float32";
  }
  if (!trial.explanation.empty()) trial.result = Trial::Result::Borderline;
  return trial;
}

MatchedModels ModelPair::matched_on(const Feeds& feeds) const {
  return {{*reference_.model, reference_.feeds(feeds)}, {*other_.model, other_.feeds(feeds)}};
}

bool ModelPair::rules_out_rounding(const Feeds& feeds, const Findings& findings) const {
  try {
    return differs_without_rounding(matched_on(feeds), differing_outputs(findings));
  } catch (const RequestError&) {
    return false;
  }
}

std::optional<Divergence> ModelPair::locate(const Feeds& feeds, const Findings& findings) const {
  try {
    return first_divergence(matched_on(feeds), differing_outputs(findings), criteria_);
  } catch (const RequestError&) {
    return std::nullopt;  // The difference stands, even where a part of a model cannot run alone.
  }
}

}  // namespace onnxcut::verify
