#pragma once

#include "onnxcut/ir/model.h"

/// What stands between a model and the contract of a static one.
namespace onnxcut {

/// The operands from which an operator takes the shape of its result; an omitted one is null.
Values shape_operands(const Node& node);

/// Why stock shape inference could not give this inferred node's outputs a fixed shape, or why it may not stay.
std::optional<std::string> obstacle_in(const Node& node);

}  // namespace onnxcut
