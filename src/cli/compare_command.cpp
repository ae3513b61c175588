#include "cli/command.h"
#include "job/remedies.h"
#include "onnxcut/base/error.h"
#include "onnxcut/io/io.h"
#include "onnxcut/verify/compare.h"

namespace onnxcut::cli {
namespace {

std::optional<double> tolerance(const Invocation& call, std::string_view option) {
  const std::optional<double> number = call.number(option);
  if (number && !(*number >= 0)) throw InputError(option, " cannot be negative");
  return number;
}

Outcome run_compare_command(const Invocation& call) {
  if (call.has("B") == call.has("--expect")) {
    throw InputError("give either a second model, or saved outputs with --expect");
  }
  const CompareOptions options{.data = call.texts("--data"),
                               .tolerances = {tolerance(call, "--rtol"), tolerance(call, "--atol")},
                               .seed = static_cast<uint64_t>(call.integer("--seed").value_or(0))};
  const Model reference = load(call.text("A"));
  const Comparison comparison = call.has("B") ? compare(reference, load(call.text("B")), options)
                                              : compare_with_saved(reference, call.texts("--expect"), options);
  const int status = comparison.agrees() ? 0 : 1;
  if (call.has("--json")) return {to_json(to_datum(comparison)), status};
  if (call.has("--quiet")) return {status == 0 ? "" : conclusion_of(comparison) + advice_on(comparison), status};
  return {to_text(comparison, call.style, advice_on(comparison)), status};
}

}  // namespace

Command compare_command() {
  return {.name = "compare",
          .summary = "Tell whether two models, or a model and saved outputs, give the same results.",
          .options = {{"A", Takes::One, "", "The reference model", true},
                      {"B", Takes::One, "", "The model to check against it"},
                      {"--data", Takes::OneEachTime, "PATH",
                       "Inputs: .npy, .npz, .pb, NAME=FILE, a folder, or an image, perhaps with a scaling "
                       "as in cat.jpg@0..255,bgr (repeatable; by default they are generated)"},
                      {"--expect", Takes::OneEachTime, "PATH",
                       "Outputs saved from another runtime, instead of B (repeatable)"},
                      {"--rtol", Takes::Number, "X", "The relative tolerance (1e-4)"},
                      {"--atol", Takes::Number, "X", "The absolute tolerance (1e-4 of the output's scale)"},
                      {"--seed", Takes::Integer, "N", "The seed of generated inputs (0)"}},
          .examples =
              "  onnxcut compare model.onnx model.cut.onnx\n"
              "  onnxcut compare model.onnx --data input.npy --expect tflite_outputs.npz\n"
              "  onnxcut compare model.onnx --expect test_data_set_0\n",
          .run = run_compare_command};
}

}  // namespace onnxcut::cli
