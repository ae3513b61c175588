#pragma once

#include "onnxcut/rewrite/rule.h"

/// One function for each file of rules.
namespace onnxcut {

// Moving data and computing shapes.

// Arithmetic, fusion and control flow.

}  // namespace onnxcut
