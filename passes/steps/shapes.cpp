#include <algorithm>

#include "onnxcut/base/messages.h"
#include "onnxcut/passes/shapes.h"
#include "steps/steps.h"
#include "steps/support/ports.h"
#include "steps/support/shape_reader.h"

namespace onnxcut {
namespace {

void set_shape(const Arguments& arguments, StepContext& context) {
  Model& model = context.model();
  ShapeReader reader(&model);
  // Fixing an input may take the last of a symbol away, which is no reason to refuse its name below.
  const std::vector<std::string> symbols = input_symbol_names(model);
  for (const auto& [name, written] : arguments.entries("inputs")) {
    for (Value* input : inputs_named(model, {name})) {
      if (!set_input_shape(model, input, reader.shape(written))) continue;
      context.note(cat("Constants in the model may still assume the old size of ", quote(input->name),
                       ". For the batch size, --recipe set_batch --set size=SIZE changes those too."));
    }
  }
  for (const auto& [name, written] : arguments.entries("dims")) {
    const bool is_gone = std::ranges::count(symbols, name) > std::ranges::count(input_symbol_names(model), name);
    if (!is_gone) set_dim(model, name, reader.dim(written));
  }
}

void check_shapes(const Arguments& arguments) {
  if (!arguments.has("inputs") && !arguments.has("dims")) throw InputError("give 'inputs' or 'dims'");
  for (const auto& [name, written] : arguments.entries("inputs")) ShapeReader().shape(written);
  for (const auto& [name, written] : arguments.entries("dims")) ShapeReader().dim(written);
}

Step set_shape_step() {
  return {.name = "set_shape",
          .summary = "Fix the shapes of inputs, or single symbolic dimensions",
          .details =
              "A word is a symbolic dimension, and -1 is one without a name. Shapes that the model cannot run on are "
              "refused.",
          .parameters = {{.name = "inputs",
                          .kind = Kind::Any,
                          .description = "Each input's shape, as [1, 3, \"h\", \"w\"] or \"1,3,h,w\".",
                          .by_name = true},
                         {.name = "dims",
                          .kind = Kind::Any,
                          .description = "Each dimension's size, or new name.",
                          .by_name = true}},
          .example = R"({"step": "set_shape", "inputs": {"image": [1, 3, 64, 64]}})",
          .run = set_shape,
          .check = check_shapes};
}

Step freeze_inputs_step() {
  return {
      .name = "freeze_inputs",
      .summary = "Make constants of the inputs that have a default value",
      .details = "From IR 4 on a caller may override such a weight, so nothing is folded into it until it is frozen.",
      .example = R"({"step": "freeze_inputs"})",
      .effect = Effect::KeepsResults,
      .run = [](const Arguments& /*arguments*/, StepContext& context) { freeze_inputs(context.model()); }};
}

}  // namespace

Steps shape_steps() { return {set_shape_step(), freeze_inputs_step()}; }

}  // namespace onnxcut
