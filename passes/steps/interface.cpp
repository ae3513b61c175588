// Steps that change what callers give and get.
#include "edit/interface/interface.h"

#include <algorithm>

#include "analysis/walks.h"
#include "base/messages.h"
#include "edit/interface/input_shapes.h"
#include "onnxcut/base/remedy.h"
#include "steps/steps.h"
#include "steps/support/checked_edit.h"
#include "steps/support/ports.h"
#include "steps/support/shape_reader.h"

namespace onnxcut {
namespace {

/// The names under `key`; where there are none, the empty name, which stands for the only one.
std::vector<std::string> names_or_only(const Arguments& arguments, std::string_view key) {
  return arguments.has(key) ? arguments.texts(key) : std::vector<std::string>{""};
}

Parameter ends_parameter(std::string name, std::string_view fallback) {
  return {.name = std::move(name),
          .kind = Kind::Texts,
          .description = cat("Names or re:PATTERN; by default ", fallback, '.')};
}

Parameter type_parameter() {
  return {.name = "type", .kind = Kind::Dtype, .description = "Such as uint8 or float16.", .required = true};
}

void set_batch_size(const Arguments& arguments, StepContext& context) {
  Model& model = context.model();
  Values inputs = inputs_named(model, arguments.texts("inputs"));
  if (!arguments.has("inputs")) {
    inputs = required_inputs(model);
    std::erase_if(inputs, [](const Value* input) { return input->rank() == 0; });
  }
  if (inputs.empty()) throw RequestError("no input has a batch axis");
  const BatchReport report =
      set_batch(model, inputs, ShapeReader(&model).dim(arguments.datum("size")), arguments.flag("check"));
  if (report.constants > 0)
    context.note(cat("Replaced ", count_of(report.constants, "constant"), " that held the old batch size."));
}

Step set_batch_step() {
  return {.name = "set_batch",
          .summary = "Change the batch size, also where constants have the old one baked in",
          .details =
              "It follows axis 0 of the inputs through the graph, and replaces the constants that hold the old size. "
              "Shapes alone cannot prove where the batch goes, so it then runs two batches at once, to see that each "
              "gives what it gives alone. Where that fails for a static model of one sample, every tensor gets a "
              "leading axis instead, and so does an output that has none. If some operator has no rule for that, the "
              "step fails. See [batch.md](batch.md).",
          .parameters = {{.name = "size",
                          .kind = Kind::Any,
                          .description = "A number, or a word for a symbolic dimension.",
                          .required = true},
                         ends_parameter("inputs", "all but scalars"),
                         {.name = "check",
                          .kind = Kind::Flag,
                          .description = "Run two batches at once, and compare the results.",
                          .fallback = true}},
          .example = R"({"step": "set_batch", "size": "batch"})",
          .run = checked_resize(set_batch_size),
          .check = [](const Arguments& arguments) {
            if (in_place("'size'", [&] { return ShapeReader().dim(arguments.datum("size")); }) == 0)
              throw InputError("'size' must be at least 1");
          }};
}

Step set_input_type_step() {
  return {
      .name = "set_input_type",
      .summary = "Take an input in another element type",
      .details = "The model casts it to the old type, except for a Cast of its own, which reads the new type directly.",
      .parameters = {type_parameter(), ends_parameter("inputs", "the only one")},
      .example = R"({"step": "set_input_type", "inputs": "image", "type": "uint8"})",
      .run = checked_edit([](const Arguments& arguments, StepContext& context) {
        for (Value* input : inputs_named(context.model(), names_or_only(arguments, "inputs"))) {
          set_input_type(context.model(), input, arguments.dtype("type"));
        }
      })};
}

Step set_output_type_step() {
  return {.name = "set_output_type",
          .summary = "Give an output in another element type",
          .details = "The model casts to it, as ONNX's Cast does: without rounding or clipping.",
          .parameters = {type_parameter(), ends_parameter("outputs", "the only one")},
          .example = R"({"step": "set_output_type", "outputs": "scores", "type": "float16"})",
          .run = checked_edit([](const Arguments& arguments, StepContext& context) {
            for (const size_t output : outputs_named(context.model(), names_or_only(arguments, "outputs"))) {
              set_output_type(context.model(), output, arguments.dtype("type"));
            }
          })};
}

void set_layout(const Arguments& arguments, StepContext& context) {
  Model& model = context.model();
  const Channels channels = arguments.text("layout") == "NHWC" ? Channels::Last : Channels::First;
  const Values inputs =
      inputs_named(model, arguments.has("outputs") ? arguments.texts("inputs") : names_or_only(arguments, "inputs"));
  const std::vector<size_t> outputs = outputs_named(model, arguments.texts("outputs"));
  const auto require_other_layout = [&](const Value& image, const std::string& name) {
    if (!arguments.flag("check") || !evidently_has_layout(image, channels)) return;
    throw Remediable<RequestError>(cat(quote(name), " is ", printable(to_string(*image.shape())), ", which is ",
                                       arguments.text("layout"), " already"),
                                   "To transpose it anyway", remedy::SetParameter{"check", "false"});
  };
  for (const Value* input : inputs) require_other_layout(*input, input->name);
  for (const size_t output : outputs)
    require_other_layout(*model.graph().outputs()[output], model.graph().ports()[output].name);
  for (Value* input : inputs) set_input_layout(model, input, channels);
  for (const size_t output : outputs) set_output_layout(model, output, channels);
}

Step set_layout_step() {
  return {
      .name = "set_layout",
      .summary = "Take or give images with their channels first, or last",
      .details =
          "The model must now have them at the other end. Rank 3 is an image without a batch axis; rank 5 is a "
          "volume.",
      .parameters =
          {{.name = "layout", .description = "What callers will use.", .required = true, .choices = {"NHWC", "NCHW"}},
           ends_parameter("inputs", "the only one, unless `outputs` are given"),
           ends_parameter("outputs", "none"),
           {.name = "check",
            .kind = Kind::Flag,
            .description =
                "Refuse a tensor whose convolutions, or else whose shape, show that it has this layout already.",
            .fallback = true}},
      .example = R"({"step": "set_layout", "inputs": "image", "layout": "NHWC"})",
      .run = checked_edit(set_layout)};
}

void add_preprocessing(const Arguments& arguments, StepContext& context) {
  const Preprocessing how{.scale = arguments.numbers("scale"),
                          .mean = arguments.numbers("mean"),
                          .deviation = arguments.numbers("std"),
                          .reverse_channels = arguments.flag("reverse_channels"),
                          .axis = arguments.optional_integer("axis"),
                          .fold = arguments.flag("fold") && !context.rewrite_options().exact};
  for (Value* input : inputs_named(context.model(), names_or_only(arguments, "inputs"))) {
    const Folded folded = preprocess(context.model(), input, how);
    if (folded == Folded::Nothing) continue;
    context.note(cat("Folded the preprocessing of ", quote(input->name), " into the first Conv",
                     folded == Folded::Everything ? "." : ", but for the mean, since that Conv pads."));
  }
}

Step preprocess_step() {
  return {
      .name = "preprocess",
      .summary = "Normalise an input inside the model: (x * scale - mean) / std",
      .details =
          "Each list has one number, or one for each channel, in the order that the old model takes them. The factor "
          "and the order of channels are folded into the first Conv; the mean only where that Conv does not pad, since "
          "its border would come out wrong. It may come before or after `set_input_type` and `set_layout`.",
      .parameters = {ends_parameter("inputs", "the only one"),
                     {.name = "scale",
                      .kind = Kind::Numbers,
                      .description = "Such as 0.00392156862745098 for 1/255.",
                      .fallback = 1},
                     {.name = "mean", .kind = Kind::Numbers, .description = "Subtracted after scaling.", .fallback = 0},
                     {.name = "std", .kind = Kind::Numbers, .description = "The standard deviation.", .fallback = 1},
                     {.name = "reverse_channels",
                      .kind = Kind::Flag,
                      .description = "Callers give BGR where the model takes RGB, or the other way round.",
                      .fallback = false},
                     {.name = "axis",
                      .kind = Kind::Integer,
                      .description = "The input's channel axis; by default the first or last that has the right size."},
                     {.name = "fold",
                      .kind = Kind::Flag,
                      .description = "Fold into the first Conv; --exact turns it off.",
                      .fallback = true}},
      .example =
          R"({"step": "preprocess", "scale": 0.00392156862745098, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]})",
      .run = checked_edit(add_preprocessing),
      .check = [](const Arguments& arguments) {
        check({arguments.numbers("scale"), arguments.numbers("mean"), arguments.numbers("std")});
      }};
}

}  // namespace

Steps interface_steps() {
  return {set_batch_step(), set_input_type_step(), set_output_type_step(), set_layout_step(), preprocess_step()};
}

}  // namespace onnxcut
