#pragma once

#include "onnxcut/infer/inference.h"

/// The types and shapes of a user's own operator, such as "T[n,c,h,w]; float32[k,5] -> T[k,c,rows,2*rows]". They are
/// kept in the model's metadata, so that they hold for later runs too. docs/recipes.md has the syntax.
namespace onnxcut {

/// Throws InputError where one of the texts is no type and shape.
std::string signature_text(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs);
void declare_operator(Model& model, const OperatorId& id, const std::string& signature);
/// Null where the node's operator has not been declared.
const std::string* declared_signature(const Model& model, const Node& node);

void infer_from_signature(Inference& in, const std::string& signature);

}  // namespace onnxcut
