#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// The graph for a person to read: a line for each node, with inferred types, in the style of ONNX's text syntax. Small
/// constants stand where they are used, and no large one is read. A tensor without a name is %ID.
std::string to_text(const Graph& graph);

/// "com.microsoft.Gelu", or the type alone in the default domain.
std::string to_string(const OperatorId& id);

}  // namespace onnxcut
