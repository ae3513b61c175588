#include "opset/schema.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <map>

#include "onnxcut/base/text.h"
#include "onnxcut/io/io.h"

namespace onnxcut {
namespace {

using onnx::AttributeProto;
using onnx::OpSchema;

const OpSchema* schema_of(Op op, int64_t opset) {
  return onnx::OpSchemaRegistry::Schema(std::string(to_string(op)), static_cast<int>(opset));
}

// Absent for kinds that neither defaults nor definitions have.
std::optional<AttributeProto> to_proto(const Attribute& attribute) {
  AttributeProto proto;
  proto.set_name(attribute.name);
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    proto.set_type(AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* number = std::get_if<float>(&attribute.value)) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(*number);
  } else if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<Ints>(&attribute.value)) {
    proto.set_type(AttributeProto::INTS);
    proto.mutable_ints()->Assign(integers->begin(), integers->end());
  } else {
    return std::nullopt;
  }
  return proto;
}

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

// As schemas spell it, such as "seq(tensor(float))"; empty where it is not known in full.
std::string spelling(const onnx::TypeProto& type) {
  const auto around = [](const char* kind, const std::string& inner) {
    return inner.empty() ? inner : cat(kind, '(', inner, ')');
  };
  if (type.has_sequence_type()) return around("seq", spelling(type.sequence_type().elem_type()));
  if (type.has_optional_type()) return around("optional", spelling(type.optional_type().elem_type()));
  if (type.tensor_type().elem_type() == onnx::TensorProto::UNDEFINED) return {};
  std::string name = onnx::TensorProto::DataType_Name(type.tensor_type().elem_type());
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return around("tensor", name);
}

// `bound` holds the type that each of the schema's type variables stands for.
std::string operand_violation(const Values& values, const std::vector<OpSchema::FormalParameter>& parameters,
                              std::map<std::string, std::string>& bound) {
  const bool is_open = !parameters.empty() && parameters.back().GetOption() == OpSchema::Variadic;
  for (size_t i = 0; i < std::max(values.size(), parameters.size()); ++i) {
    const Value* value = i < values.size() ? values[i] : nullptr;
    if (i >= parameters.size() && !is_open) {
      if (value) return cat("the operator has no operand number ", i + 1, " there");
      continue;
    }
    const auto& parameter = parameters[std::min(i, parameters.size() - 1)];
    const bool is_needed = parameter.GetOption() == OpSchema::Single ||
                           (parameter.GetOption() == OpSchema::Variadic && parameter.GetMinArity() > 0);
    if (!value && is_needed && i < parameters.size()) return cat(quote(parameter.GetName()), " is required there");
    const std::string type = spelling(to_proto(value));
    if (type.empty()) continue;
    if (std::ranges::none_of(parameter.GetTypes(), [&type](const std::string* allowed) { return *allowed == type; })) {
      return cat(quote(parameter.GetName()), " cannot be ", type, " there");
    }
    if (!parameter.GetIsHomogeneous()) continue;
    const std::string& first = bound.emplace(parameter.GetTypeStr(), type).first->second;
    if (first != type) return cat("it cannot mix ", first, " and ", type, " there");
  }
  return {};
}

}  // namespace

bool has_operator(int64_t opset, Op op) {
  const OpSchema* schema = schema_of(op, opset);
  return schema && !schema->Deprecated();
}

void erase_new_defaults(Node& node, int64_t from, int64_t to) {
  const OpSchema* source = schema_of(node.op(), from);
  const OpSchema* target = schema_of(node.op(), to);
  if (!source || !target) return;
  for (const auto& [name, declared] : source->attributes()) {
    const Attribute* given = node.attribute(name);
    if (!given || target->attributes().contains(name)) continue;
    const auto proto = to_proto(*given);
    if (proto && proto->SerializeAsString() == declared.default_value.SerializeAsString()) node.erase_attribute(name);
  }
}

std::string violation(const Node& node, int64_t opset) {
  if (!has_operator(opset, node.op())) return "that opset has no such operator";
  const OpSchema& schema = *schema_of(node.op(), opset);
  for (const Attribute& attribute : node.attributes()) {
    const auto declared = schema.attributes().find(attribute.name);
    const auto proto = to_proto(attribute);
    if (declared == schema.attributes().end() || (proto && proto->type() != declared->second.type)) {
      return cat("the operator has no such attribute as ", quote(attribute.name), " there");
    }
  }
  std::map<std::string, std::string> bound;
  const std::string reason = operand_violation(node.inputs(), schema.inputs(), bound);
  return reason.empty() ? operand_violation(node.outputs(), schema.outputs(), bound) : reason;
}

std::optional<Model> definition_of(const Node& node, int64_t opset) {
  const OpSchema* schema = schema_of(node.op(), opset);
  if (!schema) return std::nullopt;
  onnx::NodeProto call;
  std::vector<onnx::TypeProto> types;
  for (const Value* input : node.inputs()) {
    call.add_input(input ? "given" : "");
    types.push_back(to_proto(input));
  }
  for (const Value* output : node.outputs()) call.add_output(output ? "wanted" : "");
  for (const Attribute& attribute : node.attributes()) {
    auto proto = to_proto(attribute);
    if (!proto) return std::nullopt;
    *call.add_attribute() = std::move(*proto);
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
