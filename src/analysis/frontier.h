#pragma once

#include "analysis/regions.h"

namespace onnxcut {

/// The tensors at which to cut a model so that it has none of the `dynamic` values, a set that must be closed
/// downstream. They are the static operands of the dynamic nodes, or fewer host tensors from which those are computed.
Values last_static_tensors(const Model& model, const Regions& regions, const ValueSet& dynamic);

}  // namespace onnxcut
