#include <algorithm>

#include "analysis/walks.h"
#include "base/messages.h"
#include "cut/cut.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/recipe/select.h"
#include "steps/steps.h"
#include "steps/support/shape_reader.h"

namespace onnxcut {
namespace {

Parameter types_parameter() {
  return {.name = "types",
          .description = "Types such as \"float32:1,100,4\", for tensors whose own cannot be inferred.",
          .by_name = true,
          .keys_are_tensors = true};
}

void check_types(const Arguments& arguments) {
  for (const auto& [name, type] : arguments.entries("types")) ShapeReader().type(*type.as<std::string>());
}

void apply_types(const Arguments& arguments, Model& model) {
  if (!arguments.has("types")) return;
  const Selection selection(model.graph());
  ShapeReader reader(&model);
  for (const auto& [name, type] : arguments.entries("types")) {
    for (Value* tensor : selection.tensors(name)) declare_type(tensor, reader.type(*type.as<std::string>()));
  }
  infer_shapes(model);
}

/// Cuts, and tells the user of the inputs that went.
void cut_and_tell(StepContext& context, const Values& inputs, const Values& outputs) {
  const Graph& graph = context.model().graph();
  std::vector<std::string> gone;
  for (const Value* input : inputs.empty() ? graph.inputs() : inputs) {
    if (!input->initializer()) gone.push_back(input->name);
  }
  cut(context.model(), inputs, outputs);
  std::set<std::string> left;
  for (const Value* input : graph.inputs()) left.insert(input->name);
  std::erase_if(gone, [&left](const std::string& name) { return left.contains(name); });
  if (!gone.empty())
    context.note(cat("Dropped ", count_of(gone.size(), "input"), " that no output needs: ", quote_some(gone), '.'));
}

Step cut_step() {
  return {.name = "cut",
          .summary = "End the model at some tensors, or start it at some",
          .details =
              "Types and shapes are inferred. An If or Loop keeps what it captures, and inputs that are no longer "
              "needed are dropped. Where `inputs` are given, they must suffice: the error lists what else is needed.",
          .parameters = {{.name = "outputs", .kind = Kind::Tensors, .description = "The new outputs, in order."},
                         {.name = "inputs", .kind = Kind::Tensors, .description = "The new inputs, in order."},
                         types_parameter()},
          .example = R"({"step": "cut", "outputs": ["boxes", "scores"]})",
          .run =
              [](const Arguments& arguments, StepContext& context) {
                apply_types(arguments, context.model());
                const Values inputs = context.tensors("inputs");
                const Values outputs = context.tensors("outputs");
                if (!inputs.empty() || !outputs.empty()) cut_and_tell(context, inputs, outputs);
              },
          .check =
              [](const Arguments& arguments) {
                const auto is_given = [&](const char* key) {
                  return arguments.has(key) && !arguments.datum(key).items().empty();
                };
                if (!is_given("inputs") && !is_given("outputs") && !is_given("types"))
                  throw InputError("give 'outputs' or 'inputs'");
                check_types(arguments);
              },
          .change = Change::Interface};
}

Step add_outputs_step() {
  return {.name = "add_outputs",
          .summary = "Make inner tensors outputs too",
          .parameters = {{.name = "outputs",
                          .kind = Kind::Tensors,
                          .description = "They follow the present ones.",
                          .required = true},
                         types_parameter()},
          .example = R"({"step": "add_outputs", "outputs": "op:Relu"})",
          .run =
              [](const Arguments& arguments, StepContext& context) {
                apply_types(arguments, context.model());
                add_outputs(context.model(), context.tensors("outputs"));
              },
          .check = check_types,
          .change = Change::Interface};
}

void remove_outputs(const Arguments& arguments, StepContext& context) {
  Graph& graph = context.model().graph();
  const Selection selection(graph);
  ValueSet gone;
  for (const Datum& selector : arguments.datum("outputs").items()) {
    const Values unwanted = in_place("'outputs'", [&] { return selection.tensors(selector); });
    if (std::ranges::none_of(unwanted, &Value::is_output)) {
      throw InputError(quote(unwanted.front()->name), " is no output; the outputs are ",
                       quote_some(names_of(graph.outputs()), 20));
    }
    gone.insert(unwanted.begin(), unwanted.end());
  }
  Values kept = graph.outputs();
  std::erase_if(kept, [&gone](Value* value) { return gone.contains(value); });
  if (kept.empty()) throw RequestError("no output would be left");
  cut_and_tell(context, {}, kept);
}

Step remove_outputs_step() {
  return {.name = "remove_outputs",
          .summary = "Drop outputs, and all that only they need",
          .parameters =
              {{.name = "outputs", .kind = Kind::Tensors, .description = "The outputs to drop.", .required = true}},
          .example = R"({"step": "remove_outputs", "outputs": ["scores"]})",
          .run = remove_outputs,
          .change = Change::Interface};
}

}  // namespace

Steps cut_steps() { return {cut_step(), add_outputs_step(), remove_outputs_step()}; }

}  // namespace onnxcut
