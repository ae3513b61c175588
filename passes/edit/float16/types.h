#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// False for an omitted input or output.
inline bool is_float32(const Value* value) { return value && value->dtype() == DType::Float32; }

}  // namespace onnxcut
