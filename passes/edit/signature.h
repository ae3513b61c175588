#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// What ONNX's specification says that an operator takes and gives, at the model's opset.
struct Signature {
  struct Operand {
    std::string name;
    std::string type_variable;  ///< Operands with the same one have the same type; empty where each has its own.
    std::vector<DType> dtypes;
    bool optional = false;
  };
  struct Setting {
    std::string name;
    std::optional<AttributeValue> kind;  ///< Some value of the right kind, where it is one that we read.
    std::optional<AttributeValue> fallback;
    bool required = false;
  };

  std::vector<Operand> inputs, outputs;
  size_t min_inputs = 0, max_inputs = 0, min_outputs = 0, max_outputs = 0;
  std::vector<Setting> attributes;

  /// The last one stands for all further ones.
  const Operand& input(size_t index) const { return inputs.at(std::min(index, inputs.size() - 1)); }
  const Operand& output(size_t index) const { return outputs.at(std::min(index, outputs.size() - 1)); }
  const Setting* attribute(std::string_view name) const;
  std::vector<std::string> attribute_names() const;
};

/// Null for an operator that the specification lacks at the model's opset.
const Signature* signature_of(const Model& model, const Node& node);

/// The attribute as given, or else its default.
const AttributeValue* attribute_or_default(const Model& model, const Node& node, std::string_view name);

/// How an inferred node breaks its signature; empty where it does not, or where its domain is not ONNX's.
std::string signature_fault(const Model& model, const Node& node);

/// Such as "[2, 3]", for messages.
std::string attribute_text(const AttributeValue& value);
/// Such as "a list of integers".
std::string_view attribute_kind(const AttributeValue& value);

}  // namespace onnxcut
