#pragma once

#include "partition/partition.h"

/// An inferred model as stages that run one after the other, with its shapes and types as they are. The model is left
/// in a state that is of no further use. Throws RequestError where it cannot be divided so.
namespace onnxcut::pipeline {

/// `count` stages of about equal weight, cut where few bytes cross. A tensor of a KV cache goes to one stage only. An
/// If that holds most of the weights is itself divided.
Partition divide_evenly(Model& model, size_t count);

/// A stage for each cut, with what its tensors need beyond the earlier stages, and one for the rest. The cuts may be
/// given in any order.
Partition divide_at(Model& model, std::vector<Values> cuts);

}  // namespace onnxcut::pipeline
