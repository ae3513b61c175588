// Inference for the rarer operators, by libonnx's own functions.
#include <onnx/defs/schema.h>

#include <algorithm>
#include <map>

#include "infer/inference.h"
#include "infer/signature.h"
#include "io/proto.h"

namespace onnxcut {
namespace {

// The shapes inside a sequence are neither followed by us nor always right in libonnx.
void forget_shapes(onnx::TypeProto& type) {
  if (type.has_tensor_type()) type.mutable_tensor_type()->clear_shape();
  if (type.has_sequence_type()) forget_shapes(*type.mutable_sequence_type()->mutable_elem_type());
  if (type.has_optional_type()) forget_shapes(*type.mutable_optional_type()->mutable_elem_type());
}

// libonnx passes names of dimensions through, so each expression travels as its number in `dims_`.
class Context final : public onnx::InferenceContext {
 public:
  Context(Inference& in, const onnx::OpSchema& schema) : in_(in), schema_(schema), outputs_(in.node.outputs().size()) {
    for (const Value* input : in.node.inputs())
      inputs_.push_back(input ? to_proto(input->facts.type) : onnx::TypeProto());
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const Attribute* attribute = in_.node.attribute(name);
    if (!attribute) {
      // Some inference functions assume another default than their schema states.
      const auto declared = schema_.attributes().find(name);
      const bool has_default = declared != schema_.attributes().end() && declared->second.default_value.has_type();
      return has_default ? &declared->second.default_value : nullptr;
    }
    const auto [entry, is_new] = attributes_.try_emplace(name);
    return !is_new || entry->second.ParseFromString(serialize_attribute(*attribute)) ? &entry->second : nullptr;
  }

  const onnx::TensorProto* getInputData(size_t index) const override {
    constexpr size_t largest_operand = 4096;
    const Value* input = in_.node.input(index);
    const Tensor* tensor = input ? input->constant() : nullptr;
    if (!tensor || tensor->byte_size() > largest_operand) return nullptr;
    const auto [entry, is_new] = tensors_.try_emplace(index);
    return !is_new || entry->second.ParseFromString(serialize_tensor(*tensor)) ? &entry->second : nullptr;
  }

  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    const onnx::TypeProto& type = inputs_.at(index);
    return in_.node.input(index) ? &type : nullptr;
  }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& /*name*/) override { return nullptr; }
  const onnx::SparseTensorProto* getInputSparseData(size_t /*index*/) const override { return nullptr; }
  const onnx::TensorShapeProto* getSymbolicInput(size_t /*index*/) const override { return nullptr; }

  Type output(size_t index) {
    onnx::TypeProto& proto = outputs_.at(index);
    if (!proto.has_tensor_type()) {
      forget_shapes(proto);
      return {.other = proto.SerializeAsString()};
    }
    Type type{static_cast<DType>(proto.tensor_type().elem_type())};
    if (!proto.tensor_type().has_shape()) return type;
    Shape& shape = type.shape.emplace();
    for (const auto& dim : proto.tensor_type().shape().dim()) {
      const auto named = dims_.find(dim.dim_param());
      shape.push_back(dim.has_dim_value()    ? Dim(dim.dim_value())
                      : named != dims_.end() ? named->second
                                             : in_.unknown({}, inputs_.size()));
    }
    return type;
  }

 private:
  onnx::TypeProto to_proto(const Type& type) {
    onnx::TypeProto proto;
    if (!type.other.empty() && proto.ParseFromString(type.other)) {
      forget_shapes(proto);
      return proto;
    }
    if (!type.is_known()) throw Inference::Unknown();
    proto.mutable_tensor_type()->set_elem_type(static_cast<int32_t>(type.dtype));
    if (!type.shape) return proto;
    auto* shape = proto.mutable_tensor_type()->mutable_shape();
    for (const Dim& dim : *type.shape) {
      if (const auto number = dim.constant()) {
        shape->add_dim()->set_dim_value(*number);
        continue;
      }
      auto named = std::ranges::find_if(dims_, [&dim](const auto& entry) { return entry.second == dim; });
      if (named == dims_.end()) named = dims_.emplace(cat('d', dims_.size()), dim).first;
      shape->add_dim()->set_dim_param(named->first);
    }
    return proto;
  }

  Inference& in_;
  const onnx::OpSchema& schema_;
  std::map<std::string, Dim> dims_;
  std::vector<onnx::TypeProto> inputs_, outputs_;
  mutable std::map<std::string, onnx::AttributeProto> attributes_;
  mutable std::map<size_t, onnx::TensorProto> tensors_;
};

// Inference functions take this for granted.
bool is_complete(const Node& node, const onnx::OpSchema& schema) {
  if (std::ssize(node.inputs()) < schema.min_input() || std::ssize(node.outputs()) < schema.min_output()) return false;
  for (size_t i = 0; i < node.inputs().size() && !schema.inputs().empty(); ++i) {
    const auto option = schema.inputs()[std::min(i, schema.inputs().size() - 1)].GetOption();
    if (!node.input(i) && option != onnx::OpSchema::Optional) return false;
  }
  return std::ranges::all_of(schema.attributes(), [&node](const auto& entry) {
    return !entry.second.required || node.attribute(entry.first);
  });
}

}  // namespace

void infer_with_libonnx(Inference& in) {
  const OperatorId id = in.node.operator_id();
  if (in.node.op() == Op::Other && id.domain.empty()) return;
  const onnx::OpSchema* schema = find_schema(id.type, in.model.opset(id.domain), id.domain);
  if (!schema || !schema->has_type_and_shape_inference_function()) return;
  in.require(is_complete(in.node, *schema), "it lacks an input, an output or an attribute");
  Context context(in, *schema);
  try {
    schema->GetTypeAndShapeInferenceFunction()(context);
  } catch (const std::exception&) {
    // It also throws at what it merely cannot see, such as an operand that is computed.
    throw Inference::Unknown();
  }
  for (size_t i = 0; i < in.node.outputs().size(); ++i) in.result(i) = context.output(i);
}

}  // namespace onnxcut
