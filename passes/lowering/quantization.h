#pragma once

#include "onnxcut/rewrite/builder.h"

namespace onnxcut::lowering {

/// A scale or a zero point as the standard wants it. ONNX Runtime also takes a list of one element for a scalar.
inline Value* per_tensor(Builder& build, Value* x) { return x && x->sizes() == Ints{1} ? build.reshape(x, {}) : x; }

}  // namespace onnxcut::lowering
