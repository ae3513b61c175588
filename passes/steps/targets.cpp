#include <algorithm>
#include <unordered_set>

#include "base/messages.h"
#include "batch/isolate.h"
#include "batch/operators.h"
#include "batch/vectorize.h"
#include "io/barriers.h"
#include "legalize/legalize.h"
#include "legalize/target_record.h"
#include "lowering/lowering.h"
#include "lowering/plugins/plugins.h"
#include "lowering/shapes.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/infer/infer.h"
#include "steps/steps.h"
#include "steps/support/describe.h"

namespace onnxcut {
namespace {

Target target_of(const Arguments& arguments) {
  if (std::ranges::count_if(std::array{"name", "file", "definition"}, [&](auto key) { return arguments.has(key); }) !=
      1)
    throw InputError("give either 'name' or 'file', or else 'definition'");
  if (arguments.has("definition") && !arguments.datum("definition").as<Datum::Map>())
    throw InputError("'definition' takes an object");
  std::string release;
  if (arguments.has("version")) {
    const Datum& version = arguments.datum("version");
    release = version.as<std::string>() ? *version.as<std::string>() : to_json(version);
  }
  Target target = arguments.has("file")   ? Target::read(arguments.text("file"), release)
                  : arguments.has("name") ? Target::find(arguments.text("name"), release)
                                          : Target::find(to_json(arguments.datum("definition"), -1), release);
  if (!release.empty() && !target.has_releases)
    throw InputError("the target ", quote(target.name), " is the same for every 'version'");
  if (arguments.flag("plugin")) {
    if (!target.ops.contains("*.EfficientNMS_TRT") && !target.ops.contains("TRT.EfficientNMS_TRT"))
      throw InputError("the target ", quote(target.name), " has no EfficientNMS_TRT, which 'plugin' asks for");
    target.workarounds.emplace_back("nms_by_plugin");
  }
  return target;
}

std::string describe(const Obstacle& obstacle) { return cat(describe_some(obstacle.nodes), ": ", obstacle.reason); }

[[noreturn]] void refuse(const Model& model, const Target& target, const std::vector<Obstacle>& obstacles) {
  std::string reason =
      cat("the target ", quote(target.name), " cannot run these nodes, and no lowering replaces them:");
  for (const Obstacle& obstacle : obstacles) reason += "\n  " + describe(obstacle);
  if (std::ranges::any_of(obstacles,
                          [](const Obstacle& each) { return each.reason.starts_with(Obstacle::overflow); })) {
    reason +=
        "\n  Bound the operands with a Clip or, if you know that the values fit, run the step int32 with "
        "trust=everything first.";
  }
  std::vector<Remedy> remedies;
  if (std::ranges::count(obstacles, Obstacle::dynamic_shape, &Obstacle::reason) > 0) {
    remedies = {{"To fix shapes that depend on the data", remedy::MakeStatic{}},
                {"To fix those of inputs", remedy::FixInputShapes{}}};
  } else if (std::ranges::any_of(obstacles, [&model](const Obstacle& obstacle) {
               return lowering::plugin_needs_fixed_shapes(*obstacle.nodes[0], model.opset());
             })) {
    remedies = {{"To fix the shapes of inputs", remedy::FixInputShapes{}}};
  }
  remedies.push_back({"To write the model anyway", remedy::AllowUnsupported{}});
  throw Remediable<RequestError>(reason, remedies);
}

/// Refuses a model with post-processing. This runs before any lowering, which would be wasted on a detector's tail.
void require_network(const Model& model, const Target& target, const Arguments& arguments) {
  const std::vector<Obstacle> obstacles = find_obstacles(model, target);
  if (std::ranges::count(obstacles, Obstacle::post_processing, &Obstacle::reason) == 0) return;
  const std::string as_given = arguments.has("definition") ? to_json(arguments.datum("definition"), -1)
                                                           : arguments.text(arguments.has("name") ? "name" : "file");
  throw Remediable<RequestError>(
      cat("the target ", quote(target.name), " takes networks only, and this model also has post-processing"),
      "To put the network on the chip and the rest on the host", remedy::Split{as_given});
}

/// The illegal nodes of the main graph whose operands have no fixed sizes.
std::vector<Node*> illegal_symbolic_nodes(Model& model, const Target& target) {
  std::unordered_set<const Node*> illegal;
  for (const Obstacle& obstacle : find_obstacles(model, target)) {
    if (obstacle.is_lowered || lowering::plugin_needs_fixed_shapes(*obstacle.nodes[0], model.opset()))
      illegal.insert(obstacle.nodes.begin(), obstacle.nodes.end());
  }
  std::vector<Node*> nodes = model.graph().nodes();
  std::erase_if(nodes, [&](const Node* node) { return !illegal.contains(node) || lowering::has_static_inputs(*node); });
  return nodes;
}

/// Most lowerings need fixed sizes, so the nodes that would be left waiting for one are rewritten for one image.
/// Returns whether there were any.
bool isolate_image_for(const Target& target, Model& model) {
  std::vector<Node*> nodes = illegal_symbolic_nodes(model, target);
  if (nodes.empty()) return false;
  Model trial = model.clone();
  legalize(trial, target);
  const std::vector<Node*> left = illegal_symbolic_nodes(trial, target);
  std::erase_if(nodes, [&left](const Node* node) { return std::ranges::count(left, node->op(), &Node::op) == 0; });
  return batch::give_fixed_sizes(model, nodes);
}

/// False where those nodes mix the images. It tries on a copy, because a refusal leaves the graph half rewritten.
bool can_isolate_image_for(const Target& target, const Model& model) {
  Model trial = model.clone();
  infer_shapes(trial);
  try {
    isolate_image_for(target, trial);
    return true;
  } catch (const RequestError&) {
    return false;
  }
}

void run_target(const Arguments& arguments, StepContext& context) {
  Model& model = context.model();
  const Target target = target_of(arguments);
  infer_shapes(model);
  const bool is_strict = !arguments.flag("allow_unsupported");
  if (!target.post_processing && is_strict) require_network(model, target, arguments);
  if (!batch::batched_inputs(model).empty()) {
    if (target.static_shapes && !target.dynamic_batch) {
      if (is_strict) batch::refuse_symbolic_batch(model, cat("the target ", quote(target.name), " needs fixed shapes"));
    } else if ((is_strict || can_isolate_image_for(target, model)) && isolate_image_for(target, model)) {
      context.rewrite(context.rules());
    }
  }
  const size_t outputs = model.graph().outputs().size();
  const int64_t opset = model.opset();
  const LegalizeOptions options{.max_candidates = arguments.optional_integer("max_candidates"),
                                .rounds = arguments.optional_integer("rounds"),
                                .run_rules = [&context](const Rules& rules) { context.rewrite(rules); }};
  std::vector<Obstacle> obstacles = legalize(model, target, options);
  if (batch::vectorize(model)) obstacles = legalize(model, target, options);
  // The target must also take the barriers that saving adds.
  std::optional<Model> saved = io::with_barriers(model);
  if (saved) {
    infer_shapes(*saved);
    obstacles = find_obstacles(*saved, target);
  }

  if (!obstacles.empty() && is_strict) refuse(model, target, obstacles);
  record_target(model, target);
  for (const Obstacle& obstacle : obstacles) context.note(cat("Unsupported: ", describe(obstacle), '.'));
  if (model.opset() != opset)
    context.note(cat("The opset is ", model.opset(), " now, as ",
                     model.opset() > opset ? "the lowerings need." : "the target needs."));
  if (model.graph().outputs().size() > outputs) {
    context.note(
        cat(quote(model.graph().ports().back().name), " is true where the target's limits may have cost a detection."));
  }
}

}  // namespace

Steps target_steps() {
  const lowering::LoweringOptions defaults;
  std::vector<std::string> names;
  for (const BuiltinTarget& target : builtin_targets()) names.push_back(target.name);
  return {{.name = "target",
           .summary = "Rewrite a static model into what a chip, a converter or a runtime gets right",
           .details = "onnxcut simplifies before this step and not after it. See [targets.md](targets.md).",
           .parameters =
               {{.name = "name", .description = "A built-in target.", .choices = names},
                {.name = "file", .kind = Kind::Path, .description = "In place of that, a target file."},
                {.name = "definition", .kind = Kind::Any, .description = "In place of that, what such a file holds."},
                {.name = "version",
                 .kind = Kind::Any,
                 .description = "The toolchain's release, such as 10.3, if a later one may be relied on."},
                {.name = "max_candidates",
                 .kind = Kind::Integer,
                 .description = cat("For NMS by matrices or in the plugin: how many boxes go in; ",
                                    defaults.max_candidates, " unless given."),
                 .minimum = 1},
                {.name = "rounds",
                 .kind = Kind::Integer,
                 .description =
                     cat("For NMS by matrices: the rounds that it has to settle; ", defaults.rounds, " unless given."),
                 .minimum = 1},
                {.name = "plugin",
                 .kind = Kind::Flag,
                 .description = "Runs every NMS in TensorRT's EfficientNMS_TRT; see [plugins.md](plugins.md).",
                 .fallback = false},
                {.name = "allow_unsupported",
                 .kind = Kind::Flag,
                 .description = "Goes on even if illegal nodes are left, and names them in the summary.",
                 .fallback = false}},
           .example = R"({"step": "target", "name": "tflite"})",
           .effect = Effect::ReplacesPostProcessing,
           .run = run_target,
           .infers = true,
           .takes_tail_operators = true,
           .check = target_of,
           .phase = Phase::Legalize,
           .limits_capacity = true}};
}

}  // namespace onnxcut
