#pragma once

#include <map>

#include "onnxcut/ir/model.h"

/// Changing what sizes a model takes. Infer it again afterwards.
namespace onnxcut {

/// The model's input dimension of this name, or else a new one.
Dim input_symbol(const Model& model, const std::string& name);

/// The names of the inputs' symbolic dimensions, each once.
std::vector<std::string> input_symbol_names(const Model& model);

/// Whether `shape` differs from the type in a size that the type fixes.
bool changes_fixed_size(const Type& type, const Shape& shape);

/// Throws InputError where the rank would change.
void set_input_shape(Model& model, Value* input, const Shape& shape);

/// Replaces a symbolic dimension wherever it is declared. Throws InputError where no input has it.
void set_dim(Model& model, const std::string& name, const Dim& size);
/// Gives the dimensions that are named after others, such as "past + sequence", the sizes that follow from `fixed`: the
/// names that the inputs no longer have, and what took their place.
void derive_named_sizes(Model& model, const std::map<std::string, Dim>& fixed);

/// Forgets the sizes that the file declares for outputs and inner tensors, after an edit that may have changed them.
void forget_declared_sizes(Model& model);

/// The inputs that have a default, which a caller may override. Before IR 4 there are none.
Values overridable_inputs(const Model& model);

/// Makes those inputs constants, and returns how many there were.
size_t freeze_inputs(Model& model);

}  // namespace onnxcut
