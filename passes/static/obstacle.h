#pragma once

#include "onnxcut/ir/model.h"

/// Finds the nodes that keep a model from being static. The inputs' sizes must be fixed, but for a batch.
namespace onnxcut {

/// The operands from which an operator takes the shape of its result; an omitted one is null.
Values shape_operands(const Node& node);

/// Why the inferred node cannot be in a static model, as when ONNX's shape inference cannot fix its shapes.
std::optional<std::string> obstacle_in(const Node& node);

}  // namespace onnxcut
