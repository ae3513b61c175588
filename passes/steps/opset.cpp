#include "opset/opset.h"
#include "base/messages.h"
#include "functions/inline.h"
#include "io/limits.h"
#include "opset/ir_version.h"
#include "steps/steps.h"

namespace onnxcut {
namespace {

Step opset_step() {
  return {
      .name = "opset",
      .summary = "Convert to another opset, up or down, with the same results",
      .details =
          "Subgraphs and local functions are converted too. An operator that an older opset lacks is decomposed "
          "into simpler ones. Where the opset cannot express a node, the step fails and says why. The IR version "
          "becomes that of the opset, or the lowest above it that the model allows.",
      .parameters = {{.name = "version",
                      .kind = Kind::Integer,
                      .description = "The opset of the default domain.",
                      .required = true,
                      .minimum = oldest_target_opset}},
      .example = R"({"step": "opset", "version": 18})",
      .effect = Effect::KeepsResults,
      .run = [](const Arguments& arguments, StepContext& context) {
        const size_t functions = context.model().functions.size();
        convert_opset(context.model(), arguments.integer("version"));
        lower_ir_version(context.model());
        const size_t inlined = functions - context.model().functions.size();
        if (inlined == 0) return;
        context.note(cat("Inlined ", count_of(inlined, "local function"), " whose conversion depends on the caller."));
      }};
}

Step ir_version_step() {
  return {.name = "ir_version",
          .summary = "Set the IR version, for a runtime that refuses newer files",
          .details =
              "onnxcut simplifies before this step and not after it. It fails where the model uses an element type "
              "or a feature that came later. See [opset.md](opset.md#the-ir-version).",
          .parameters = {{.name = "version",
                          .kind = Kind::Integer,
                          .description = "The IR version.",
                          .required = true,
                          .minimum = io::limits::oldest_ir_version,
                          .maximum = newest_ir_version}},
          .example = R"({"step": "ir_version", "version": 8})",
          .effect = Effect::KeepsResults,
          .run =
              [](const Arguments& arguments, StepContext& context) {
                Model& model = context.model();
                const int64_t version = arguments.integer("version");
                set_ir_version(model, version);
                if (ir_version_of_opset(model.opset()) <= std::max<int64_t>(version, 4)) return;
                context.note(cat("Opset ", model.opset(), " is newer than IR version ", version,
                                 ", so a runtime of that age needs a lower opset too."));
              },
          .phase = Phase::Legalize};
}

Step inline_functions_step() {
  return {.name = "inline_functions",
          .summary = "Replace each call of a local function by its body",
          .details = "The simplifier does so too, but leaves a call that would swell the model a hundredfold.",
          .example = R"({"step": "inline_functions"})",
          .effect = Effect::KeepsResults,
          .run = [](const Arguments& /*arguments*/, StepContext& context) { inline_functions(context.model()); }};
}

}  // namespace

Steps opset_steps() { return {opset_step(), ir_version_step(), inline_functions_step()}; }

}  // namespace onnxcut
