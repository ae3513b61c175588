#include <algorithm>

#include "onnxcut/passes/static.h"

#include "analysis/walks.h"
#include "base/messages.h"
#include "legalize/target_record.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ir/registry.h"
#include "static/obstacle.h"
#include "steps/steps.h"
#include "steps/support/tail.h"

namespace onnxcut {
namespace {

Parameter capacity(std::string name, std::string description) {
  return {.name = std::move(name),
          .kind = Kind::Integer,
          .description = std::move(description),
          .minimum = 1,
          .limits_capacity = true};
}

/// Only a model that selects has `rows`; otherwise a branch or a loop made a size vary.
void report_to(StepContext& context, const StaticReport& report, bool has_rows) {
  for (auto first = report.outputs.begin(); first != report.outputs.end();) {
    std::vector<std::string> names;
    auto next = first;
    for (; next != report.outputs.end() && next->count == first->count; ++next) names.push_back(quote(next->name));
    const std::string size =
        has_rows ? cat(first->capacity, " rows") : cat(count_of(first->capacity, "place"), " on axis ", first->axis);
    context.note(cat(join(names), names.size() == 1 ? " has " : " have ", size, " now: as many as ",
                     quote(first->count), " says are the original's, and the rest are zeros."));
    first = next;
  }
  for (const std::string& note : report.notes) context.note(note);
  if (!report.overflow.empty()) {
    context.note(cat(quote(report.overflow), " is true where a capacity that you set has changed the detections."));
  }
  if (!report.changed) context.set_effect(Effect::KeepsResults);
}

/// Whether the model has free input sizes, and no operator that selects rows by the data.
bool is_dynamic_by_inputs_only(const Model& model) {
  const auto is_fixed = [](const Value* input) { return input->declared.is_static() || input->uses().empty(); };
  const auto filters_rows = [](const Node* node) { return has_trait(node->op(), Trait::Filters); };
  return !std::ranges::all_of(model.graph().inputs(), is_fixed) &&
         std::ranges::none_of(model.graph().all_nodes(), filters_rows);
}

/// Such a model is left alone, since making it static begins with simplifying, which would undo the lowerings.
bool is_static_for_a_target(Model& model) {
  if (!has_target_record(model)) return false;
  infer_shapes(model);
  return std::ranges::none_of(model.graph().all_nodes(),
                              [](const Node* node) { return obstacle_in(*node).has_value(); });
}

void run(const Arguments& arguments, StepContext& context) {
  if ((arguments.flag("allow_free_inputs") && is_dynamic_by_inputs_only(context.model())) ||
      is_static_for_a_target(context.model())) {
    context.set_effect(Effect::KeepsResults);
    return;
  }
  const StaticOptions options{arguments.optional_integer("max_detections"), arguments.optional_integer("max_proposals"),
                              arguments.optional_integer("max_candidates"),
                              arguments.optional_integer("max_iterations")};
  const PassRunner passes{[&] { context.rewrite(context.rules()); },
                          [&](const Rules& rules) { context.rewrite(rules); }};
  const bool has_rows = !results_where(context.model(), selects).empty();
  report_to(context, make_static(context.model(), options, passes), has_rows);
  hand_on_tail_operators(context);
}

}  // namespace

Step static_step() {
  return {.name = "static",
          .summary = "Replace every data-dependent shape by a fixed capacity and a count",
          .details =
              "The capacities are proven from the graph. A smaller one saves time, and adds the output "
              "`overflow`. See [static.md](static.md).",
          .parameters = {capacity("max_detections", "The most rows in the outputs."),
                         capacity("max_proposals", "The most rows out of an NMS that feeds another."),
                         capacity("max_candidates", "The most rows into each NMS."),
                         capacity("max_iterations", "The most iterations of each loop that may stop early."),
                         {.name = "allow_free_inputs",
                          .kind = Kind::Flag,
                          .description =
                              "Leaves a model with free input sizes as it is, unless it selects rows by the data.",
                          .fallback = false}},
          .example = R"({"step": "static", "max_detections": 20})",
          .effect = Effect::ReplacesPostProcessing,
          .run = run,
          .infers = true,
          .takes_tail_operators = true};
}

}  // namespace onnxcut
