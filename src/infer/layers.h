#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// Whether no axis after the second can be empty. A symbolic one cannot if it comes from a Conv, which would have
/// failed.
bool is_spatially_nonempty(const Value* x);

}  // namespace onnxcut
