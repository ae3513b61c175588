#pragma once

#include "onnxcut/ir/op.h"

namespace onnxcut {

/// The last opset up to this one that changed the operator; 0 where it has no such operator.
int64_t operator_version(int64_t opset, Op op);

}  // namespace onnxcut
