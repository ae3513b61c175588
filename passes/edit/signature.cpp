#include "edit/signature.h"

#include <onnx/defs/schema.h>

#include <mutex>

#include "onnxcut/base/messages.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut {
namespace {

using onnx::AttributeProto;
using onnx::OpSchema;

std::optional<AttributeValue> value_of(AttributeProto::AttributeType kind, const AttributeProto& proto) {
  switch (kind) {
    case AttributeProto::INT: return proto.i();
    case AttributeProto::FLOAT: return proto.f();
    case AttributeProto::STRING: return proto.s();
    case AttributeProto::TENSOR: return Tensor();
    case AttributeProto::GRAPH: return static_cast<Graph*>(nullptr);
    case AttributeProto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
    case AttributeProto::FLOATS: return std::vector<float>(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRINGS: return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    default: return std::nullopt;
  }
}

Signature::Operand operand_of(const OpSchema::FormalParameter& formal) {
  Signature::Operand operand{.name = formal.GetName(), .optional = formal.GetOption() == OpSchema::Optional};
  if (formal.GetIsHomogeneous()) operand.type_variable = formal.GetTypeStr();
  constexpr std::string_view tensor = "tensor(";
  for (const std::string* type : formal.GetTypes()) {
    if (!type->starts_with(tensor)) continue;
    const auto dtype = parse_dtype(type->substr(tensor.size(), type->size() - tensor.size() - 1));
    if (dtype) operand.dtypes.push_back(*dtype);
  }
  std::ranges::sort(operand.dtypes);
  return operand;
}

Signature signature_from(const OpSchema& schema) {
  Signature signature;
  std::ranges::transform(schema.inputs(), std::back_inserter(signature.inputs), operand_of);
  std::ranges::transform(schema.outputs(), std::back_inserter(signature.outputs), operand_of);
  signature.min_inputs = schema.min_input();
  signature.max_inputs = schema.max_input();
  signature.min_outputs = schema.min_output();
  signature.max_outputs = schema.max_output();
  for (const auto& [name, attribute] : schema.attributes()) {
    const AttributeProto& fallback = attribute.default_value;
    signature.attributes.push_back(
        {name, value_of(attribute.type, fallback), value_of(fallback.type(), fallback), attribute.required});
  }
  std::ranges::sort(signature.attributes, {}, &Signature::Setting::name);
  return signature;
}

std::string fault_in_inputs(const Signature& signature, const Node& node) {
  std::map<std::string_view, DType> bound;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Signature::Operand& operand = signature.input(i);
    if (!node.input(i) && !operand.optional) return cat("its input ", quote(operand.name), " is missing");
    const DType dtype = node.input(i) ? node.input(i)->dtype() : DType::Undefined;
    if (dtype == DType::Undefined) continue;
    if (std::ranges::count(operand.dtypes, dtype) == 0) {
      return cat("its input ", quote(operand.name), " takes ", join(operand.dtypes), ", not ", dtype);
    }
    const DType other =
        operand.type_variable.empty() ? dtype : bound.emplace(operand.type_variable, dtype).first->second;
    if (other != dtype) return cat("its inputs must have one type, not ", other, " and ", dtype);
  }
  return {};
}

std::string fault_in_outputs(const Signature& signature, const Node& node) {
  for (const Value* output : node.outputs()) {
    if (!output || output->dtype() == DType::Undefined) continue;
    if (std::ranges::count(signature.output(output->index()).dtypes, output->dtype()) == 0)
      return cat("it cannot give ", output->dtype());
  }
  return {};
}

std::string fault_in_attributes(const Signature& signature, const Node& node) {
  for (const Attribute& attribute : node.attributes()) {
    const Signature::Setting* setting = signature.attribute(attribute.name);
    if (!setting)
      return cat("it has no attribute ", quote(attribute.name), suggest(attribute.name, signature.attribute_names()));
    if (setting->kind && setting->kind->index() != attribute.value.index()) {
      return cat("its attribute ", quote(attribute.name), " takes ", attribute_kind(*setting->kind), ", not ",
                 attribute_kind(attribute.value));
    }
  }
  for (const Signature::Setting& setting : signature.attributes) {
    if (setting.required && !node.attribute(setting.name))
      return cat("its attribute ", quote(setting.name), " is missing");
  }
  return {};
}

std::string fault_in_count(size_t count, size_t least, size_t most, std::string_view noun) {
  if (count >= least && count <= most) return {};
  const std::string_view bound = least == most   ? ""
                                 : count < least ? "at least "
                                                 : "at most ";  // NOLINT(readability-avoid-nested-conditional-operator)
  return cat("it has ", bound, count_of(std::clamp(count, least, most), noun), ", not ", count);
}

std::vector<std::string> standard_operators() {
#define ONNXCUT_NAME(name) #name,
  return {ONNXCUT_STANDARD_OPERATORS(ONNXCUT_NAME)};
#undef ONNXCUT_NAME
}

}  // namespace

const Signature::Setting* Signature::attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Setting::name);
  return found == attributes.end() ? nullptr : &*found;
}

std::vector<std::string> Signature::attribute_names() const {
  std::vector<std::string> names;
  for (const Setting& setting : attributes) names.push_back(setting.name);
  return names;
}

const Signature* signature_of(const Model& model, const Node& node) {
  const OperatorId id = node.operator_id();
  if (node.op() == Op::Other && id.domain.empty()) return nullptr;
  const auto opset = static_cast<int>(std::min<int64_t>(model.opset(id.domain), INT32_MAX));
  const OpSchema* schema = onnx::OpSchemaRegistry::Schema(id.type, opset, id.domain);
  if (!schema || schema->deprecated()) return nullptr;
  static std::mutex mutex;
  static std::unordered_map<const OpSchema*, Signature> known;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = known.try_emplace(schema);
  if (is_new) entry->second = signature_from(*schema);
  return &entry->second;
}

const AttributeValue* attribute_or_default(const Model& model, const Node& node, std::string_view name) {
  if (const Attribute* given = node.attribute(name)) return &given->value;
  const Signature* signature = signature_of(model, node);
  const Signature::Setting* setting = signature ? signature->attribute(name) : nullptr;
  return setting && setting->fallback ? &*setting->fallback : nullptr;
}

std::string signature_fault(const Model& model, const Node& node) {
  const Signature* signature = signature_of(model, node);
  if (!signature) {
    if (!node.operator_id().domain.empty() || model.function_of(node) || model.opset() > newest_known_opset())
      return {};
    if (node.op() != Op::Other) return "there is no such operator; --opset changes the opset";
    return "there is no such operator" + did_you_mean(node.op_type(), standard_operators());
  }
  std::string fault = fault_in_count(node.inputs().size(), signature->min_inputs, signature->max_inputs, "input");
  if (fault.empty()) fault = fault_in_attributes(*signature, node);
  if (fault.empty())
    fault = fault_in_count(node.outputs().size(), signature->min_outputs, signature->max_outputs, "output");
  if (fault.empty()) fault = fault_in_inputs(*signature, node);
  return fault.empty() ? fault_in_outputs(*signature, node) : fault;
}

std::string attribute_text(const AttributeValue& value) {
  if (const auto* whole = std::get_if<int64_t>(&value)) return cat(*whole);
  if (const auto* real = std::get_if<float>(&value)) return cat(*real);
  if (const auto* text = std::get_if<std::string>(&value)) return quote(*text);
  if (const auto* wholes = std::get_if<Ints>(&value)) return cat('[', join(*wholes), ']');
  if (const auto* reals = std::get_if<std::vector<float>>(&value)) return cat('[', join(*reals), ']');
  if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) return cat('[', quote_some(*texts), ']');
  return std::string(attribute_kind(value));
}

std::string_view attribute_kind(const AttributeValue& value) {
  static constexpr std::array<std::string_view, std::variant_size_v<AttributeValue>> kinds{"an integer",
                                                                                           "a float",
                                                                                           "text",
                                                                                           "a tensor",
                                                                                           "a graph",
                                                                                           "a list of integers",
                                                                                           "a list of floats",
                                                                                           "a list of texts",
                                                                                           "a list of tensors",
                                                                                           "a list of graphs",
                                                                                           "a type or a sparse tensor",
                                                                                           "a reference"};
  return kinds.at(value.index());
}

}  // namespace onnxcut
