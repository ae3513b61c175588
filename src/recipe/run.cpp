#include <chrono>

#include "base/messages.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/recipe/recipe.h"
#include "onnxcut/recipe/select.h"
#include "recipe/pins.h"

namespace onnxcut {
namespace {

/// Makes each output's value bear the output's name, so that a step need not tell the two apart.
void name_outputs(Graph& graph) {
  const std::vector<bool> needs_identity = graph.outputs_needing_identity();
  for (size_t i = 0; i < needs_identity.size(); ++i) {
    Value* value = graph.outputs()[i];
    const std::string& name = graph.ports()[i].name;
    if (value->name == name && !needs_identity[i]) continue;
    if (needs_identity[i] || !value->name.empty()) {
      Value* copy = graph.add_node(Op::Identity, {value}).output();
      copy->facts = value->facts;
      graph.set_output(i, copy);
    }
    graph.outputs()[i]->name = name;
  }
}

/// Takes those Identity nodes away again, where the step has left them as they were.
void unname_outputs(Graph& graph, const Values& before, const Values& named) {
  for (size_t i = 0; i < before.size(); ++i) {
    if (named[i] == before[i] || named[i]->is_removed() || !named[i]->producer_if(Op::Identity)) continue;
    Node& identity = *named[i]->producer();
    named[i]->replace_uses_with(identity.input(0));
    graph.remove(identity);
  }
}

class Context final : public StepContext {
 public:
  Effect effect;

  Context(Model& model, const Plan& plan, size_t index, const Catalog& catalog, const RunOptions& options,
          RunReport& report)
      : effect(plan[index].step->effect),
        model_(model),
        plan_(plan),
        steps_(std::span(plan).subspan(index)),
        catalog_(catalog),
        options_(options),
        report_(report),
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

  Value* tensor(std::string_view key) const override { return select(key, &Selection::tensor); }
  Values tensors(std::string_view key) const override {
    return planned().arguments.has(key) ? select(key, &Selection::tensors) : Values{};
  }
  Node& node(std::string_view key) const override { return select(key, &Selection::node); }
  std::vector<Node*> nodes(std::string_view key) const override {
    return planned().arguments.has(key) ? select(key, &Selection::nodes) : std::vector<Node*>{};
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
  Result select(std::string_view key, Result (Selection::*find)(const Datum&) const) const {
    const Datum& selectors = planned().arguments.datum(key);
    const Selection selection(model_.graph());
    return in_place(planned().place.empty() ? "" : quote(key),
                    [&]() -> Result { return (selection.*find)(selectors); });
  }

  Model& model_;
  const Plan& plan_;
  std::span<const PlannedStep> steps_;  // this one and all that follow
  const Catalog& catalog_;
  const RunOptions& options_;
  RunReport& report_;
  size_t earlier_notes_;
  mutable Rules rules_;  // listed on first need
};

/// Runs a step that edits an inferred graph by hand, infers it again, and returns whether its shapes fit. Where they
/// did before, they must.
bool run_edit(const PlannedStep& planned, Context& context, bool shapes_fitted) {
  Model& model = context.model();
  const Values before = model.graph().outputs();
  name_outputs(model.graph());
  const Values named = model.graph().outputs();
  planned.step->run(planned.arguments, context);
  unname_outputs(model.graph(), before, named);
  const std::optional<ShapeConflict> conflict = infer_shapes(model);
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
  for (size_t index = options.first; index < std::min(options.last, plan.size()); ++index) {
    const auto start = std::chrono::steady_clock::now();
    const PlannedStep& planned = plan[index];
    Context context(model, plan, index, catalog, options, report);
    in_place(planned.place, [&] {
      if (planned.step->infers) {
        planned.step->run(planned.arguments, context);
        shapes_fit.reset();
      } else {
        shapes_fit = run_edit(planned, context, shapes_fit ? *shapes_fit : !infer_shapes(model));
      }
    });
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    report.steps.push_back({planned.step->name, context.effect, taken.count()});
    if (options.after_step) options.after_step(planned, model);
  }
  if (report.steps.empty()) infer_shapes(model);
  return report;
}

}  // namespace onnxcut
