#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// The outputs of an inferred node whose inputs are all constant, one for each of `node.outputs()`. An empty result is
/// no error: ONNX Runtime lacks some kernels, and the inputs may be invalid in a branch that never runs.
std::optional<std::vector<Tensor>> evaluate(const Model& model, const Node& node);

}  // namespace onnxcut
