#pragma once

#include "job/run_tracker.h"
#include "onnxcut/recipe/recipe.h"

namespace onnxcut {

/// What a run has left alone that the user may care about, each with the flag that changes it.
std::vector<std::string> advice_for(const Model& model, const RunReport& run, const RunTracker& tracker);

/// A warning for a run that writes a static detector in one file; empty for any other.
std::string advice_on_quantizing(const Model& model, const RunReport& run);

}  // namespace onnxcut
