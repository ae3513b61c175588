#pragma once

#include "onnxcut/rewrite/rule.h"

namespace onnxcut {

/// Every rule of the simplifier, folding included. On each node, they are tried in this order.
Rules simplify_rules();

}  // namespace onnxcut
