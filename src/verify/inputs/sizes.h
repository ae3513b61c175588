#pragma once

#include "verify/inputs/inputs.h"

namespace onnxcut::verify {

/// A shape for each input. The free dimensions shrink until all inputs together hold at most 2^23 elements, or three
/// times their fixed part. Throws RequestError where that part alone has more than 2^28.
std::vector<Ints> choose_sizes(const InputSpecs& specs, const Draw& draw, const Sizes& wanted);
/// The shapes that a model is likely to be used with, where an image has this side. A decoder takes one token.
std::vector<Ints> usual_sizes(const InputSpecs& specs, int64_t side);
/// The sizes that the free dimensions have in these feeds.
Sizes sizes_in(const InputSpecs& specs, const Feeds& feeds);

}  // namespace onnxcut::verify
