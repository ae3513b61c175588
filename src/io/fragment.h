#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Reads a piece of a graph in ONNX's text syntax. The header, the graph's name and the types of inputs and outputs
/// may be left out, as in "(x) => (y) { y = Relu(x) }". Without a header it is in the opsets of `host`, if any.
Model parse_fragment(std::string_view text, const Model* host);

}  // namespace onnxcut
