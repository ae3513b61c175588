#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut::io {

/// Throws InputError for a model that no pass could work on: one with a cycle, with a node that lacks what its operator
/// needs, or with functions that never end.
void validate(const Model& model);

}  // namespace onnxcut::io
