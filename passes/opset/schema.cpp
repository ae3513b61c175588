#include "opset/schema.h"

#include <onnx/defs/schema.h>

#include "infer/signature.h"
#include "io/proto.h"
#include "onnxcut/base/text.h"
#include "onnxcut/io/io.h"

namespace onnxcut {
namespace {

// Empty where the type is not known.
onnx::TypeProto to_proto(const Value* value) {
  onnx::TypeProto proto;
  if (!value || !value->facts.type.is_known()) return proto;
  if (!value->facts.type.other.empty()) {
    if (!proto.ParseFromString(value->facts.type.other)) proto.Clear();
    return proto;
  }
  proto.mutable_tensor_type()->set_elem_type(static_cast<int32_t>(value->dtype()));
  if (!value->shape()) return proto;
  auto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const Dim& dim : *value->shape()) {
    auto& entry = *shape.add_dim();
    if (const auto size = dim.constant()) entry.set_dim_value(*size);
  }
  return proto;
}

}  // namespace

void erase_new_defaults(Node& node, int64_t from, int64_t to) {
  const Signature* source = signature_of(node.operator_id(), from);
  const Signature* target = signature_of(node.operator_id(), to);
  if (!source || !target) return;
  for (const Signature::Setting& setting : source->attributes) {
    const Attribute* given = node.attribute(setting.name);
    if (given && !target->attribute(setting.name) && setting.fallback == given->value)
      node.erase_attribute(setting.name);
  }
}

std::optional<Model> definition_of(const Node& node, int64_t opset) {
  const onnx::OpSchema* schema = find_schema(std::string(node.op_type()), opset, onnx::ONNX_DOMAIN);
  if (!schema || !node.subgraphs().empty()) return std::nullopt;
  onnx::NodeProto call;
  std::vector<onnx::TypeProto> types;
  for (const Value* input : node.inputs()) {
    call.add_input(input ? "given" : "");
    types.push_back(to_proto(input));
  }
  for (const Value* output : node.outputs()) call.add_output(output ? "wanted" : "");
  for (const Attribute& attribute : node.attributes()) {
    if (!call.add_attribute()->ParseFromString(serialize_attribute(attribute))) return std::nullopt;
  }
  onnx::ModelProto model;
  onnx::FunctionProto& function = *model.add_functions();
  try {
    if (const onnx::FunctionProto* body = schema->GetFunction(static_cast<int>(opset))) {
      function = *body;
    } else if (!schema->HasContextDependentFunction() ||
               !schema->BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(call, types), function,
                                                      static_cast<int>(opset))) {
      return std::nullopt;
    }
  } catch (const std::exception&) {
    return std::nullopt;
  }
  // A body may leave out the outputs that this node does not want.
  for (int i = 1; i < function.output_size(); ++i) {
    if (!node.output(i)) function.set_output(i, function.output(0));
  }
  function.set_domain("definition");
  function.clear_attribute();
  function.clear_attribute_proto();
  for (const auto& [name, declared] : schema->attributes()) {
    if (declared.default_value.has_type()) *function.add_attribute_proto() = declared.default_value;
  }
  model.set_ir_version(onnx::IR_VERSION);
  model.add_opset_import()->set_version(opset);
  model.mutable_graph()->set_name("empty");
  return load_bytes(model.SerializeAsString());
}

}  // namespace onnxcut
