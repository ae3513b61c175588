#pragma once

#include "legalize/legalize.h"

/// The metadata entry `onnxcut.target`, by which a later run knows which target a model was written for.
namespace onnxcut {

void record_target(Model& model, const Target& target);
void forget_target(Model& model);
bool has_target_record(const Model& model);
/// Nothing where the model has no such entry. Throws InputError for a damaged one.
std::optional<Target> recorded_target(const Model& model);

}  // namespace onnxcut
