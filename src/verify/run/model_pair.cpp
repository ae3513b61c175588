#include "verify/run/model_pair.h"

#include <algorithm>

#include "onnxcut/base/error.h"
#include "verify/inputs/inputs.h"
#include "verify/run/divergence.h"
#include "verify/run/exact_difference.h"

namespace onnxcut::verify {
namespace {

std::vector<std::string> differing_outputs(const Findings& findings) {
  std::vector<std::string> names;
  for (const auto& [name, output] : findings.outputs) {
    if (!output.fault.empty()) names.push_back(name);
  }
  return names;
}

}  // namespace

bool is_unsupported(std::string_view message) {
  static constexpr std::string_view signs[] = {
      "Could not find an implementation", "is not a registered function/op", "Unsupported model IR version",
      "official support for domain",      "Failed to find kernel",           "protobuf holds at most"};
  return std::ranges::any_of(signs,
                             [message](std::string_view sign) { return message.find(sign) != std::string_view::npos; });
}

ModelPair::ModelPair(Side reference, Side other, Criteria criteria)
    : reference_(std::move(reference)), other_(std::move(other)), criteria_(std::move(criteria)) {}

Trial ModelPair::run_once(const Feeds& feeds) {
  Trial trial;
  try {
    if (!reference_runner_) reference_runner_.emplace(*reference_.model, reference_.shapes);
    trial.expected = reference_runner_->run(reference_.feeds(feeds));
  } catch (const RequestError& error) {
    return {Trial::Result::ReferenceFailed, {.fault = error.what()}, {}};
  }
  NamedTensors actual;
  try {
    if (!other_runner_) other_runner_.emplace(*other_.model, other_.shapes);
    actual = other_runner_->run(other_.feeds(feeds));
  } catch (const RequestError& error) {
    if (is_unsupported(error.what())) return {Trial::Result::Unsupported, {.fault = error.what()}, {}};
    trial.findings.report(cat("the first model runs and the second does not: ", error.what()),
                          other_runner_.has_value());
    trial.findings.mismatches.push_back({"fails", {}});
    trial.result = Trial::Result::Differed;
    return trial;
  }
  for (NamedTensor& output : actual) {
    if (other_.output_names.contains(output.name)) output.name = other_.output_names.at(output.name);
  }
  trial.findings = compare_outputs(trial.expected, actual, criteria_);
  if (!trial.findings.fault.empty()) trial.result = Trial::Result::Differed;
  return trial;
}

// Rounding tips a decision only on inputs within a hair of the border, and a nudge far larger than rounding leaves that
// zone. Most faults have a margin, so the same rows or elements go on differing.
Trial ModelPair::run(const Feeds& feeds, double nudge) {
  constexpr uint64_t nudges = 3;
  Trial trial = run_once(feeds);
  if (trial.result != Trial::Result::Differed || !trial.findings.may_have_tipped) return trial;
  std::vector<Mismatch> mismatches = trial.findings.mismatches;
  for (uint64_t seed = 0; seed < nudges && !mismatches.empty(); ++seed) {
    const Trial again = run_once(nudged(feeds, nudge, seed));
    if (again.result == Trial::Result::ReferenceFailed || again.findings.overflowed) continue;
    mismatches = recurring(std::move(mismatches), again.findings.mismatches);
  }
  if (!mismatches.empty()) return trial;
  if (rules_out_rounding(feeds, trial.findings)) {
    trial.findings.fault += "; the models decide an exact tie differently, on the same numbers";
  } else {
    trial.result = Trial::Result::Tipped;
  }
  return trial;
}

TwinModels ModelPair::twins_on(const Feeds& feeds) const {
  return {{*reference_.model, reference_.feeds(feeds)}, {*other_.model, other_.feeds(feeds)}};
}

bool ModelPair::rules_out_rounding(const Feeds& feeds, const Findings& findings) const {
  try {
    return differs_without_rounding(twins_on(feeds), differing_outputs(findings));
  } catch (const RequestError&) {
    return false;
  }
}

std::optional<Divergence> ModelPair::locate(const Feeds& feeds, const Findings& findings) const {
  try {
    return first_divergence(twins_on(feeds), differing_outputs(findings), criteria_);
  } catch (const RequestError&) {
    return std::nullopt;  // The difference stands, even where a part of a model cannot run alone.
  }
}

}  // namespace onnxcut::verify
