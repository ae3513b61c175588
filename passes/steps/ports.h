#pragma once

#include "onnxcut/ir/model.h"

/// Finding a model's inputs and outputs by name or "re:PATTERN". Each call throws InputError where there is none.
namespace onnxcut {

/// An empty name stands for the only input that must be fed.
Values inputs_named(const Model& model, const std::string& name);

/// Their places. An empty name stands for the only output.
std::vector<size_t> outputs_named(const Model& model, const std::string& name);

}  // namespace onnxcut
