#pragma once

#include "onnxcut/rewrite/rewriter.h"

namespace onnxcut {

/// A constant with the contents of a small value that is computed from constants alone, whether or not folding would
/// touch it. Null for any other.
Value* precomputed(Builder& build, Value* value);

/// A quantizer puts Q/DQ pairs into the arithmetic on sizes too, and folding leaves those pairs alone.
Rule precompute_sizes();

}  // namespace onnxcut
