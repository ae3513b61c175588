#include "job/verification.h"

#include <algorithm>

#include "onnxcut/base/messages.h"
#include "onnxcut/verify/unchanged.h"

namespace onnxcut {
namespace {

using Names = std::vector<std::string>;

/// These steps choose which tensors a model takes and gives, and must leave every value as it was.
bool only_moves_ends(const Stretch& stretch) {
  const Names steps{"cut", "add_outputs", "remove_outputs"};
  return std::ranges::count(steps, stretch.steps[0]) > 0;
}

/// Whether it only fixed sizes that were free, so that what follows can be compared with what came before it.
bool only_fixes_sizes(const Stretch& stretch) {
  const auto narrows = [](const Value* before, const Value* after) {
    const auto allows = [](const Dim& old, const Dim& now) { return !old.is_constant() || old == now; };
    return !before->shape() || (after->shape() && std::ranges::equal(*before->shape(), *after->shape(), allows));
  };
  return stretch.steps == Names{"set_shape"} &&
         std::ranges::equal(stretch.before->graph().inputs(), stretch.after->graph().inputs(), narrows);
}

std::string label_of(const Stretch& stretch) {
  Names steps;
  for (const std::string& step : stretch.steps) {
    if (std::ranges::count(steps, step) == 0) steps.push_back(step);
  }
  return join(steps);
}

/// Finds the fewest rewrites after which the results differ.
std::string culprit_of(const Stretch& stretch, const Model& reference, CompareOptions options) {
  options.locate = false;
  struct Replay {
    bool completes = false, differs = false;
    std::string last;
  };
  const auto replay = [&](size_t limit) {
    Model model = stretch.before->clone();
    Replay result;
    try {
      result.last = stretch.replay(model, limit).last;
    } catch (const RequestError&) {
      return result;  // A step may need the folding that was cut short.
    }
    result.completes = true;
    result.differs = compare(reference, model, options).verdict == Verdict::Different;
    return result;
  };
  size_t good = 0, bad = stretch.rewrites;
  Replay before = replay(0), after = before.differs ? before : replay(bad);
  while (!before.differs && bad - good > 1) {
    const size_t middle = good + (bad - good) / 2;
    Replay result = replay(middle);
    (result.differs ? bad : good) = middle;
    (result.differs ? after : before) = std::move(result);
  }
  if (before.differs || !before.completes || !after.differs) {
    return cat("the fault is in no single rule, but in the work of these steps: ", label_of(stretch));
  }
  return cat("the fault is in rewrite ", bad, " of ", stretch.rewrites, ": ", after.last, "; --skip leaves a rule out");
}

[[noreturn]] void refuse(const Comparison& comparison, const std::string& culprit) {
  Names lines{"the result differs from the original, so nothing was written: " + comparison.reason};
  if (comparison.divergence) lines.push_back(to_string(*comparison.divergence));
  lines.push_back(culprit);
  throw RequestError(join(lines, "\n  "));
}

class Verifier {
 public:
  Verifier(const Job& job, bool labels_lines) : job_(job), labels_lines_(labels_lines) {}

  void check_same(const Stretch& stretch, const Model& reference) {
    const auto is_overflow = [](const Port& port) { return port.name.starts_with("overflow"); };
    CompareOptions options{
        .rewritten = true,
        .cut_short = stretch.sets_capacity && std::ranges::any_of(stretch.after->graph().ports(), is_overflow)};
    const Comparison comparison = with_data(options, [&] { return compare(reference, *stretch.after, options); });
    if (comparison.verdict == Verdict::Different) refuse(comparison, culprit_of(stretch, reference, options));
    say(stretch, conclusion_of(comparison));
    for (const std::string& note : comparison.notes) say(stretch, note);
    (comparison.agrees() ? has_evidence_ : has_gap_) = true;
    book(stretch, comparison, {});
  }

  void check_changed(const Stretch& stretch) {
    CompareOptions options;
    const auto [comparison, fresh] =
        with_data(options, [&] { return compare_survivors(*stretch.before, *stretch.after, options); });
    Names same, unchecked = fresh;
    for (const OutputComparison& output : comparison.outputs) {
      if (output.verdict == Verdict::Different && only_moves_ends(stretch))
        refuse(comparison, "the fault is in the step " + label_of(stretch));
      (output.verdict == Verdict::Different || output.verdict == Verdict::NotChecked ? unchecked : same)
          .push_back(output.name);
    }
    const bool ran = std::ranges::any_of(
        comparison.outputs, [](const OutputComparison& output) { return output.verdict != Verdict::NotChecked; });
    if (!ran) say(stretch, "not verified: " + comparison.reason);
    if (!same.empty()) say(stretch, "compared, and the same as before: " + quote_some(same));
    if (!unchecked.empty() && (ran || !fresh.empty())) {
      say(stretch, "not checked, since the step changes results on purpose: " + quote_some(unchecked));
    }
    has_evidence_ = has_evidence_ || !same.empty();
    has_gap_ = has_gap_ || (!ran && only_moves_ends(stretch));
    book(stretch, comparison, unchecked);
  }

  Verification finish() && {
    if (data_error_ && !data_was_used_) throw InputError(*data_error_);
    if (lines_.empty()) lines_.emplace_back("not verified: no step ran");
    return {has_evidence_ && !has_gap_, std::move(lines_), std::move(details_)};
  }

 private:
  /// Steps may change what a model takes, so the user's data need only suit it at some point.
  template <class Check>
  std::invoke_result_t<Check> with_data(CompareOptions& options, const Check& check) {
    options.data = job_.data;
    options.samples = job_.samples;
    try {
      auto result = check();
      data_was_used_ = true;
      return result;
    } catch (const InputError& error) {
      if (!job_.has_data() || !labels_lines_) throw;
      if (!data_error_) data_error_ = error.what();
    }
    options.data.clear();
    options.samples.clear();
    return check();
  }

  void say(const Stretch& stretch, const std::string& line) {
    lines_.push_back(labels_lines_ ? cat(label_of(stretch), ": ", line) : line);
  }

  void book(const Stretch& stretch, const Comparison& comparison, const Names& unchecked) {
    details_.emplace_back(Datum::Map{{"steps", Datum::list_of(stretch.steps)},
                                     {"changes_results", stretch.effect == Effect::ChangesResults},
                                     {"not_checked", Datum::list_of(unchecked)},
                                     {"comparison", to_datum(comparison)}});
  }

  const Job& job_;
  bool labels_lines_;
  bool has_evidence_ = false, has_gap_ = false, data_was_used_ = false;
  std::optional<std::string> data_error_;
  Names lines_;
  Datum::List details_;
};

}  // namespace

Verification verify_stretches(const std::vector<Stretch>& stretches, const Job& job) {
  std::vector<std::pair<const Stretch*, const Model*>> checks;
  for (size_t i = 0; i < stretches.size(); ++i) {
    const Model* reference = stretches[i].before;
    if (i + 1 < stretches.size() && stretches[i + 1].effect != Effect::ChangesResults && only_fixes_sizes(stretches[i]))
      ++i;
    checks.emplace_back(&stretches[i], reference);
  }
  Verifier verifier(job, checks.size() > 1);
  for (const auto& [stretch, reference] : checks) {
    stretch->effect == Effect::ChangesResults ? verifier.check_changed(*stretch)
                                              : verifier.check_same(*stretch, *reference);
  }
  return std::move(verifier).finish();
}

}  // namespace onnxcut
