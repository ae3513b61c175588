#pragma once

#include "onnxcut/rewrite/builder.h"

namespace onnxcut {

/// The opset before those whose additions are written out here.
inline constexpr int64_t opset_before_newest_forms = 27;

/// If the node uses an operator, mode or operand that came with opset 28 or 29, and after the opset `target`, replaces
/// it by nodes that mean the same at `target` and at the builder's opset. Throws Refusal where there are none.
void replace_newest_form(Node& node, Builder& build, int64_t target);

/// Does so, without leaving the model's opset, for the nodes on tensors of no fixed shape. What cannot be replaced
/// stays.
void replace_newest_forms_of_dynamic_shape(Model& model);

}  // namespace onnxcut
