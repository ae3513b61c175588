#pragma once

#include "onnxcut/rewrite/rule.h"

namespace onnxcut {

/// A list that a loop appends to, and that is then stacked or concatenated, becomes one of the loop's scan outputs.
Rule stack_appended_tensors();

}  // namespace onnxcut
