#include <chrono>

#include "base/messages.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/recipe/recipe.h"
#include "onnxcut/recipe/select.h"
#include "recipe/editor.h"
#include "recipe/pins.h"

namespace onnxcut {
namespace {

class Context final : public StepContext {
 public:
  Effect effect;

  Context(Model& model, const Plan& plan, size_t index, const Catalog& catalog, const RunOptions& options,
          RunReport& report, Editor* editor)
      : effect(plan[index].step->effect),
        model_(model),
        plan_(plan),
        steps_(std::span(plan).subspan(index)),
        catalog_(catalog),
        options_(options),
        report_(report),
        editor_(editor),
        earlier_notes_(report.notes.size()) {}

  /// This step's notes, for an error: no summary will show them, and they often hold the cause.
  std::string note_lines() const {
    std::string lines;
    for (const std::string& note : std::span(report_.notes).subspan(earlier_notes_)) lines += "\n  " + note;
    return lines;
  }

  Model& model() const override { return model_; }
  const std::string& folder() const override { return planned().folder; }
  const GivenInputs& given_inputs() const override { return options_.given_inputs; }

  Value* tensor(std::string_view key) const override { return select(key, &Selection::tensor, &Editor::tensor); }
  Values tensors(std::string_view key) const override {
    return planned().arguments.has(key) ? select(key, &Selection::tensors, &Editor::tensors) : Values{};
  }
  Node& node(std::string_view key) const override { return select(key, &Selection::node, &Editor::node); }
  std::vector<Node*> nodes(std::string_view key) const override {
    return planned().arguments.has(key) ? select(key, &Selection::nodes, &Editor::nodes) : std::vector<Node*>{};
  }

  Editor& editor() const override {
    if (!editor_) throw std::logic_error("a step that infers the model itself has no editor");
    return *editor_;
  }

  const Rules& rules() const override {
    if (rules_.empty()) {
      rules_ = added_rules(plan_, plan_.size() - steps_.size());
      rules_.insert(rules_.end(), catalog_.rules.begin(), catalog_.rules.end());
    }
    return rules_;
  }

  RewriteOptions rewrite_options() const override {
    RewriteOptions options = options_.rewrite;
    if (options.limit != SIZE_MAX) options.limit -= std::min(options.limit, report_.rewrites.total);
    return options;
  }

  RewriteReport rewrite(const Rules& rules, const RewriteOptions& options) override {
    Pins pins(model_, steps_.subspan(1));
    RewriteReport done = onnxcut::rewrite(model_, rules, options);
    pins.release();
    add_to(report_.rewrites, done);
    return done;
  }

  bool next_step_takes_tail_operators() const override {
    return steps_.size() > 1 && steps_[1].step->takes_tail_operators;
  }

  void note(std::string text) override { report_.notes.push_back(std::move(text)); }
  void set_effect(Effect actual) override { effect = actual; }

 private:
  const PlannedStep& planned() const { return steps_.front(); }

  template <class Result>
  Result select(std::string_view key, Result (Selection::*search)(const Datum&) const,
                Result (Editor::*look_up)(const Datum&)) const {
    const Datum& selectors = planned().arguments.datum(key);
    return in_place(planned().place.empty() ? "" : quote(key), [&]() -> Result {
      if (editor_ && editor_->is_local()) return (editor_->*look_up)(selectors);
      return (Selection(model_.graph()).*search)(selectors);
    });
  }

  Model& model_;
  const Plan& plan_;
  std::span<const PlannedStep> steps_;  // this one and all that follow
  const Catalog& catalog_;
  const RunOptions& options_;
  RunReport& report_;
  Editor* editor_;
  size_t earlier_notes_;
  mutable Rules rules_;  // listed on first need
};

/// Infers the model after an edit, and returns whether its shapes fit. Where they did before, they must.
bool finish_editing(const Context& context, bool shapes_fitted) {
  const std::optional<ShapeConflict> conflict = context.editor().close();
  if (conflict && shapes_fitted)
    throw RequestError(describe(*conflict->node), " could no longer run: ", conflict->reason, context.note_lines());
  return !conflict;
}

}  // namespace

std::string_view to_string(Effect effect) {
  if (effect == Effect::KeepsResults) return "keeps results";
  return effect == Effect::ReplacesPostProcessing ? "replaces post-processing" : "changes results";
}

void add_to(RewriteReport& sum, const RewriteReport& more) {
  for (const auto& [rule, count] : more.applied) sum.applied[rule] += count;
  sum.total += more.total;
  sum.cycling.insert(more.cycling.begin(), more.cycling.end());
  if (!more.last.empty()) sum.last = more.last;
  // Each run meets the same rewrites that it cannot afford.
  sum.over_budget = std::max(sum.over_budget, more.over_budget);
}

Rules added_rules(const Plan& plan, size_t last) {
  Rules rules;
  for (const PlannedStep& planned : std::span(plan).first(std::min(last, plan.size()))) {
    if (planned.step->added_rule) rules.push_back(planned.step->added_rule(planned.arguments));
  }
  return rules;
}

RunReport run_plan(Model& model, const Plan& plan, const Catalog& catalog, const RunOptions& options) {
  RunReport report;
  std::optional<bool> shapes_fit;  // known after an edit, which has left the model inferred
  std::optional<Editor> editor;    // kept from one local step to the next
  const size_t last = std::min(options.last, plan.size());
  for (size_t index = options.first; index < last; ++index) {
    const auto start = std::chrono::steady_clock::now();
    const PlannedStep& planned = plan[index];
    if (options.before_step) options.before_step(planned, model);
    if (planned.step->infers) {
      shapes_fit.reset();
    } else if (!editor) {
      if (!shapes_fit) shapes_fit = in_place(planned.place, [&] { return !infer_shapes(model); });
      editor.emplace(model);
    }
    Context context(model, plan, index, catalog, options, report, editor ? &*editor : nullptr);
    in_place(planned.place, [&] {
      planned.step->run(planned.arguments, context);
      if (!editor) return;
      const bool next_step_edits = index + 1 < last && !plan[index + 1].step->infers;
      if (editor->is_local() && next_step_edits && !options.after_step) return editor->set_local(false);
      shapes_fit = finish_editing(context, shapes_fit == true);
      editor.reset();
    });
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    report.steps.push_back({planned.step->name, context.effect, taken.count()});
    if (options.after_step) options.after_step(planned, model);
  }
  if (report.steps.empty()) infer_shapes(model);
  return report;
}

}  // namespace onnxcut
