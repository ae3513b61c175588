#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut::verify {

/// On some operands ONNX Runtime 1.24 ends the process with a signal: TopK, OneHot or Einsum of no rows, and integer
/// division by zero. This makes such a run fail with an error instead, and changes no other.
void add_crash_guards(Model& model);

}  // namespace onnxcut::verify
