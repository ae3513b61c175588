#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// The oldest opset that a model can be converted to: ONNX Runtime runs nothing older.
inline constexpr int64_t oldest_target_opset = 7;

/// Rewrites the model, its subgraphs and its functions for another opset of the default domain, with the same results,
/// and infers it. Inputs, outputs and the names of tensors stay; some nodes are replaced.
///
/// Throws InputError for an opset out of range, and RequestError, naming the node and the reason, where the opset
/// cannot express the model. The model is then half converted: to try an opset, convert a clone.
void convert_opset(Model& model, int64_t opset);

}  // namespace onnxcut
