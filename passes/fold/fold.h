#pragma once

#include "onnxcut/rewrite/rule.h"

namespace onnxcut {

/// Constant folding within the size budget, folding of shape arithmetic, and constant If.
Rules folding_rules();

}  // namespace onnxcut
