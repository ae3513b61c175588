#include "verify/comparison_builder.h"

#include <algorithm>

#include "analysis/walks.h"
#include "verify/outputs/tensor_comparator.h"

namespace onnxcut::verify {

ComparisonBuilder::ComparisonBuilder(const Model& reference, const TraitsByOutput& traits, ModelNames names, bool saved)
    : traits_(traits), names_(names), saved_(saved), selects_(!results_where(reference, selects).empty()) {
  for (const Port& port : reference.graph().ports()) comparison.outputs.push_back({port.name});
}

void ComparisonBuilder::add(const InterfaceChange& change) {
  using Kind = InterfaceChange::Kind;
  const auto is_of_shape = [](Kind kind) { return kind == Kind::Shape || kind == Kind::Transposed; };
  const auto same = std::ranges::find_if(comparison.interface, [&](const InterfaceChange& known) {
    return known.name == change.name && known.is_input == change.is_input &&
           (known.kind == change.kind || (is_of_shape(known.kind) && is_of_shape(change.kind)));
  });
  InterfaceChange& kept = same == comparison.interface.end() ? comparison.interface.emplace_back() : *same;
  kept = change;
  kept.breaks = kept.breaks && !saved_;
}

void ComparisonBuilder::note(const std::string& text) {
  if (!text.empty() && std::ranges::count(comparison.notes, text) == 0) comparison.notes.push_back(text);
}

void ComparisonBuilder::not_reached(const std::string& text) {
  if (std::ranges::count(comparison.not_reached, text) == 0) comparison.not_reached.push_back(text);
}

void ComparisonBuilder::fail(std::string reason) {
  if (!has_failed()) comparison.reason = std::move(reason);
  comparison.verdict = Verdict::Different;
}

void ComparisonBuilder::explain_unchecked(std::string reason, bool needs_data) {
  if (!unchecked_reason_.empty()) return;
  unchecked_reason_ = std::move(reason);
  needs_data_ = needs_data;
}

void ComparisonBuilder::add(const Trial& trial, std::string_view input) {
  const Findings& findings = trial.findings;
  const bool is_borderline = trial.result == Trial::Result::Borderline;
  ++trials_;
  if (trial.result == Trial::Result::Differed) fail(cat(findings.fault, " (", input, ')'));
  if (is_borderline) note(trial.explanation);
  reference_alterations_.insert(trial.reference_alterations.begin(), trial.reference_alterations.end());
  other_alterations_.insert(trial.other_alterations.begin(), trial.other_alterations.end());
  if (!findings.overflowed) {
    reference_branches.insert(trial.reference_trace.entered.begin(), trial.reference_trace.entered.end());
    other_branches.insert(trial.other_trace.entered.begin(), trial.other_trace.entered.end());
  }
  for (const InterfaceChange& change : findings.changes) add(change);
  for (const std::string& text : findings.notes) note(text);
  for (OutputComparison& output : comparison.outputs) {
    const auto found = findings.outputs.find(output.name);
    if (found == findings.outputs.end()) continue;
    const auto& [errors, fault] = found->second;
    if (!is_borderline || fault.empty() || traits_.at(output.name).rows == OutputTraits::Rows::None)
      output.errors.add(errors);
    const Verdict verdict = !fault.empty() ? (is_borderline ? Verdict::Borderline : Verdict::Different)
                            : errors.elements == errors.both_nan ? Verdict::NotChecked
                            : errors.max_absolute > 0            ? Verdict::Rounding
                                                                 : Verdict::Identical;
    if (verdict > output.verdict) output.explanation = fault;
    output.verdict = std::max(output.verdict, verdict);
  }
  if (!findings.has_rows) return;
  DetectionCoverage& coverage = comparison.detections ? *comparison.detections : comparison.detections.emplace();
  coverage.are_detections = coverage.are_detections || findings.has_detections;
  coverage.are_selected = selects_ || coverage.are_detections;
  coverage.padding_differs = coverage.padding_differs || findings.padding_differs;
  coverage.compared += findings.rows;
  ++(findings.overflowed ? coverage.overflowed
     : findings.is_full  ? coverage.full
     : findings.rows > 0 ? coverage.few
                         : coverage.none);
  if (!is_borderline) {
    coverage.missing += findings.missing;
    coverage.extra += findings.extra;
  }
}

void ComparisonBuilder::name_alterations() {
  Alterations all = reference_alterations_;
  all.insert(other_alterations_.begin(), other_alterations_.end());
  std::vector<std::string> gaps;
  for (const Alteration alteration : all) {
    const char* models = !other_alterations_.contains(alteration)       ? names_.reference
                         : !reference_alterations_.contains(alteration) ? names_.other
                                                                        : "both models";
    const std::string text = describe_alteration(alteration, models);
    if (!leaves_a_gap(alteration)) {
      note(text);
    } else if (has_failed()) {
      note("not reached: " + text);  // The conclusion of a difference lists no gaps, but this one may be its cause.
    } else {
      gaps.push_back(text);
    }
  }
  // They go first, since the conclusion has room for only a few.
  comparison.not_reached.insert(comparison.not_reached.begin(), gaps.begin(), gaps.end());
}

Comparison ComparisonBuilder::finish() && {
  Verdict worst = Verdict::NotChecked;
  for (OutputComparison& output : comparison.outputs) {
    worst = std::max(worst, output.verdict);
    if (output.verdict == Verdict::Rounding) output.explanation = explain(output.errors);
    if (output.verdict != Verdict::NotChecked || trials_ == 0) continue;
    const OutputTraits& traits = traits_.at(output.name);
    const bool is_gone = std::ranges::any_of(comparison.interface, [&output](const InterfaceChange& change) {
      return change.kind == InterfaceChange::Kind::Removed && !change.is_input && change.name == output.name;
    });
    output.explanation = is_gone                                   ? "it has no counterpart"
                         : traits.is_random                        ? "it is random"
                         : output.errors.both_nan > 0              ? "it is all NaN on both sides"
                         : traits.rows != OutputTraits::Rows::None ? "it was empty"
                                                                   : "it is empty, or has no counterpart";
  }
  const auto broken = std::ranges::find_if(comparison.interface, &InterfaceChange::breaks);
  if (broken != comparison.interface.end()) {
    fail(cat(worst == Verdict::NotChecked ? "" : "the values agree, but ", to_string(*broken)));
  }
  name_alterations();
  if (has_failed()) return std::move(comparison);

  const auto& rows = comparison.detections;
  if (rows && rows->compared == 0) {
    comparison.reason = rows->overflowed > 0 ? "a capacity overflowed in every run that had detections"
                                             : cat("no input gave any ", rows->are_detections ? "detection" : "row",
                                                   ", and two empty lists prove nothing");
    comparison.needs_data = rows->overflowed == 0;
  } else if (worst == Verdict::NotChecked) {
    comparison.reason = !unchecked_reason_.empty() ? unchecked_reason_ : "no output had values to compare";
    comparison.needs_data = needs_data_;
  } else {
    comparison.verdict = worst;
    for (const OutputComparison& output : comparison.outputs) {
      if (output.verdict == Verdict::NotChecked)
        note(cat("output ", quote(output.name), " was not checked: ", output.explanation));
    }
  }
  return std::move(comparison);
}

}  // namespace onnxcut::verify
