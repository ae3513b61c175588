#pragma once

#include "onnxcut/ir/graph.h"

/// What a saved file says of each type: what was derived where stock inference agrees, else what was declared.
namespace onnxcut {

Type saved_type(const Value& value);
Type saved_input_type(const Graph& graph, size_t index);
Type saved_output_type(const Graph& graph, size_t index);

}  // namespace onnxcut
