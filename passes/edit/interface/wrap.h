#pragma once

#include "onnxcut/rewrite/builder.h"

/// Puts nodes between a model and its caller. Both throw RequestError where the tensor is an input and an output.
namespace onnxcut {

using Convert = std::function<Value*(Builder&, Value*)>;

/// An input of the same name and place but another type, which `convert` turns into what the old one held.
Value* wrap_input(Model& model, Value* old, Type type, const Convert& convert);

/// The output keeps its name and its role, and holds what `convert` makes of it.
void wrap_output(Model& model, size_t index, Type type, const Convert& convert);

}  // namespace onnxcut
