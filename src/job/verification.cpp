#include "job/verification.h"

#include <algorithm>

#include "analysis/walks.h"
#include "base/messages.h"
#include "ir/roles.h"
#include "job/remedies.h"
#include "job/syntax.h"
#include "verify/unchanged.h"

namespace onnxcut {
namespace {

using Names = std::vector<std::string>;

/// Whether the group only fixed free sizes. The next group's result can then be compared with this one's input.
bool only_fixes_sizes(const StepGroup& group) {
  const auto narrows = [](const Value* before, const Value* after) {
    const auto allows = [](const Dim& old, const Dim& now) { return !old.is_constant() || old == now; };
    return !before->shape() || (after->shape() && std::ranges::equal(*before->shape(), *after->shape(), allows));
  };
  return group.change == Change::InputSizes &&
         std::ranges::equal(group.before->graph().inputs(), group.after->graph().inputs(), narrows);
}

std::string label_of(const StepGroup& group) {
  Names steps;
  for (const std::string& step : group.steps) {
    if (std::ranges::count(steps, step) == 0) steps.push_back(step);
  }
  return join(steps);
}

/// Bisects for the first rewrite after which the results differ, and says which that is.
std::string bisect_rewrites(const StepGroup& group, const Model& reference, CompareOptions options) {
  options.locate = false;
  struct Replay {
    bool completes = false, differs = false;
    std::string last;
  };
  const auto replay = [&](size_t limit) {
    Model model = group.before->clone();
    Replay result;
    try {
      result.last = group.replay(model, limit).last;
    } catch (const RequestError&) {
      return result;  // A step may need the folding that was cut short.
    }
    result.completes = true;
    result.differs = compare(reference, model, options).verdict == Verdict::Different;
    return result;
  };
  size_t good = 0, bad = group.rewrites;
  Replay before = replay(0), after = before.differs ? before : replay(bad);
  while (!before.differs && bad - good > 1) {
    const size_t middle = good + (bad - good) / 2;
    Replay result = replay(middle);
    (result.differs ? bad : good) = middle;
    (result.differs ? after : before) = std::move(result);
  }
  if (before.differs || !before.completes || !after.differs) {
    return cat("the fault is in no single rule, but in the work of these steps: ", label_of(group));
  }
  return cat("the fault is in rewrite ", bad, " of ", group.rewrites, ": ", after.last, "; ", syntax().option("--skip"),
             " leaves a rule out");
}

[[noreturn]] void refuse(const Comparison& comparison, const std::string& cause) {
  Names lines{"the result differs from the original, so nothing was written: " + comparison.reason};
  if (comparison.divergence) lines.push_back(to_string(*comparison.divergence));
  lines.push_back(cause);
  throw RequestError(join(lines, "\n  "));
}

class Verifier {
 public:
  Verifier(const Job& job, bool labels_lines) : job_(job), labels_lines_(labels_lines) {}

  void check_same(const StepGroup& group, const Model& reference) {
    CompareOptions options{
        .rewritten = true,
        .has_smaller_capacity = group.limits_capacity && find_output(group.after->graph(), RoleKind::Overflow)};
    const Comparison comparison = with_data(options, [&] { return compare(reference, *group.after, options); });
    if (comparison.verdict == Verdict::Different) refuse(comparison, bisect_rewrites(group, reference, options));
    add_conclusion(group, comparison);
    (comparison.agrees() ? has_evidence_ : has_gap_) = true;
    add_details(group, comparison, {});
  }

  void check_float16(const StepGroup& group) {
    CompareOptions options;
    const auto [comparison, unchecked] =
        with_data(options, [&] { return compare_with_float16(*group.before, *group.after, options); });
    if (comparison.verdict == Verdict::Different)
      refuse(comparison, cat("float16 is too coarse here; the step's 'keep' leaves nodes in float32, and ",
                             syntax().options({.verify = false}), " accepts the error"));
    const auto error_share = [](const OutputComparison& output) {
      return output.errors.largest > 0 ? output.errors.max_absolute / output.errors.largest : 0;
    };
    if (comparison.agrees()) {
      const OutputComparison worst = std::ranges::max(comparison.outputs, {}, error_share);
      add_line(group, cat("compared ", count_of(comparison.outputs.size(), "tensor"),
                          error_share(worst) > 0 ? cat("; the worst, ", quote(worst.name), ", is ", worst.explanation)
                                                 : ", identical",
                          gaps_of(comparison)));
    } else {
      add_conclusion(group, comparison);
    }
    if (!unchecked.empty())
      add_line(group, "not checked, since that error may tip a decision before them: " + quote_some(unchecked));
    (comparison.agrees() ? has_evidence_ : has_gap_) = true;
    add_details(group, comparison, unchecked);
  }

  void check_changed(const StepGroup& group) {
    CompareOptions options;
    const auto [comparison, new_outputs] =
        with_data(options, [&] { return compare_shared_tensors(*group.before, *group.after, options); });
    Names same, unchecked = new_outputs;
    for (const OutputComparison& output : comparison.outputs) {
      if (output.verdict == Verdict::Different && group.change == Change::Interface)
        refuse(comparison, "the fault is in the step " + label_of(group));
      (output.verdict == Verdict::Different || output.verdict == Verdict::NotChecked ? unchecked : same)
          .push_back(output.name);
    }
    const bool ran = std::ranges::any_of(
        comparison.outputs, [](const OutputComparison& output) { return output.verdict != Verdict::NotChecked; });
    const auto is_other_input = [](const InterfaceChange& change) {
      using Kind = InterfaceChange::Kind;
      return change.is_input && (change.kind == Kind::Shape || change.kind == Kind::Added);
    };
    const bool takes_other_inputs =
        !ran && group.change != Change::Interface && std::ranges::any_of(comparison.interface, is_other_input);
    if (takes_other_inputs) {
      unchecked = output_names(group.after->graph());
    } else if (!ran) {
      add_line(group, "not verified: " + comparison.reason + advice_on(comparison));
      has_given_reason_ = true;
    }
    if (!same.empty()) add_line(group, "compared, and the same as before: " + quote_some(same) + gaps_of(comparison));
    if (!unchecked.empty() && (ran || takes_other_inputs || !new_outputs.empty())) {
      add_line(group, "not checked, since the step changes results on purpose: " + quote_some(unchecked));
    }
    has_evidence_ = has_evidence_ || !same.empty();
    has_gap_ = has_gap_ || (!ran && group.change == Change::Interface);
    add_details(group, comparison, unchecked);
  }

  Verification finish() && {
    if (data_error_ && !data_was_used_) throw InputError(*data_error_);
    const bool is_verified = has_evidence_ && !has_gap_;
    if (!is_verified && !has_given_reason_)
      lines_.emplace_back("not verified: the steps change every tensor that could be compared");
    if (!is_verified && (job_.verify.value_or(false) || job_.has_data())) {
      lines_.insert(lines_.begin(), "verification was asked for and could not be done, so nothing was written:");
      throw RequestError(join(lines_, "\n  "));
    }
    return {is_verified, std::move(lines_), std::move(details_)};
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

  void add_line(const StepGroup& group, const std::string& line) {
    lines_.push_back(labels_lines_ ? cat(label_of(group), ": ", line) : line);
  }

  void add_conclusion(const StepGroup& group, const Comparison& comparison) {
    add_line(group, conclusion_of(comparison) + advice_on(comparison));
    has_given_reason_ = has_given_reason_ || comparison.verdict == Verdict::NotChecked;
  }

  void add_details(const StepGroup& group, const Comparison& comparison, const Names& unchecked) {
    for (const std::string& note : comparison.notes) add_line(group, note);
    details_.emplace_back(Datum::Map{{"steps", Datum::list_of(group.steps)},
                                     {"changes_results", group.effect == Effect::ChangesResults},
                                     {"not_checked", Datum::list_of(unchecked)},
                                     {"comparison", to_datum(comparison)}});
  }

  const Job& job_;
  bool labels_lines_;
  bool has_evidence_ = false, has_gap_ = false, data_was_used_ = false;
  bool has_given_reason_ = false;  ///< A line says why something was not verified.
  std::optional<std::string> data_error_;
  Names lines_;
  Datum::List details_;
};

}  // namespace

Verification verify_step_groups(const std::vector<StepGroup>& groups, const Job& job) {
  std::vector<std::pair<const StepGroup*, const Model*>> checks;
  for (size_t i = 0; i < groups.size(); ++i) {
    const Model* reference = groups[i].before;
    if (i + 1 < groups.size() && groups[i + 1].effect != Effect::ChangesResults && only_fixes_sizes(groups[i])) ++i;
    checks.emplace_back(&groups[i], reference);
  }
  Verifier verifier(job, checks.size() > 1);
  for (const auto& [group, reference] : checks) {
    if (group->effect != Effect::ChangesResults) {
      verifier.check_same(*group, *reference);
    } else if (group->change == Change::Precision) {
      verifier.check_float16(*group);
    } else {
      verifier.check_changed(*group);
    }
  }
  return std::move(verifier).finish();
}

}  // namespace onnxcut
