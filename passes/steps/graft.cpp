// Steps that put new nodes in, from ONNX text or another model.
#include <algorithm>

#include "base/messages.h"
#include "edit/graft/graft.h"
#include "edit/pattern/replacement.h"
#include "onnxcut/io/io.h"
#include "onnxcut/io/verbatim.h"
#include "onnxcut/recipe/select.h"
#include "steps/steps.h"
#include "steps/support/checked_edit.h"

namespace onnxcut {
namespace {

std::vector<Parameter> with_source(std::vector<Parameter> parameters) {
  parameters.push_back(
      {.name = "text", .kind = Kind::Code, .description = "The new nodes, in [ONNX text](recipes.md#onnx-text)."});
  parameters.push_back({.name = "model", .kind = Kind::Path, .description = "Or an ONNX file."});
  return parameters;
}

Model read_source(const Arguments& arguments, const Model* host) {
  if (arguments.has("text") == arguments.has("model")) throw InputError("give either 'text' or 'model'");
  if (arguments.has("model")) return in_place("'model'", [&] { return load(arguments.text("model")); });
  Model fragment = in_place("'text'", [&] { return parse_replacement(arguments.text("text"), host); });
  for (const Node* node : fragment.graph().all_nodes()) {
    for (const Attribute& attribute : node->attributes()) {
      if (!std::holds_alternative<AttributeReference>(attribute.value)) continue;
      throw InputError("'text': an attribute can be an @reference only in the step 'rewrite'");
    }
  }
  return fragment;
}

/// For steps that change the inside of a model, where simplifying could bring back what was there before.
Graft verbatim_graft(const Arguments& arguments, StepContext& context, EditCheck& check) {
  Model& host = context.model();
  Model source = read_source(arguments, &host);
  mark_verbatim(source.graph());
  source.graph().remove_dead_code();
  const auto is_hosts = [&host](const auto& opset) { return host.opset(opset.first) >= opset.second; };
  if (!source.functions.empty() || !std::ranges::all_of(source.opsets, is_hosts)) check.will_change_anything();
  Editor& editor = context.editor();
  return {host, std::move(source), {}, editor.is_local() ? &editor.names() : nullptr};
}

void check_source(const Arguments& arguments) { read_source(arguments, nullptr); }

/// One tensor for each selector, in order: unlike a set of tensors, a list of arguments may repeat one.
Values arguments_of(const Arguments& arguments, StepContext& context) {
  Values tensors;
  if (!arguments.has("inputs")) return tensors;
  Editor& editor = context.editor();
  for (const Datum& selector : arguments.datum("inputs").items()) {
    const auto select = [&] {
      return editor.is_local() ? editor.tensors(selector) : Selection(context.model().graph()).tensors(selector);
    };
    std::ranges::copy(in_place("'inputs'", select), std::back_inserter(tensors));
  }
  return tensors;
}

void expect_outputs(const Graft& graft, size_t count) {
  const size_t given = graft.guest().outputs().size();
  if (given != count) throw InputError("the new nodes give ", count_of(given, "output"), ", but must give ", count);
}

void insert(const Arguments& arguments, StepContext& context, EditCheck& check) {
  Model& model = context.model();
  Graft graft = verbatim_graft(arguments, context, check);
  expect_outputs(graft, 1);
  Value* tensor = context.tensor("after");
  Values inputs = arguments_of(arguments, context);
  inputs.insert(inputs.begin(), tensor);

  std::vector<Use> consumers = tensor->uses();
  const std::vector<Node*> before = context.nodes("before");
  const std::unordered_set<const Node*> chosen(before.begin(), before.end());
  if (!chosen.empty()) {
    std::erase_if(consumers, [&](const Use& use) { return !chosen.contains(use.node); });
    if (consumers.empty()) throw InputError("'before': none of these nodes reads ", quote(tensor->name));
  }
  check.will_rewire(consumers);
  Value* result = graft.copy(model.graph(), inputs).front();
  if (chosen.empty()) return graft.redirect(tensor, result, consumers);
  for (const Use& use : consumers) use.node->set_input(use.index, result);
}

Step insert_step() {
  return {
      .name = "insert",
      .summary = "Put new nodes between a tensor and its consumers",
      .details =
          "The new nodes' first input is the tensor, and they have one output. Unless `before` is given or the tensor "
          "is an input of the model, that output takes over its name.",
      .parameters =
          with_source({{.name = "after", .kind = Kind::Tensor, .description = "The tensor.", .required = true},
                       {.name = "before", .kind = Kind::Nodes, .description = "Only these consumers get the result."},
                       {.name = "inputs", .kind = Kind::Tensors, .description = "For the new nodes' further inputs."}}),
      .example = R"json({"step": "insert", "after": "scores", "text": "(x) => (y) { y = Softmax<axis = 1>(x) }"})json",
      .run = local_edit(insert),
      .check = check_source};
}

void replace(const Arguments& arguments, StepContext& context, EditCheck& check) {
  Model& model = context.model();
  Graft graft = verbatim_graft(arguments, context, check);
  const Values old = context.tensors("outputs");
  expect_outputs(graft, old.size());
  std::vector<std::vector<Use>> consumers;
  for (const Value* tensor : old) check.will_rewire(consumers.emplace_back(tensor->uses()));
  const Values fresh = graft.copy(model.graph(), arguments_of(arguments, context));
  for (size_t i = 0; i < old.size(); ++i) graft.redirect(old[i], fresh[i], consumers[i]);
}

Step replace_step() {
  return {
      .name = "replace",
      .summary = "Replace the region between some tensors by new nodes",
      .details =
          "Inputs and outputs are paired in order. The outputs keep their names, and nodes that nothing reads any more "
          "go.",
      .parameters = with_source(
          {{.name = "inputs", .kind = Kind::Tensors, .description = "What the new nodes read."},
           {.name = "outputs", .kind = Kind::Tensors, .description = "What they now compute.", .required = true}}),
      .example =
          R"json({"step": "replace", "inputs": "features", "outputs": "activated", "text": "(x) => (y) { y = Relu(x) }"})json",
      .run = local_edit(replace),
      .check = check_source};
}

void merge_models(const Arguments& arguments, StepContext& context) {
  Model& model = context.model();
  Graft graft(model, read_source(arguments, &model), arguments.has("prefix") ? arguments.text("prefix") : "");
  const Selection selection(model.graph());
  MergeLinks links{.keep_outputs = arguments.flag("keep_outputs")};
  for (const Datum::Entry& link : arguments.entries("inputs")) {
    links.inputs.emplace_back(link.key, in_place("'inputs'", [&] { return selection.tensor(link.value); }));
  }
  for (const Datum::Entry& link : arguments.entries("outputs")) {
    for (Value* input : in_place("'outputs'", [&] { return selection.tensors(link.value); }))
      links.outputs.emplace_back(link.key, input);
  }
  for (const auto& [from, to] : merge(model, graft, links)) {
    context.note(cat("The merged model's ", quote(from), " is now ", quote(to), ", since that name was taken."));
  }
}

Step merge_step() {
  return {
      .name = "merge",
      .summary = "Join another model to this one: after it, before it or beside it",
      .details =
          "Whatever is not linked joins this model's inputs and outputs. A tensor, dimension or function of the other "
          "model whose name is taken gets a number, and the older opset is raised to the newer.",
      .parameters = with_source({{.name = "inputs",
                                  .kind = Kind::Tensor,
                                  .description = "For an input of the other model, the tensor here that feeds it.",
                                  .by_name = true},
                                 {.name = "outputs",
                                  .kind = Kind::Tensors,
                                  .description = "For an output of the other model, the inputs here that it feeds.",
                                  .by_name = true},
                                 {.name = "keep_outputs",
                                  .kind = Kind::Flag,
                                  .description = "Linked outputs stay outputs.",
                                  .fallback = false},
                                 {.name = "prefix", .description = "Put before each name of the other model."}}),
      .example =
          R"json({"step": "merge", "inputs": {"x": "scores"}, "text": "(x) => (best) { best = ArgMax<axis = 1>(x) }"})json",
      .run = checked_edit(merge_models),
      .check = check_source};
}

}  // namespace

Steps graft_steps() { return {insert_step(), replace_step(), merge_step()}; }

}  // namespace onnxcut
