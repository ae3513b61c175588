#include "batch/operators.h"

#include <algorithm>

#include "onnxcut/base/remedy.h"
#include "onnxcut/infer/inference.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ir/registry.h"

namespace onnxcut::batch {
namespace {

void infer_one_image(Inference& in) {
  in.result() = {in.input(0).dtype(), in.shape(0)};
  in.result().shape->at(0) = 1;
}

void infer_image_number(Inference& in) { in.result() = {DType::Int64, Shape{}}; }

void infer_all_images(Inference& in) {
  in.result() = {in.input(0).dtype(), in.shape(0)};
  Dim& size = in.result().shape->at(in.node.get_int("axis"));
  size = size * in.shape(1).at(0);
}

ValueRange operand_range(const Value& output, const std::function<ValueRange(const Value*)>& range) {
  return range(output.producer()->input(0));
}

Op define(std::string type, size_t inputs, InferenceFunction infer, RangeFunction range) {
  return register_operator({.domain = "onnxcut",
                            .type = std::move(type),
                            .traits = Trait::Deterministic,
                            .arity = {inputs},
                            .infer = infer,
                            .range = range});
}

/// The first size of a list of boxes, say, is no batch.
bool looks_batched(const Shape& shape) {
  const Symbol* symbol = shape.front().symbol();
  return shape.size() > 2 || (symbol && lowercase(symbol->name).find("batch") != std::string::npos);
}

}  // namespace

Values batched_inputs(const Model& model) {
  Values inputs;
  for (Value* input : model.graph().inputs()) {
    const Type& type = input->declared;
    if (type.is_static() || input->uses().empty()) continue;
    if (!type.shape || !constants({type.shape->begin() + 1, type.shape->end()})) return {};
    inputs.push_back(input);
  }
  // The image goes first, so that outputs take the name of its batch.
  const auto others =
      std::ranges::stable_partition(inputs, [](const Value* input) { return looks_batched(*input->declared.shape); });
  return others.size() == inputs.size() ? Values{} : inputs;
}

void refuse_symbolic_batch(const Model& model, const std::string& reason) {
  remedy::FixInputShapes fix;
  for (const Value* input : batched_inputs(model)) {
    Shape shape = *input->declared.shape;
    shape.front() = 1;
    fix.examples.push_back({input->name, cat(input->declared.dtype), constants(shape).value()});
  }
  const std::string message = "the batch cannot be symbolic, since " + reason;
  if (fix.examples.empty()) throw RequestError(message);
  throw Remediable<RequestError>(message, "Give it a size, as in", fix);
}

const Operators& operators() {
  static const Operators all{define("OneImage", 1, infer_one_image, operand_range),
                             define("ImageNumber", 1, infer_image_number, nullptr),
                             define("AllImages", 2, infer_all_images, operand_range)};
  return all;
}

bool is_batch_operator(Op op) {
  if (op < Op::FirstRegistered) return false;
  const Operators& all = operators();
  return op == all.one_image || op == all.image_number || op == all.all_images;
}

bool has_batch_operators(const Model& model) {
  return std::ranges::any_of(model.graph().nodes(), [](const Node* node) { return is_batch_operator(node->op()); });
}

Value* one_image(Builder& build, Value* images) { return build.op(operators().one_image, {images}); }

Value* image_number(Builder& build, Value* reference) { return build.op(operators().image_number, {reference}); }

Value* all_images(Builder& build, Value* x, Value* reference, int64_t axis, Value* count) {
  return build.op(operators().all_images, {x, reference, count}, {{"axis", axis}});
}

void stack_output(Builder& build, size_t index, Value* reference) {
  Graph& graph = build.graph();
  Value* value = graph.outputs()[index];
  std::vector<OutputRole::Padding>& padding = graph.port(index).role.padding;
  if (value->rank() == 0 || value->shape()->front() != 1 ||
      std::ranges::count(padding, 0, &OutputRole::Padding::axis) > 0) {
    value = build.unsqueeze(value, {0});
    for (OutputRole::Padding& rows : padding) ++rows.axis;
  }
  set_output(graph, index, all_images(build, value, reference));
}

void set_output(Graph& graph, size_t index, Value* value) {
  Value* old = graph.outputs()[index];
  if (old->name == graph.ports()[index].name && !old->is_input()) old->name.clear();
  graph.port(index).declared = value->facts.type;
  graph.set_output(index, value);
}

}  // namespace onnxcut::batch
