#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut::eval {

/// The result of a node of constant operands, where IEEE 754 or integer arithmetic leaves one right
/// answer. Nothing for other operators and types, for large tensors, and where a NaN or an overflow occurs.
std::optional<Tensor> compute_exactly(const Node& node);

}  // namespace onnxcut::eval
