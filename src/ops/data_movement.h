#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// Whether `move_data` knows the operator.
bool can_move_data(Op op);

/// What an inferred node gives, in `shape`, where its data inputs hold `sources`: all of a Concat's inputs, or else
/// the first. Nothing where its other operands are unknown or out of range.
std::optional<Tensor> move_data(const Node& node, const std::vector<Tensor>& sources, const Ints& shape);

}  // namespace onnxcut
