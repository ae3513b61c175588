#pragma once

#include "edit/float16/convert.h"
#include "onnxcut/eval/session.h"

namespace onnxcut {

struct Measurement {
  Values wide;                 ///< The tensors that come near the end of float16's range.
  std::optional<Feeds> feeds;  ///< Inputs on which the model ran.
  std::string description;     ///< Of all the inputs that it ran on; empty where there was nothing to measure.
};

/// Runs the model on the given inputs, or else on generated ones. Throws RequestError where it cannot.
Measurement measure_ranges(const Model& model, const Float16Options& options);

}  // namespace onnxcut
