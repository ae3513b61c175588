#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// The attributes that have a default in this standard operator's schema, with those defaults.
Attributes default_attributes(int64_t opset, Op op);

}  // namespace onnxcut
