#pragma once

#include "onnxcut/ir/registry.h"

namespace onnxcut {

/// A whole row of the registry: what `register_operator` takes, and what only built-in operators state.
struct OperatorRow {
  Operator description;
  /// The first opset that has the operator; 0 where all that we read have it. Below that opset, the name means whatever
  /// a runtime has defined: ONNX Runtime has a LayerNormalization of its own, for one.
  int64_t first_opset = 0;
  /// The standard float operator that a quantized or fused one computes, or else Op::Other.
  Op underlying = Op::Other;
  /// The index of its second operand, such as a layer's weights. The first one's scale and zero point may lie between.
  size_t second_operand = 1;
};

const OperatorRow& row_of(Op op);
inline int64_t first_opset(Op op) { return row_of(op).first_opset; }

/// The rows that the registry starts with, in the order of their ids. They lack the functions for inference and
/// ranges, which lie in a higher layer; that layer attaches them before it first reads one.
std::vector<OperatorRow> builtin_operators();
std::vector<OperatorRow> extension_operators();
void attach_inference(const std::vector<Op>& ops, InferenceFunction infer);
void attach_range(const std::vector<Op>& ops, RangeFunction range);
std::vector<Op> standard_operators_with(Trait trait);

}  // namespace onnxcut
