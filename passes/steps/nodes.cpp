// Steps that change single nodes and constants.
#include <algorithm>
#include <charconv>
#include <utility>

#include "analysis/walks.h"
#include "base/messages.h"
#include "cut/end_types.h"
#include "data/npy.h"
#include "infer/signature.h"
#include "ops/traits.h"
#include "steps/steps.h"
#include "steps/support/checked_edit.h"
#include "steps/support/literals.h"
#include "tensor/movement.h"

namespace onnxcut {
namespace {

void set_attributes(const Arguments& arguments, StepContext& context, EditCheck& check) {
  for (Node* node : context.nodes("nodes")) {
    check.will_change(*node);
    const Signature* signature = signature_of(context.model(), *node);
    for (const Datum::Entry& entry : arguments.entries("attributes")) {
      const Signature::Setting* setting = signature ? signature->attribute(entry.key) : nullptr;
      const Attribute* old = node->attribute(entry.key);
      if (!setting && !old && (signature || entry.value.is_null())) {
        throw InputError(describe(*node), " has no attribute ", quote(entry.key), " at opset ", context.model().opset(),
                         signature ? suggest(entry.key, signature->attribute_names()) : "");
      }
      if (entry.value.is_null()) {
        node->erase_attribute(entry.key);
        continue;
      }
      const AttributeValue* like = setting && setting->kind ? &*setting->kind : nullptr;
      if (old && (!like || like->index() == old->value.index())) like = &old->value;
      node->set_attribute({entry.key, in_place(quote(entry.key), [&] { return attribute_from(entry.value, like); })});
    }
  }
}

Step set_attribute_step() {
  return {
      .name = "set_attribute",
      .summary = "Set or remove attributes of nodes",
      .details = "Each value becomes the kind that ONNX's specification, or else the present attribute, has.",
      .parameters = {{.name = "nodes", .kind = Kind::Nodes, .description = "The nodes to change.", .required = true},
                     {.name = "attributes",
                      .kind = Kind::Any,
                      .description = "The new values; null removes one.",
                      .required = true,
                      .by_name = true}},
      .example = R"({"step": "set_attribute", "nodes": "op:LeakyRelu", "attributes": {"alpha": 0.2}})",
      .run = local_edit(set_attributes)};
}

/// The place of the node's input that `written` gives by number, or by its name in the specification.
size_t input_place(const Model& model, const Node& node, const std::string& written) {
  const Signature* signature = signature_of(model, node);
  size_t place = 0;
  const auto [end, error] = std::from_chars(written.data(), written.data() + written.size(), place);
  if (error == std::errc() && end == written.data() + written.size()) {
    const size_t count =
        std::max(node.inputs().size(), signature ? signature->inputs.size() : node.inputs().size() + 1);
    if (place < count) return place;
    throw InputError(describe(node), " has no input ", place, "; they count from 0");
  }
  std::vector<std::string> names;
  for (size_t i = 0; signature && i < signature->inputs.size(); ++i) names.push_back(signature->inputs[i].name);
  const auto found = std::ranges::find(names, written);
  if (found == names.end()) throw InputError(describe(node), " has no input ", quote(written), suggest(written, names));
  return found - names.begin();
}

/// The type that the specification and the node's other inputs leave for an omitted one.
DType dtype_of_omitted(const Model& model, const Node& node, size_t place) {
  const Signature* signature = signature_of(model, node);
  if (!signature) return DType::Undefined;
  const Signature::Operand& operand = signature->input(place);
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (node.input(i) && signature->input(i).type_variable == operand.type_variable) return node.input(i)->dtype();
  }
  return operand.dtypes.size() == 1 ? operand.dtypes.front() : DType::Undefined;
}

/// The new constant, in the type and, where its spelling leaves that open, the shape of the old.
Tensor constant_for(const Arguments& arguments, const Type& old) {
  const DType dtype = arguments.has("type") ? arguments.dtype("type") : old.dtype;
  if (arguments.has("file")) {
    const Tensor tensor = read_npy(arguments.text("file"));
    return dtype == DType::Undefined ? tensor : in_place("'file'", [&] { return converted(tensor, dtype); });
  }
  Tensor tensor = in_place("'value'", [&] { return tensor_from(arguments.datum("value"), dtype); });
  const std::optional<Ints> shape = old.shape ? constants(*old.shape) : std::nullopt;
  if (!shape || tensor.rank() > 1) return tensor;
  if (tensor.size() == element_count(*shape)) return tensor.reshaped(*shape);
  return tensor.rank() == 0 && is_movable(tensor.dtype()) ? expanded(tensor, *shape) : tensor;
}

void set_tensor(const Arguments& arguments, Graph& graph, Value* old, EditCheck& check) {
  old->is_input() ? check.will_change_anything() : check.will_rewire(old->uses());
  Tensor tensor = constant_for(arguments, old->facts.type);
  if (old->is_input() && old->initializer()) old->declared = Type::of(tensor);
  if (old->initializer()) return old->set_initializer(std::move(tensor));
  old->replace_uses_with(graph.add_initializer(std::move(tensor), std::exchange(old->name, {})));
  if (!old->is_input()) return;
  Values inputs = graph.inputs();
  std::erase(inputs, old);
  graph.set_inputs(inputs);
}

void set_constant(const Arguments& arguments, StepContext& context, EditCheck& check) {
  Model& model = context.model();
  if (arguments.has("tensor")) return set_tensor(arguments, model.graph(), context.tensor("tensor"), check);
  for (Node* node : context.nodes("nodes")) {
    check.will_change(*node);
    const size_t place = input_place(model, *node, arguments.text("input"));
    const Type old = node->input(place) ? node->input(place)->facts.type : Type{dtype_of_omitted(model, *node, place)};
    node->set_input(place, node->graph().add_initializer(constant_for(arguments, old)));
  }
}

void check_set_constant(const Arguments& arguments) {
  if (arguments.has("tensor") == arguments.has("nodes") || arguments.has("nodes") != arguments.has("input")) {
    throw InputError("give either 'tensor', or 'nodes' and 'input'");
  }
  if (arguments.has("value") == arguments.has("file")) throw InputError("give either 'value' or 'file'");
  constant_for(arguments, {});
}

Step set_constant_step() {
  return {
      .name = "set_constant",
      .summary = "Give a tensor, or one input of some nodes, a constant value",
      .details =
          "With `tensor`, all its consumers get the value, and a model's input stops being one. With `nodes`, only "
          "those do, in subgraphs too. The old type is kept; so is the old shape, where `value` is one number, or "
          "a flat list of the right length. Write \"inf\", \"-inf\" and \"nan\" as text.",
      .parameters = {{.name = "tensor", .kind = Kind::Tensor, .description = "The tensor to replace."},
                     {.name = "nodes", .kind = Kind::Nodes, .description = "Or the nodes whose input is to change."},
                     {.name = "input",
                      .description = "That input: its number from 0, or its name in ONNX's specification."},
                     {.name = "value", .kind = Kind::Any, .description = "A number, or nested lists."},
                     {.name = "file", .kind = Kind::Path, .description = "Or a .npy file."},
                     {.name = "type", .kind = Kind::Dtype, .description = "The element type, if not the old one."}},
      .example = R"({"step": "set_constant", "nodes": "op:NonMaxSuppression", "input": "iou_threshold", "value": 0.6})",
      .run = local_edit(set_constant),
      .check = check_set_constant};
}

/// The input that the node's consumers get in its place. `data` caches `data_values`.
Value* bypass_of(const Arguments& arguments, const Model& model, const Node& node, std::optional<ValueSet>& data) {
  if (arguments.has("input")) return node.input(input_place(model, node, arguments.text("input")));
  Values varying = node.inputs();
  std::erase_if(varying, [](const Value* input) { return !input || input->constant(); });
  if (varying.empty()) return node.input(0);
  if (varying.size() == 1 || node.graph().owner()) return varying.front();
  // An export may compute a constant, as Cast(weight) does, and that is no more the data than the constant is.
  if (!data) data = data_values(model);
  const auto fed = std::ranges::find_if(varying, [&data](const Value* input) { return data->contains(input); });
  return fed == varying.end() ? varying.front() : *fed;
}

bool keeps_dtype(const Model& model, const Node& node) {
  const Signature* signature = signature_of(model, node);
  return signature && signature->input(0).type_variable == signature->output(0).type_variable;
}

void remove_nodes(const Arguments& arguments, StepContext& context, EditCheck& check) {
  std::optional<ValueSet> data;
  for (const Node* node : context.nodes("nodes")) {
    Value* source = bypass_of(arguments, context.model(), *node, data);
    if (!source || !node->output()) throw RequestError(describe(*node), " has no such input to pass on");
    for (const Value* output : node->outputs()) {
      if (!output || output == node->output() || output->uses().empty()) continue;
      throw RequestError("the output ", quote(output->name), " of ", describe(*node),
                         " is still used; to replace every output of a node, use the step 'replace'");
    }
    check.will_rewire(node->output()->uses());
    // What was known of an activation's result holds for the output of the custom operator before it too.
    if (is_unary_elementwise(node->op()) && keeps_dtype(context.model(), *node) && source == node->input(0) &&
        !source->is_input())
      fill_in(source->declared, node->output()->declared);
    node->output()->replace_uses_with(source);
  }
}

Step remove_node_step() {
  return {
      .name = "remove_node",
      .summary = "Remove nodes, so that their consumers get their input instead",
      .details = "The model's outputs keep their names.",
      .parameters = {{.name = "nodes", .kind = Kind::Nodes, .description = "The nodes to bypass.", .required = true},
                     {.name = "input",
                      .description =
                          "The input to pass on, by number or name; by default the first that is not constant."}},
      .example = R"({"step": "remove_node", "nodes": "op:Sigmoid"})",
      .run = local_edit(remove_nodes)};
}

}  // namespace

Steps node_steps() { return {set_attribute_step(), set_constant_step(), remove_node_step()}; }

}  // namespace onnxcut
