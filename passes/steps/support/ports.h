#pragma once

#include "onnxcut/ir/model.h"

/// Finding a model's inputs and outputs by name or "re:PATTERN", each once. Throws InputError where a name finds none.
namespace onnxcut {

/// An empty name stands for the only input that must be fed.
Values inputs_named(const Model& model, const std::vector<std::string>& names);

/// Their places. An empty name stands for the only output.
std::vector<size_t> outputs_named(const Model& model, const std::vector<std::string>& names);

}  // namespace onnxcut
