#pragma once

#include <map>

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// Replaces the constants of at least `least_bytes`, in subgraphs too, by new inputs of the main graph, and takes
/// defaults of that size away from their inputs. Returns what each of those inputs must be fed, by name.
std::map<std::string, Tensor> turn_weights_into_inputs(Graph& main, size_t least_bytes);

}  // namespace onnxcut
