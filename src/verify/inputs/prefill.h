#pragma once

#include "verify/inputs/inputs.h"

namespace onnxcut::verify {

/// The generated sample, with the KV cache that the model itself makes of a prompt. On random keys and values a trained
/// decoder magnifies rounding many times over. They stay where `run` throws RequestError, or gives nothing of their
/// shape.
Sample with_prefilled_cache(const InputSpecs& specs, Sample sample,
                            const std::function<NamedTensors(const Feeds&)>& run);

}  // namespace onnxcut::verify
