#include "fold/fold.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "steps/steps.h"
#include "steps/support/tail.h"

namespace onnxcut {
namespace {

Step simplify_step() {
  return {.name = "simplify",
          .summary = "Fold constants, and apply the rules until none fits",
          .details = "`onnxcut list rules` prints the rules. Tensors and nodes that later steps name are kept.",
          .parameters =
              {{.name = "exact", .kind = Kind::Flag, .description = "Run the bit-exact rules only.", .fallback = false},
               {.name = "skip", .kind = Kind::Rules, .description = "Rules to leave out."}},
          .example = R"({"step": "simplify", "exact": true})",
          .effect = Effect::KeepsResults,
          .run =
              [](const Arguments& arguments, StepContext& context) {
                RewriteOptions options = context.rewrite_options();
                options.exact |= arguments.flag("exact");
                for (const std::string& rule : arguments.texts("skip")) options.skip.insert(rule);
                const size_t rewrites = context.rewrite(context.rules(), options).total;
                if (options.limit != SIZE_MAX) options.limit -= std::min(options.limit, rewrites);
                hand_on_tail_operators(context, [&] { context.rewrite(context.rules(), options); });
              },
          .infers = true,
          .takes_tail_operators = true,
          .phase = Phase::Simplify};
}

Step fold_step() {
  return {
      .name = "fold",
      .summary = "Fold constants and known sizes, and no more",
      .details =
          "Dead code goes, and equal nodes and weights are merged. A result that would bloat the file stays a node.",
      .example = R"({"step": "fold"})",
      .effect = Effect::KeepsResults,
      .run = [](const Arguments& /*arguments*/, StepContext& context) { context.rewrite(folding_rules()); },
      .infers = true};
}

Step infer_shapes_step() {
  return {.name = "infer_shapes",
          .summary = "Derive every tensor's type and shape, and fail where they do not fit",
          .details = "Every run writes the shapes that it has derived. This step also insists that they agree.",
          .example = R"({"step": "infer_shapes"})",
          .effect = Effect::KeepsResults,
          .run =
              [](const Arguments& /*arguments*/, StepContext& context) {
                if (const auto conflict = infer_shapes(context.model())) {
                  throw RequestError(describe(*conflict->node), " cannot run: ", conflict->reason);
                }
              },
          .infers = true};
}

}  // namespace

Steps simplify_steps() { return {simplify_step(), fold_step(), infer_shapes_step()}; }

}  // namespace onnxcut
