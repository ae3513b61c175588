#pragma once

#include "onnxcut/ir/graph.h"

/// What a single node does.
namespace onnxcut {

/// The standard float operator that a quantized or fused one computes: Conv for QLinearConv and ConvInteger, Add for
/// com.microsoft's QLinearAdd. Any other operator stands for itself.
Op underlying_op(const Node& node);
/// Whether `underlying_op` is one of these.
bool computes(const Node& node, std::initializer_list<Op> ops);
/// Whether the inferred node is of no standard operator, nor of one whose row derives its shapes.
bool is_opaque(const Node& node);

/// How many of the value's axes may be longer than 1: one for a bias, several for a grid. Nothing for an unknown rank.
std::optional<int64_t> long_axes(const Value* value);

}  // namespace onnxcut
