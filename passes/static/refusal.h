#pragma once

#include "onnxcut/ir/model.h"

/// Errors for a model that cannot be made static, each with a remedy.
namespace onnxcut {

/// Throws RequestError where an input's shape is not fixed, but for a batch.
void require_fixed_inputs(const Model& model);

/// Throws RequestError. `original` is the model as the user gave it to the step, whose names the remedy uses.
[[noreturn]] void refuse(Model& original, const Node& node, std::string_view reason);

}  // namespace onnxcut
