#pragma once

#include "onnxcut/recipe/recipe.h"

namespace onnxcut {

/// The steps, rules and recipes that come with onnxcut. Copy it to add your own.
const Catalog& builtin_catalog();

}  // namespace onnxcut
