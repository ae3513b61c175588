#pragma once

#include <unordered_map>

#include "onnxcut/ir/model.h"

/// Decides when each tensor of a host part is computed. The code pulls elements: a Gather of 300 boxes out of 8400
/// evaluates the decoding at those 300 positions alone, unless something else needs the whole tensor anyway.
namespace onnxcut::emit {

enum class Evaluation : uint8_t {
  Inline,    ///< An expression, at each place that reads it.
  Function,  ///< A C function that gives one element: few are read, but from several places.
  Cached,    ///< Such a function that keeps each element, which is costly and read several times.
  Stored,    ///< All of it, in a buffer, before its consumers.
};

using Schedule = std::unordered_map<const Value*, Evaluation>;

/// Has every result of a node that an output needs.
Schedule schedule(const Graph& graph);

}  // namespace onnxcut::emit
