#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// The axes of its first operand along which a node combines, orders or drops elements; nothing where it is not a node
/// that works along axes. The operand's rank must be known.
std::optional<Ints> working_axes(const Node& node);

}  // namespace onnxcut
