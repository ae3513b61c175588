// Steps that change how the whole model is computed or stored.
#include "base/messages.h"
#include "edit/explicit_pads.h"
#include "edit/float16/convert.h"
#include "edit/retype/retype.h"
#include "functions/inline.h"
#include "onnxcut/infer/infer.h"
#include "steps/steps.h"

namespace onnxcut {
namespace {

void to_float16(const Arguments& arguments, StepContext& context) {
  Float16Options options{.keep = context.nodes("keep"), .measure = arguments.flag("measure")};
  options.data = context.given_inputs().paths;
  options.samples = context.given_inputs().samples;
  if (arguments.has("data")) options = {options.keep, options.measure, {arguments.text("data")}};
  const Float16Report report = convert_to_float16(context.model(), options);
  std::vector<std::string> kept;
  for (const auto& [reason, count] : report.kept) kept.push_back(cat(count, ' ', reason));
  context.note(cat("Converted ", count_of(report.converted, "node"), " to float16",
                   kept.empty() ? "" : "; left in float32: " + join(kept, "; "), '.'));
  if (!report.measured_on.empty()) context.note(cat("Measured the tensors' ranges on ", report.measured_on, '.'));
}

Step float16_step() {
  return {
      .name = "float16",
      .summary = "Compute in float16, except where that would harm the results",
      .details =
          "Inputs and outputs keep their types. The branches of an If are converted too, and so are ONNX Runtime's "
          "[fused operators](language-models.md#float16). These stay in float32: NMS, TopK, and the arithmetic that "
          "leads to them or to coordinates, angles and sizes; all that follows the last layers; loops; quantized "
          "nodes; Exp, Pow, sums, and consumers of constants outside float16's range, up to where they are normalised; "
          "and each tensor that passes a quarter of that range when the model is run. Run `simplify` first, so that "
          "weights are folded in float32. Scores move by about 0.001, so detections that nearly tie may change places, "
          "and one at a threshold may come or go. The result is [verified](compare.md#verification) by default, and "
          "a large error is refused.",
      .parameters = {{.name = "keep", .kind = Kind::Nodes, .description = "Further nodes to leave in float32."},
                     {.name = "measure",
                      .kind = Kind::Flag,
                      .description = "Run the model to find large tensors.",
                      .fallback = true},
                     {.name = "data",
                      .kind = Kind::Path,
                      .description = "A file or folder of real inputs for that run, as for --data; by default those of "
                                     "--data, or else generated ones, which include pixels in 0..255 for an input that "
                                     "looks like an image."}},
      .example = R"({"step": "float16", "keep": "op:Sigmoid"})",
      .run = to_float16,
      .change = Change::Precision};
}

Parameter interface_parameter() {
  return {.name = "interface",
          .kind = Kind::Flag,
          .description = "Whether the model's inputs and outputs change too; otherwise Casts convert them.",
          .fallback = true};
}

/// The types inside a local function are its callers'.
Model& without_functions(Model& model) {
  if (inline_functions(model) > 0) infer_shapes(model);
  return model;
}

Step float32_step() {
  return {.name = "float32",
          .summary = "Turn float16 and bfloat16 back into float32",
          .details =
              "Weights, subgraphs and Casts are all converted. Operators of other domains and those on sequences "
              "keep their types, between Casts.",
          .parameters = {interface_parameter()},
          .example = R"({"step": "float32"})",
          .run = [](const Arguments& arguments, StepContext& context) {
            const size_t count = convert_to_float32(without_functions(context.model()), arguments.flag("interface"));
            context.note(cat("Converted ", count_of(count, "tensor"), " to float32."));
          }};
}

void to_int32(const Arguments& arguments, StepContext& context) {
  using enum Int32Options::Trust;
  const std::string& trust = arguments.text("trust");
  const Int32Report report = convert_to_int32(without_functions(context.model()), {trust == "nothing"  ? Nothing
                                                                                   : trust == "inputs" ? Inputs
                                                                                                       : Everything,
                                                                                   arguments.flag("interface")});
  context.note(cat("Narrowed ", count_of(report.narrowed, "tensor"), " to int32",
                   report.unproven > 0 ? cat("; ", report.unproven, " of them are trusted to fit, not proven to") : "",
                   '.'));
  if (report.large.empty()) return;
  context.note(cat("Left ", count_of(report.large.size(), "node"), " in int64, such as ",
                   describe(*report.large.front()), ", whose results may not fit",
                   trust == "everything" ? "" : "; the parameter 'trust' may allow more", '.'));
}

Step int32_step() {
  return {.name = "int32",
          .summary = "Turn int64 into int32, except where ONNX requires int64 or the values may not fit",
          .details = "onnxcut simplifies before this step and not after it. See [lowering.md](lowering.md#int64).",
          .parameters = {{.name = "trust",
                          .description = "What is taken to fit without a proof. With `inputs`: sizes, indices "
                                         "and the integers that you feed.",
                          .fallback = "inputs",
                          .choices = {"nothing", "inputs", "everything"}},
                         interface_parameter()},
          .example = R"({"step": "int32", "trust": "everything"})",
          .run = to_int32,
          .phase = Phase::Legalize};
}

Step explicit_pads_step() {
  return {.name = "explicit_pads",
          .summary = "Spell auto_pad out as pads, which converters do not misread",
          .details =
              "With a stride above 1 the pads depend on the input's size, which must then be fixed. The few nodes on "
              "which ONNX Runtime and the specification disagree, such as a dilated pool, are left alone and named in "
              "the summary. Where a local function has such a node, functions are inlined first.",
          .example = R"({"step": "explicit_pads"})",
          .effect = Effect::KeepsResults,
          .run = [](const Arguments& /*arguments*/, StepContext& context) {
            const std::vector<const Node*> left = make_pads_explicit(context.model());
            if (left.empty()) return;
            context.note(cat("Left auto_pad on ", count_of(left.size(), "node"), ", such as ", describe(*left.front()),
                             ", since no pads mean the same on every runtime."));
          }};
}

Step external_data_step() {
  return {.name = "external_data",
          .summary = "Save the weights in a file of their own, or inside the model",
          .details = "By default a model is saved as it was read. Past 2 GB the weights go outside whatever this says.",
          .parameters =
              {{.name = "enabled", .kind = Kind::Flag, .description = "Whether they go outside.", .fallback = true}},
          .example = R"({"step": "external_data", "enabled": true})",
          .effect = Effect::KeepsResults,
          .run = [](const Arguments& arguments, StepContext& context) {
            context.model().external_data = arguments.flag("enabled");
          }};
}

}  // namespace

Steps representation_steps() {
  return {float16_step(), float32_step(), int32_step(), explicit_pads_step(), external_data_step()};
}

}  // namespace onnxcut
