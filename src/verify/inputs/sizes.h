#pragma once

#include "verify/inputs/inputs.h"

namespace onnxcut::verify {

/// A shape for each slot, for that round and attempt of `generate`.
std::vector<Ints> choose_sizes(const InputSlots& slots, size_t round, size_t attempt);
/// The shapes that a model is likely to be used with, where a picture has this side.
std::vector<Ints> usual_sizes(const InputSlots& slots, int64_t side);

}  // namespace onnxcut::verify
