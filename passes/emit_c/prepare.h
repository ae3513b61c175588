#pragma once

#include "emit_c/emit_c.h"

namespace onnxcut::emit {

/// A copy of a host part, in the form that C is generated from: with the chip's outputs as they come, with tail
/// operators, and with thresholds first. Each output is computed by a node of its own. `inputs` gets one field, not yet
/// named, for each of the copy's inputs. Throws RequestError, which names each node that has no form in C.
Model prepare(const Partition& partition, size_t part, const ChipOutputs& chip, std::vector<CField>& inputs);

}  // namespace onnxcut::emit
