#include "infer/signature.h"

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
  Signature::Operand operand{.name = formal.GetName(),
                             .required = formal.GetOption() == OpSchema::Single ||
                                         (formal.GetOption() == OpSchema::Variadic && formal.GetMinArity() > 0)};
  if (formal.GetIsHomogeneous()) operand.type_variable = formal.GetTypeStr();
  constexpr std::string_view tensor = "tensor(";
  for (const std::string* type : formal.GetTypes()) {
    if (!type->starts_with(tensor)) {
      operand.other_types.push_back(*type);
      continue;
    }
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

/// The value's type as text, and whether the operand takes it. The text is empty where the type is not known in full.
std::pair<std::string, bool> fit_of(const Value& value, const Signature::Operand& operand) {
  if (value.dtype() != DType::Undefined)
    return {to_string(value.dtype()), std::ranges::count(operand.dtypes, value.dtype()) > 0};
  onnx::TypeProto proto;
  const std::string type = proto.ParseFromString(value.facts.type.other) ? spelling(proto) : "";
  return {type, std::ranges::count(operand.other_types, type) > 0};
}

/// `bound` holds the type that each type variable stands for.
std::string fault_in_operands(const Values& values, const std::vector<Signature::Operand>& operands, size_t least,
                              size_t most, std::string_view noun, std::map<std::string, std::string>& bound) {
  size_t count = values.size();
  while (count > most && !values[count - 1]) --count;
  if (count < least) return cat("it needs ", count_of(least, noun), ", not ", count);
  if (count > most) return cat("it has at most ", count_of(most, noun), ", not ", count);
  for (size_t i = 0; i < count; ++i) {
    const Signature::Operand& operand = operands.at(std::min(i, operands.size() - 1));
    const auto fault = [&](const auto&... parts) { return cat("its ", noun, ' ', quote(operand.name), parts...); };
    if (!values[i] && operand.required && i < operands.size()) return fault(" is missing");
    const auto [type, fits] = values[i] ? fit_of(*values[i], operand) : std::pair<std::string, bool>();
    if (type.empty()) continue;
    if (!fits) return fault(" cannot be ", type);
    const std::string& first =
        operand.type_variable.empty() ? type : bound.emplace(operand.type_variable, type).first->second;
    if (first != type) return cat("its operands must have one type, not ", first, " and ", type);
  }
  return {};
}

std::string fault_in_attributes(const Signature& signature, const Node& node) {
  for (const Attribute& attribute : node.attributes()) {
    const Signature::Setting* setting = signature.attribute(attribute.name);
    if (!setting)
      return cat("it has no attribute ", quote(attribute.name), suggest(attribute.name, signature.attribute_names()));
    if (std::holds_alternative<AttributeReference>(attribute.value)) continue;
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

std::vector<std::string> standard_operators() {
#define ONNXCUT_NAME(name) #name,
  return {ONNXCUT_STANDARD_OPERATORS(ONNXCUT_NAME)};
#undef ONNXCUT_NAME
}

}  // namespace

const onnx::OpSchema* find_schema(const std::string& type, int64_t opset, const std::string& domain) {
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto range = ranges.find(domain);
  if (range == ranges.end() || opset < 1 || opset > range->second.second) return nullptr;
  return onnx::OpSchemaRegistry::Schema(type, static_cast<int>(opset), domain);
}

const Signature::Setting* Signature::attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Setting::name);
  return found == attributes.end() ? nullptr : &*found;
}

std::vector<std::string> Signature::attribute_names() const {
  std::vector<std::string> names;
  for (const Setting& setting : attributes) names.push_back(setting.name);
  return names;
}

const Signature* signature_of(const OperatorId& id, int64_t opset) {
  const OpSchema* schema = find_schema(id.type, opset, id.domain);
  if (!schema || schema->deprecated()) return nullptr;
  static std::mutex mutex;
  static std::unordered_map<const OpSchema*, Signature> known;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = known.try_emplace(schema);
  if (is_new) entry->second = signature_from(*schema);
  return &entry->second;
}

const Signature* signature_of(const Model& model, const Node& node) {
  const OperatorId id = node.operator_id();
  return node.op() == Op::Other && id.domain.empty() ? nullptr : signature_of(id, model.opset(id.domain));
}

const AttributeValue* attribute_or_default(const Model& model, const Node& node, std::string_view name) {
  if (const Attribute* given = node.attribute(name)) return &given->value;
  const Signature* signature = signature_of(model, node);
  const Signature::Setting* setting = signature ? signature->attribute(name) : nullptr;
  return setting && setting->fallback ? &*setting->fallback : nullptr;
}

std::string violation(const Node& node, int64_t opset) {
  const Signature* signature = signature_of(node.operator_id(), opset);
  if (!signature && node.op() != Op::Other) return "that opset has no such operator";
  if (!signature) return "there is no such operator" + did_you_mean(node.op_type(), standard_operators());
  std::map<std::string, std::string> bound;
  std::string fault = fault_in_attributes(*signature, node);
  if (fault.empty())
    fault = fault_in_operands(node.inputs(), signature->inputs, signature->min_inputs, signature->max_inputs, "input",
                              bound);
  if (fault.empty())
    fault = fault_in_operands(node.outputs(), signature->outputs, signature->min_outputs, signature->max_outputs,
                              "output", bound);
  return fault;
}

std::string violation(const Node& node, const Model& model) {
  const OperatorId id = node.operator_id();
  const bool is_misspelt = id.domain.empty() && parse_op(id.type) == Op::Other && !model.function_of(node) &&
                           model.opset() <= newest_known_opset();
  return node.op() != Op::Other || is_misspelt || signature_of(model, node) ? violation(node, model.opset(id.domain))
                                                                            : "";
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
