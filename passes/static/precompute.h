#pragma once

#include "onnxcut/rewrite/rewriter.h"

namespace onnxcut {

/// Evaluates a small value that depends on constants alone, even through nodes that folding keeps. Null for any other.
Value* precomputed(Builder& build, Value* value);

/// Folds shape operands that are computed through Q/DQ pairs: quantizers put them there, and folding keeps them.
Rule precompute_sizes();

}  // namespace onnxcut
