#pragma once

#include "onnxcut/rewrite/rule.h"

namespace onnxcut {

/// x[i:i+1] in a loop's body has one row or none. Where it must be one, a Gather gives it a fixed shape.
Rule gather_single_row();

}  // namespace onnxcut
