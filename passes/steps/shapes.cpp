#include <algorithm>
#include <array>

#include "base/messages.h"
#include "edit/interface/baked_sizes.h"
#include "edit/interface/input_shapes.h"
#include "infer/declared_operators.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/infer/infer.h"
#include "steps/steps.h"
#include "steps/support/checked_edit.h"
#include "steps/support/describe.h"
#include "steps/support/ports.h"
#include "steps/support/shape_reader.h"

namespace onnxcut {
namespace {

constexpr std::array<std::pair<const char*, SizeIntent>, 2> intent_keys{
    {{"follow_input", SizeIntent::FollowsInput}, {"keep_size", SizeIntent::Fixed}}};

SizeIntents size_intents(const StepContext& context) {
  SizeIntents intents;
  for (const auto& [key, intent] : intent_keys) {
    for (const Node* node : context.nodes(key)) {
      if (!node->is({Op::Expand, Op::Resize}) || node->graph().owner())
        throw InputError(quote(key), ": ", describe(*node), " is no Resize or Expand of the main graph");
      if (!intents.emplace(node, intent).second)
        throw InputError(describe(*node), " is in both 'follow_input' and 'keep_size'");
    }
  }
  return intents;
}

[[noreturn]] void ask_for_intent(const std::vector<const Node*>& nodes, const Arguments& arguments,
                                 const Model& model) {
  Datum::Map inputs;
  for (const auto& [name, written] : arguments.entries("inputs")) {
    for (const Value* input : inputs_named(model, {name})) inputs.push_back({input->name, written});
  }
  const auto add_nodes_to = [&](const char* key) {
    Datum::List selectors = arguments.has(key) ? arguments.datum(key).items() : Datum::List();
    for (const Node* node : nodes) selectors.emplace_back(node->output()->name);
    const std::string* only = selectors.size() == 1 ? selectors[0].as<std::string>() : nullptr;
    return remedy::SetParameter{key, only ? *only : to_json(selectors, -1)};
  };
  throw Remediable<RequestError>(cat("the graph does not show whether the output size of ", describe_some(nodes),
                                     " is meant to be fixed, or to follow the input's.\n  Export it again at the new "
                                     "size, or say which is meant."),
                                 {{"Give the new shapes to the step set_shape instead",
                                   remedy::SetParameter{"inputs", to_json(inputs, -1), "set_shape"}},
                                  {"If the size follows the input's, add", add_nodes_to("follow_input")},
                                  {"If the size is fixed, add", add_nodes_to("keep_size")}});
}

void adapt_constants(const Model& original, const SizeIntents& intents, const Arguments& arguments,
                     StepContext& context) {
  const auto [reason, changed, ambiguous] = adapt_to_input_sizes(original, context.model(), intents);
  if (!ambiguous.empty()) ask_for_intent(ambiguous, arguments, context.model());
  if (!reason && !changed.empty())
    context.note(cat("Derived the sizes of ", describe_some(changed), " for the new input size."));
  if (!reason) return;
  throw Remediable<RequestError>(
      cat("the model was exported for another size, and its constants may still hold that: ", *reason,
          ".\n  Export it again at the new size. If you know that no constant depends on the size, give the step "
          "set_shape \"check\": false"),
      "For the batch size", remedy::SetParameter{"size", "SIZE", "set_batch"});
}

void set_shape(const Arguments& arguments, StepContext& context) {
  Model& model = context.model();
  const SizeIntents intents = size_intents(context);
  ShapeReader reader(&model);
  // Fixing an input may take the last of a symbol away, which is no reason to refuse its name below.
  const std::vector<std::string> symbols = input_symbol_names(model);
  std::optional<Model> original;
  std::map<std::string, Dim> fixed;
  for (const auto& [name, written] : arguments.entries("inputs")) {
    for (Value* input : inputs_named(model, {name})) {
      const Shape shape = reader.shape(written);
      if (!original && changes_fixed_size(input->declared, shape)) original = model.clone();
      const Shape old = input->declared.shape.value_or(Shape{});
      set_input_shape(model, input, shape);
      for (size_t axis = 0; axis < old.size(); ++axis) {
        if (old[axis].symbol() && shape[axis].is_constant()) fixed.emplace(old[axis].symbol()->name, shape[axis]);
      }
    }
  }
  for (const auto& [name, written] : arguments.entries("dims")) {
    const bool is_gone = std::ranges::count(symbols, name) > std::ranges::count(input_symbol_names(model), name);
    if (!is_gone) set_dim(model, name, reader.dim(written));
    fixed.emplace(name, reader.dim(written));
  }
  derive_named_sizes(model, fixed);
  if (original && arguments.flag("check")) adapt_constants(*original, intents, arguments, context);
}

void check_shapes(const Arguments& arguments) {
  if (!arguments.has("inputs") && !arguments.has("dims")) throw InputError("give 'inputs' or 'dims'");
  for (const auto& [key, intent] : intent_keys) {
    if (arguments.has(key) && !arguments.flag("check")) throw InputError(quote(key), " needs 'check' to be true");
  }
  for (const auto& [name, written] : arguments.entries("inputs")) ShapeReader().shape(written);
  for (const auto& [name, written] : arguments.entries("dims")) ShapeReader().dim(written);
}

Step set_shape_step() {
  return {
      .name = "set_shape",
      .summary = "Fix the shapes of inputs, or single symbolic dimensions",
      .details =
          "A word is a symbolic dimension, and -1 is one without a name. A dimension that is named after others, "
          "such as `past + sequence`, follows them unless it is given too. Shapes that the model cannot run on are "
          "refused. Where a fixed size changes, the sizes of Reshape, Resize and Expand are derived again. The "
          "change is refused where [other constants may hold the old "
          "one](command-line.md#changing-a-fixed-size).",
      .parameters =
          {{.name = "inputs",
            .kind = Kind::Any,
            .description = "Each input's shape, as [1, 3, \"h\", \"w\"] or \"1,3,h,w\".",
            .by_name = true},
           {.name = "dims", .kind = Kind::Any, .description = "Each dimension's size, or new name.", .by_name = true},
           {.name = "follow_input",
            .kind = Kind::Nodes,
            .description = "Resizes and Expands whose constant output size is meant to follow the input's."},
           {.name = "keep_size",
            .kind = Kind::Nodes,
            .description = "Resizes and Expands whose constant output size is meant to be fixed."},
           {.name = "check",
            .kind = Kind::Flag,
            .description = "Derive sizes again, and look for constants that hold an old size.",
            .fallback = true}},
      .example = R"({"step": "set_shape", "inputs": {"image": [1, 3, 64, 64]}})",
      .run = checked_resize(set_shape),
      .check = check_shapes,
      .change = Change::InputSizes};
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

std::string signature_of(const Arguments& arguments) {
  return signature_text(arguments.texts("inputs"), arguments.texts("outputs"));
}

void declare(const Arguments& arguments, StepContext& context) {
  Model& model = context.model();
  const std::string& name = arguments.text("op");
  std::vector<std::string> others;
  bool is_found = false;
  for (const Node* node : model.graph().all_nodes()) {
    const OperatorId id = node->operator_id();
    const bool is_unknown = node->op() == Op::Other && !model.function_of(*node);
    if (name != id.type && name != cat(id.domain, '.', id.type)) {
      if (is_unknown) others.push_back(id.type);
      continue;
    }
    if (!is_unknown) throw RequestError("onnxcut knows the operator ", quote(name), ", so it cannot be declared");
    declare_operator(model, id, signature_of(arguments));
    is_found = true;
  }
  if (!is_found) throw InputError("the model has no operator ", quote(name), suggest(name, others));
}

Step declare_operator_step() {
  return {.name = "declare_operator",
          .summary = "Say which types and shapes a custom operator gives",
          .details = "Shapes are then inferred through all its nodes. See [recipes.md](recipes.md#your-own-operator).",
          .parameters = {{.name = "op", .description = "Its type, or DOMAIN.TYPE.", .required = true},
                         {.name = "inputs",
                          .kind = Kind::Texts,
                          .description = "A type and shape for each, such as T[n,c]."},
                         {.name = "outputs",
                          .kind = Kind::Texts,
                          .description = "Likewise, from the inputs' sizes and the node's integer attributes.",
                          .required = true}},
          .example =
              R"({"step": "declare_operator", "op": "Pool", "inputs": ["T[n,c,h,w]"], "outputs": ["T[n,c,h/2,w/2]"]})",
          .effect = Effect::KeepsResults,
          .run = declare,
          .check = signature_of};
}

}  // namespace

Steps shape_steps() { return {set_shape_step(), freeze_inputs_step(), declare_operator_step()}; }

}  // namespace onnxcut
