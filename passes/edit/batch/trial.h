#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Runs `original` on two batches, and `any_batch`, whose `inputs` take any batch, on both at once. Throws RequestError
/// where the results differ, or where the trial cannot show whether they do.
void try_two_batches(const Model& original, const Model& any_batch, const Values& inputs);

}  // namespace onnxcut
