#include "onnxcut/job/job.h"

#include <algorithm>
#include <chrono>
#include <deque>

#include "analysis/walks.h"
#include "base/messages.h"
#include "batch/vectorize.h"
#include "eval/side_by_side.h"
#include "job/advice.h"
#include "job/earlier_target.h"
#include "job/remedies.h"
#include "job/run.h"
#include "job/summary.h"
#include "job/verification.h"
#include "lowering/plugins/plugins.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/io/io.h"
#include "opset/ir_version.h"
#include "tail/standard.h"

namespace onnxcut {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

Effect effect_of(const PlannedStep& planned) { return planned.step->effect; }

bool changes_precision(const PlannedStep& planned) { return planned.step->change == Change::Precision; }

bool limits_capacity(const PlannedStep& planned) {
  const auto is_given_limit = [&planned](const Parameter& parameter) {
    return parameter.limits_capacity && planned.arguments.has(parameter.name);
  };
  return planned.step->limits_capacity || std::ranges::any_of(planned.step->parameters, is_given_limit);
}

/// Without the log, for trial runs on a copy.
RewriteOptions silent(RewriteOptions options) {
  options.log = nullptr;
  return options;
}

GivenInputs given_inputs_of(const Job& job) {
  GivenInputs given{.paths = job.data};
  for (const NamedTensors& sample : job.samples) {
    auto& tensors = given.samples.emplace_back();
    for (const auto& [name, tensor] : sample) tensors[name] = tensor;
  }
  return given;
}

size_t end_of_group(const Plan& plan, size_t first) {
  const auto changes_results = [&plan](size_t index) { return effect_of(plan[index]) == Effect::ChangesResults; };
  // Consecutive uses of one step that may change anything are checked together, since each check runs the whole model.
  const auto belongs = [&](size_t index) {
    if (!changes_results(first)) return !changes_results(index);
    return plan[index].step == plan[first].step && plan[first].step->change == Change::Anything;
  };
  size_t last = first + 1;
  while (last < plan.size() && belongs(last)) ++last;
  return last;
}

Model with_standard_operators(Model model) {
  tail::lower_to_standard_operators(model);
  batch::vectorize(model);
  infer_shapes(model);
  return model;
}

/// Nothing where a plugin has no standard form.
std::optional<Model> without_plugins(Model model) try {
  lowering::lower_plugins(model);
  if (!lowering::plugin_nodes(model).empty()) return std::nullopt;
  return with_standard_operators(std::move(model));
} catch (const RequestError&) {
  return std::nullopt;
}

/// A copy that ONNX Runtime can run. `stand_ins` gets the types of the plugins whose standard forms take their place.
Model snapshot_of(const Model& model, std::set<std::string>& stand_ins) {
  const std::vector<const Node*> plugins = lowering::plugin_nodes(model);
  std::optional<Model> lowered = plugins.empty() ? std::nullopt : without_plugins(model.clone());
  if (!lowered) return with_standard_operators(model.clone());
  for (const Node* plugin : plugins) stand_ins.emplace(plugin->op_type());
  return std::move(*lowered);
}

size_t firings_of(const Rule& rule, const RunReport& run) {
  const auto found = run.rewrites.applied.find(rule.name);
  return found == run.rewrites.applied.end() ? 0 : found->second;
}

std::string note_on_added_rule(const Rule& rule, const RunReport& run) {
  const size_t count = firings_of(rule, run);
  return cat("The rule ", quote(rule.name), count == 0 ? " did not fire; -v tells how candidates missed" : " fired ",
             count == 0 ? "" : count_of(count, "time"), '.');
}

/// Runs the plan a group at a time, and keeps the model as it was between them to compare.
void run_and_verify(Model& model, const Plan& plan, const Job& job, const Catalog& catalog, const RunOptions& whole,
                    JobReport& report) {
  if (job.verify.value_or(!results_where(model, selects).empty())) eval::start_runtimes();
  std::deque<Model> snapshots;
  std::set<std::string> stand_ins;
  snapshots.push_back(snapshot_of(model, stand_ins));
  std::vector<StepGroup> groups;
  for (size_t first = 0; first < plan.size();) {
    RunOptions options = whole;
    options.first = first;
    options.last = end_of_group(plan, first);
    const RunReport run = run_plan(model, plan, catalog, options);
    first = options.last;

    StepGroup& group = groups.emplace_back(StepGroup{.before = &snapshots.back(), .rewrites = run.rewrites.total});
    const bool needs_snapshot = first < plan.size() || !lowering::plugin_nodes(model).empty();
    if (needs_snapshot) snapshots.push_back(snapshot_of(model, stand_ins));
    group.after = needs_snapshot ? &snapshots.back() : &model;
    group.change = plan[options.first].step->change;
    group.limits_capacity =
        std::ranges::any_of(std::span(plan).subspan(options.first, options.last - options.first), limits_capacity);
    group.replay = [&plan, &catalog, options](Model& copy, size_t limit) {
      RunOptions limited = options;
      limited.rewrite = silent(options.rewrite);
      limited.before_step = limited.after_step = nullptr;
      limited.rewrite.limit = limit;
      return run_plan(copy, plan, catalog, limited).rewrites;
    };
    for (const StepReport& step : run.steps) {
      group.steps.push_back(step.name);
      group.effect = std::max(group.effect, step.effect);
      report.run.steps.push_back(step);
    }
    add_to(report.run.rewrites, run.rewrites);
    std::ranges::copy(run.notes, std::back_inserter(report.run.notes));
  }
  if (plan.empty()) {
    infer_shapes(model);
    groups.push_back(
        {.steps = {"load"}, .before = &snapshots.back(), .after = stand_ins.empty() ? &model : &snapshots.back()});
  }
  const bool replaced = std::ranges::count(report.run.steps, Effect::ReplacesPostProcessing, &StepReport::effect) > 0;
  const bool rests_on_added_rule =
      std::ranges::any_of(added_rules(plan), [&](const Rule& rule) { return firings_of(rule, report.run) > 0; });
  const bool rounds = std::ranges::any_of(plan, changes_precision);
  if (!job.verify.value_or(replaced || rounds || rests_on_added_rule || job.has_data())) return;
  report.verification = verify_step_groups(groups, job);
  if (!stand_ins.empty()) {
    report.verification->lines.push_back(
        cat("not checked: the results of ", join(std::vector(stand_ins.begin(), stand_ins.end())),
            " itself, which ONNX Runtime lacks; onnxcut's own lowering of the plugin ran in its place"));
  }
}

/// The job's own step that simplifies, where it follows all edits; or else the end.
Plan::const_iterator closing_simplify(const Plan& plan) {
  const auto last = std::ranges::find_if(
      plan.rbegin(), plan.rend(), [](const PlannedStep& planned) { return planned.step->phase != Phase::Legalize; });
  const bool simplifies = last != plan.rend() && last->step->phase == Phase::Simplify && last->place.empty();
  return simplifies ? last.base() - 1 : plan.end();
}

/// The assertions just before the closing simplify, reduced to their arguments about operators.
Plan closing_operator_assertions(const Plan& plan) {
  Plan assertions;
  if (closing_simplify(plan) == plan.end()) return assertions;
  for (auto planned = std::reverse_iterator(closing_simplify(plan));
       planned != plan.rend() && planned->step->phase == Phase::Assert; ++planned) {
    Datum::Map claims;
    for (const Parameter& parameter : planned->step->parameters) {
      if (parameter.constrains_operators && planned->arguments.has(parameter.name))
        claims.push_back({parameter.name, planned->arguments.datum(parameter.name)});
    }
    if (!claims.empty()) assertions.push_back({planned->step, Arguments(claims), planned->place});
  }
  return assertions;
}

/// The simplifier fuses operators into others, which a recipe's assertion may forbid. Returns that assertion's error.
std::optional<std::string> assertion_broken_by_simplifying(const Model& model, const Plan& plan, const Job& job,
                                                           const Catalog& catalog) {
  const Plan assertions = closing_operator_assertions(plan);
  if (assertions.empty()) return std::nullopt;
  Model trial = model.clone();
  run_plan(trial, {plan.begin(), closing_simplify(plan) + 1}, catalog,
           {.rewrite = silent(job.rewrite), .given_inputs = given_inputs_of(job)});
  try {
    run_plan(trial, assertions, catalog);
    return std::nullopt;
  } catch (const RequestError& error) {
    return error.what();
  }
}

JobReport run_planned(Model& model, Plan plan, const Job& job, const Catalog& catalog, const Step* last_step,
                      RunTracker& tracker) {
  JobReport report{.before = summarize(model)};
  EarlierTarget earlier_target(model, plan);
  earlier_target.spare(plan);
  const std::optional<std::string> broken = assertion_broken_by_simplifying(model, plan, job, catalog);
  if (broken) plan.erase(closing_simplify(plan));
  if (last_step) plan.push_back({last_step});
  const bool may_replace = std::ranges::count(plan, Effect::ReplacesPostProcessing, effect_of) > 0;
  const Rules added = added_rules(plan);
  const RunOptions options{.rewrite = job.rewrite,
                           .after_step = job.after_step,
                           .given_inputs = given_inputs_of(job),
                           .before_step = std::bind_front(&RunTracker::before_step, &tracker)};
  const bool rounds = std::ranges::any_of(plan, changes_precision);
  if (job.verify.value_or(may_replace || rounds || !added.empty() || job.has_data())) {
    run_and_verify(model, plan, job, catalog, options, report);
  } else {
    report.run = run_plan(model, plan, catalog, options);
  }
  // Simplifying may have inlined the functions that needed a higher IR version. A recipe may have chosen the version.
  if (job.opset && !job.ir_version && !job.recipe) lower_ir_version(model);
  report.after = summarize(model);
  for (const Rule& rule : added) report.run.notes.push_back(note_on_added_rule(rule, report.run));
  if (broken) report.run.notes.push_back(cat("Not simplified, since this would then fail: ", *broken, '.'));
  // A last step that splits the model applies the job's target to the network parts alone, and reports on it.
  if (!last_step || earlier_target.is_kept())
    std::ranges::copy(earlier_target.check(model), std::back_inserter(report.run.notes));
  std::ranges::copy(advice_for(model, report.run, tracker), std::back_inserter(report.run.notes));
  return report;
}

JobReport run_and_save(Model& model, const Plan& plan, const Job& job, const Catalog& catalog,
                       const std::optional<std::string>& output) {
  JobReport report = run_and_check(model, plan, job, catalog);
  if (const std::string advice = advice_on_quantizing(model, report.run); !advice.empty())
    report.run.notes.push_back(advice);
  if (output) {
    if (output->find('.') == std::string::npos && named_values(model).contains(*output))
      report.run.notes.push_back(
          cat("-o and --output name the file; to end the model at the tensor ", quote(*output), ", give --outputs."));
    report.after.bytes = save(model, *output);
    report.after.path = *output;
  }
  return report;
}

}  // namespace

JobReport run_and_check(Model& model, const Plan& plan, const Job& job, const Catalog& catalog, const Step* last_step,
                        std::string_view subcommand) {
  const std::vector<std::string> files = model.source_files;
  JobReport report;
  RunTracker tracker;
  spell_remedies_of([&] { report = run_planned(model, plan, job, catalog, last_step, tracker); }, model, job,
                    subcommand, tracker);
  if (!files.empty()) {
    report.before.path = files.front();
    report.before.bytes = size_of_files(files);
  }
  return report;
}

JobReport run_job(Model& model, const Job& job, const Catalog& catalog, const std::optional<std::string>& output) {
  const Clock::time_point start = Clock::now();
  const Plan plan = make_plan(job, catalog);
  JobReport report = run_and_save(model, plan, job, catalog, output);
  report.seconds = seconds_since(start);
  return report;
}

JobReport run_job(const std::string& input, const std::optional<std::string>& output, const Job& job,
                  const Catalog& catalog) {
  const Clock::time_point start = Clock::now();
  const Plan plan = make_plan(job, catalog);
  Model model = load(input);
  JobReport report = run_and_save(model, plan, job, catalog, output);
  report.seconds = seconds_since(start);
  return report;
}

std::string default_output_path(const std::string& input, std::string_view part) {
  const std::string ending = ".onnx";
  const size_t stem = input.size() - (lowercase(input).ends_with(ending) ? ending.size() : 0);
  return cat(input.substr(0, stem), '.', part, ending);
}

}  // namespace onnxcut
