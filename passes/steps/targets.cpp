#include "onnxcut/passes/targets.h"
#include "onnxcut/base/error.h"
#include "onnxcut/passes/fold.h"
#include "onnxcut/passes/opset.h"
#include "steps/steps.h"

namespace onnxcut {
namespace {

void run_target(const Arguments& arguments, StepContext& context) {
  const Graph& graph = context.model().graph();
  const std::string& target = arguments.text("name");
  TargetOptions options;
  options.max_candidates = arguments.optional_integer("max_candidates").value_or(options.max_candidates);
  options.rounds = arguments.optional_integer("rounds").value_or(options.rounds);

  if (const int64_t opset = opset_for_target(context.model(), target); opset != context.model().opset()) {
    convert_opset(context.model(), opset);
    context.note(cat("The opset is ", opset, " now, as this target needs."));
  }
  Rules rules = folding_rules();
  for (Rule& rule : lowering_rules(context.model(), target, options)) rules.push_back(std::move(rule));
  const size_t outputs = graph.outputs().size();
  context.rewrite(rules);
  if (graph.outputs().size() > outputs) {
    context.note(
        cat(quote(graph.ports().back().name), " is true where the target's limits may have cost a detection."));
  }
  for (const Obstacle& obstacle : find_obstacles(context.model(), target)) {
    const size_t others = obstacle.nodes.size() - 1;
    context.note(cat("Left as it is: ", describe(*obstacle.nodes[0]), others > 0 ? cat(" and ", others, " more") : "",
                     " (", obstacle.reason, ")."));
  }
}

}  // namespace

Steps target_steps() {
  const TargetOptions defaults;
  return {{.name = "target",
           .summary = "Rewrite a static model into what a converter or runtime gets right",
           .details = "A job simplifies before this step and not after it. See [targets.md](targets.md).",
           .parameters = {{.name = "name", .description = "The target.", .required = true, .choices = target_names()},
                          {.name = "max_candidates",
                           .kind = Kind::Integer,
                           .description =
                               cat("For npu: how many boxes go into NMS; ", defaults.max_candidates, " unless given."),
                           .minimum = 1},
                          {.name = "rounds",
                           .kind = Kind::Integer,
                           .description =
                               cat("For npu: the rounds that NMS has to settle; ", defaults.rounds, " unless given."),
                           .minimum = 1}},
           .example = R"({"step": "target", "name": "tflite"})",
           .effect = Effect::ReplacesPostProcessing,
           .run = run_target}};
}

}  // namespace onnxcut
