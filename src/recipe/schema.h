#pragma once

#include "onnxcut/recipe/step.h"

namespace onnxcut {

/// The JSON Schema of a parameter's value, in a file that has no "${name}".
Datum value_schema(const Parameter& parameter);
/// recipes/recipe.schema.json
Datum recipe_schema(const Steps& steps);

}  // namespace onnxcut
