#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Runs `original` on two batches, and `freed`, whose `inputs` take any batch, on both at once. Throws RequestError
/// where the results differ. Returns why the trial could not be made, or nothing.
std::string try_two_batches(const Model& original, const Model& freed, const Values& inputs);

}  // namespace onnxcut
