#include "cli/command.h"
#include "onnxcut/base/error.h"
#include "onnxcut/catalog.h"
#include "onnxcut/inspect/inspect.h"
#include "onnxcut/io/io.h"

namespace onnxcut::cli {
namespace {

Outcome run_inspect_command(const Invocation& call) {
  const Model model = load(call.text("MODEL"));
  InspectOptions options{.draws = call.has("--draw")};
  if (call.has("--find")) options.find = call.text("--find");
  if (call.has("--target")) options.target = call.text("--target");
  Inspection inspection = inspect(model, options);
  if (call.has("--suggest")) inspection.recipe = suggest_recipe(model, inspection, builtin_catalog());
  if (options.draws) save_drawing(model, inspection, call.text("--draw"));

  if (call.has("--json")) return {to_json(to_datum(inspection))};
  if (call.has("--suggest")) return {to_json(inspection.recipe)};
  if (call.has("--quiet") && options.draws && !options.find && !options.target) return {};
  return {answer_text(inspection, call.style, call.has("--verbose"))};
}

}  // namespace

Command inspect_command() {
  return {.name = "inspect",
          .summary = "Show what a model holds, why its shapes are dynamic, and where to cut it.",
          .options = {{"MODEL", Takes::One, "", "The model; its weights are not read", true},
                      {"--find", Takes::One, "REGEX", "List the tensors and nodes whose name or operator matches"},
                      {"--target", Takes::One, "T", "List what stands in the way of this target"},
                      {"--suggest", Takes::Nothing, "", "Print a recipe that makes this model static"},
                      {"--draw", Takes::One, "FILE",
                       "Draw the dynamic tail and the cut: .dot, or .svg and .png with Graphviz"}},
          .examples =
              "  onnxcut inspect model.onnx\n"
              "  onnxcut inspect model.onnx --find 'NonMax|Sigmoid'\n"
              "  onnxcut inspect model.onnx --target tflite\n"
              "  onnxcut inspect model.onnx --suggest > fix.json\n"
              "  onnxcut inspect model.onnx --draw tail.svg\n",
          .run = run_inspect_command};
}

}  // namespace onnxcut::cli
