#include <algorithm>
#include <array>

#include "base/messages.h"
#include "base/table.h"
#include "onnxcut/verify/compare.h"
#include "verify/outputs/tensor_comparator.h"

namespace onnxcut {
namespace {

using Kind = InterfaceChange::Kind;
using verify::brief;

std::string key_of(Kind kind) {
  constexpr std::array keys{"added", "removed", "renamed", "type", "shape", "transposed", "resized", "padded"};
  return keys.at(static_cast<size_t>(kind));
}

double differing_share(const Errors& errors) {
  return errors.elements == 0 ? 0 : static_cast<double>(errors.differing) / static_cast<double>(errors.elements);
}

std::string painted(Verdict verdict, const std::string& text, Style style) {
  return verdict == Verdict::Different    ? style.red(text)
         : verdict == Verdict::NotChecked ? style.yellow(text)
                                          : style.green(text);
}

std::string outputs_table(const Comparison& comparison, Style style) {
  TextRows rows{{"output", "max abs", "max rel", "cosine", "differ", "verdict"}};
  for (const auto& [name, verdict, explanation, errors] : comparison.outputs) {
    const std::string words =
        painted(verdict, to_string(verdict), style) + (explanation.empty() ? "" : ": " + explanation);
    if (errors.elements == 0) {
      rows.push_back({printable(name), "-", "-", "-", "-", words});
    } else {
      rows.push_back({printable(name), brief(errors.max_absolute), brief(errors.max_relative),
                      std::to_string(errors.cosine()), brief(100 * differing_share(errors)) + '%', words});
    }
  }
  return aligned(rows);
}

}  // namespace

std::string to_string(Verdict verdict) {
  constexpr std::array words{"not checked", "identical", "rounding", "borderline", "different"};
  return words.at(static_cast<size_t>(verdict));
}

std::string to_string(const InterfaceChange& change) {
  std::string subject = cat(change.is_input ? "input " : "output ", quote(change.name));
  const std::string before = printable(change.before), after = printable(change.after);
  switch (change.kind) {
    case Kind::Added: return cat(subject, " is new: ", after);
    case Kind::Removed: return cat(subject, " is gone");
    case Kind::Renamed: return cat(subject, " is renamed to ", quote(change.after));
    case Kind::Type: return cat(subject, " changed its type: ", before, " became ", after);
    case Kind::Shape: return cat(subject, " changed its shape: ", before, " became ", after);
    case Kind::Transposed: return cat(subject, " is transposed, as NCHW is to NHWC: ", before, " became ", after);
    case Kind::Resized: return cat(subject, " takes other sizes: ", before, " became ", after);
    case Kind::Padded: return cat(subject, " is padded to ", after);
  }
  return subject;
}

std::string to_string(const Divergence& divergence) {
  const std::string node =
      cat(printable(divergence.op_type), " node", divergence.node.empty() ? "" : ' ' + quote(divergence.node));
  const std::string tensor = cat(quote(divergence.tensor), " (", divergence.explanation, ')');
  return divergence.inputs_agree
             ? cat("the first node whose inputs agree and whose output does not is the ", node, " that makes ", tensor)
             : cat("the first tensor of both models that differs is ", tensor, ", from the ", node,
                   "; the nodes just before it have no counterpart");
}

std::string gaps_of(const Comparison& comparison) {
  constexpr size_t most_named = 4;
  std::vector<std::string> named = comparison.not_reached;
  if (named.size() > most_named + 1) {
    named.resize(most_named);
    named.push_back(cat("and ", comparison.not_reached.size() - most_named, " more, which the JSON report lists"));
  }
  return named.empty() ? "" : "; not reached: " + join(named, "; ");
}

std::string conclusion_of(const Comparison& comparison) {
  if (comparison.verdict == Verdict::Different) return "different: " + comparison.reason;
  if (comparison.verdict == Verdict::NotChecked) return "not verified: " + comparison.reason;
  const auto checked = std::ranges::count_if(
      comparison.outputs, [](const OutputComparison& output) { return output.verdict != Verdict::NotChecked; });
  const auto& rows = comparison.detections;
  const bool has_rows = rows && rows->are_selected;
  const bool padding_differs = rows && rows->padding_differs;
  const char* equality = comparison.verdict == Verdict::Identical
                             ? (padding_differs ? "equal but for the padding" : "identical")
                             : (padding_differs ? "equal but for rounding and the padding" : "equal but for rounding");
  std::string text =
      cat("verified: ",
          has_rows ? count_of(rows->compared, rows->are_detections ? "detection" : "row") : count_of(checked, "output"),
          " compared, ", equality, ", on ", count_of(comparison.samples.size(), "input"));
  if (comparison.driven_runs > 0)
    text += cat(" and ", count_of(comparison.driven_runs, "set"), " of synthetic head tensors");
  if (has_rows) {
    text += cat(" (runs with none: ", rows->none, ", some: ", rows->few, ", up to the limit: ", rows->full);
    text += rows->overflowed > 0 ? cat(", left out for overflow: ", rows->overflowed, ')') : ")";
  }
  return text + gaps_of(comparison);
}

std::string to_text(const Comparison& comparison, Style style, std::string_view advice) {
  std::string text = style.bold("Interface") + '\n';
  for (const InterfaceChange& change : comparison.interface) {
    text += cat("  ", change.breaks ? style.red(to_string(change)) : to_string(change), '\n');
  }
  if (comparison.interface.empty()) text += "  unchanged\n";
  if (!comparison.samples.empty() || comparison.driven_runs > 0) {
    text += cat('\n', style.bold("Inputs"), '\n');
    for (const std::string& sample : comparison.samples) text += cat("  ", sample, '\n');
    if (comparison.driven_runs > 0)
      text += cat("  ", count_of(comparison.driven_runs, "set"), " of synthetic head tensors\n");
    text += cat('\n', style.bold("Outputs"), '\n', outputs_table(comparison, style));
  }
  text += '\n';
  for (const std::string& note : comparison.notes) text += cat("note: ", note, '\n');
  text += painted(comparison.verdict, cat(conclusion_of(comparison), advice), style) + '\n';
  if (comparison.divergence) text += to_string(*comparison.divergence) + '\n';
  return text;
}

Datum to_datum(const Comparison& comparison) {
  Datum::List interface, outputs;
  for (const InterfaceChange& change : comparison.interface) {
    interface.emplace_back(Datum::Map{{"kind", key_of(change.kind)},
                                      {"side", change.is_input ? "input" : "output"},
                                      {"name", change.name},
                                      {"before", change.before},
                                      {"after", change.after},
                                      {"breaks", change.breaks}});
  }
  for (const auto& [name, verdict, explanation, errors] : comparison.outputs) {
    const auto measured = [&errors](double number) { return errors.elements > 0 ? Datum(number) : Datum(); };
    outputs.emplace_back(Datum::Map{{"name", name},
                                    {"verdict", to_string(verdict)},
                                    {"explanation", explanation},
                                    {"elements", errors.elements},
                                    {"differing", errors.differing},
                                    {"non_finite", errors.non_finite},
                                    {"differing_share", measured(differing_share(errors))},
                                    {"max_absolute_error", measured(errors.max_absolute)},
                                    {"max_relative_error", measured(errors.max_relative)},
                                    {"cosine_similarity", measured(errors.cosine())}});
  }
  Datum detections, divergence;
  if (const auto& rows = comparison.detections) {
    detections =
        Datum::Map{{"compared", rows->compared},         {"missing", rows->missing},    {"extra", rows->extra},
                   {"runs_with_none", rows->none},       {"runs_with_some", rows->few}, {"runs_at_limit", rows->full},
                   {"runs_overflowed", rows->overflowed}};
  }
  if (const auto& first = comparison.divergence) {
    divergence = Datum::Map{{"tensor", first->tensor},
                            {"node", first->node},
                            {"op_type", first->op_type},
                            {"inputs_agree", first->inputs_agree},
                            {"explanation", first->explanation}};
  }
  return Datum::Map{{"agrees", comparison.agrees()},
                    {"verdict", to_string(comparison.verdict)},
                    {"conclusion", conclusion_of(comparison)},
                    {"interface", interface},
                    {"samples", Datum::list_of(comparison.samples)},
                    {"driven_runs", comparison.driven_runs},
                    {"outputs", outputs},
                    {"detections", detections},
                    {"first_difference", divergence},
                    {"not_reached", Datum::list_of(comparison.not_reached)},
                    {"notes", Datum::list_of(comparison.notes)}};
}

}  // namespace onnxcut
