#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// The places of a node's inputs that can be float16, and of the outputs that then are.
struct Float16Form {
  std::vector<size_t> inputs, outputs;
};

/// For a fused operator of ONNX Runtime, whose signature libonnx lacks. Empty for any other.
Float16Form fused_float16_form(const Node& node);

}  // namespace onnxcut
