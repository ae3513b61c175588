#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut::emit {

/// Takes maxima and applies thresholds on raw logits, so that Sigmoid runs only where a detection may come of it. The
/// results stay the same, since Sigmoid, Sqrt and dequantization never reverse an order. Every node must have a form in
/// C.
void filter_first(Model& model);

}  // namespace onnxcut::emit
