// Checks a node against its signature, and words what is wrong.
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/messages.h"
#include "infer/signature.h"
#include "io/limits.h"
#include "ir/builtin_operators.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut {
namespace {

// As schemas spell it, such as "seq(tensor(float))"; empty where it is not known in full.
std::string spelling(const onnx::TypeProto& type) {
  const auto around = [](const char* kind, const std::string& inner) {
    return inner.empty() ? inner : cat(kind, '(', inner, ')');
  };
  if (type.has_sequence_type()) return around("seq", spelling(type.sequence_type().elem_type()));
  if (type.has_optional_type()) return around("optional", spelling(type.optional_type().elem_type()));
  if (type.tensor_type().elem_type() == onnx::TensorProto::UNDEFINED) return {};
  return around("tensor", lowercase(onnx::TensorProto::DataType_Name(type.tensor_type().elem_type())));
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

std::string violation(const Node& node, int64_t opset) {
  const Signature* signature = signature_of(node.operator_id(), opset);
  if (!signature && node.operator_id().domain.empty() && parse_op(node.op_type()) != Op::Other)
    return "that opset has no such operator";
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

namespace {

/// TensorRT's plugins go without a domain, so only a name that is near one of ONNX's is taken for a mistake.
std::string misspelling(const Node& node) {
  const auto is_declared = [](const Value* output) { return output && output->trust_declared_type; };
  const std::string near = did_you_mean(node.op_type(), standard_operators());
  if (near.empty() || std::ranges::any_of(node.outputs(), is_declared)) return {};
  return cat("there is no such operator", near, " If it is a plugin, give it a domain, or declare its output's type");
}

}  // namespace

std::string violation(const Node& node, const Model& model) {
  const OperatorId id = node.operator_id();
  const Op named = parse_op(id.type);
  const bool is_missing = named == Op::Other
                              ? model.opset() <= newest_known_opset()
                              : io::limits::knows_opset(model.opset()) && model.opset() < first_opset(named);
  const bool is_wrong = node.op() == Op::Other && id.domain.empty() && !model.function_of(node) && is_missing;
  if (is_wrong && named == Op::Other && !signature_of(id, model.opset())) return misspelling(node);
  return is_standard(node.op()) || is_wrong || signature_of(model, node) ? violation(node, model.opset(id.domain)) : "";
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
