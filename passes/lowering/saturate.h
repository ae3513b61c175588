#pragma once

#include "lowering/rewrites.h"

namespace onnxcut::lowering {

/// Whether it casts floats that may exceed int32 to int64, and every use clamps or compares the result, as sampling
/// does with coordinates. Clipping the floats first then changes nothing.
bool needs_saturation(const Node& cast);
Replacement saturate_cast(Node& cast, Builder& build);

}  // namespace onnxcut::lowering
