#pragma once

#include "onnxcut/recipe/recipe.h"

/// The built-in steps, by topic. catalog.cpp lists them in the order of the reference page.
namespace onnxcut {

Steps cut_steps();

Steps name_steps();
Steps shape_steps();
Steps interface_steps();
Steps node_steps();
Steps graft_steps();
Steps rewrite_steps();
Steps representation_steps();
Steps assert_steps();

Step static_step();

Steps detection_steps();
Step letterbox_step();

Steps target_steps();
Steps lowering_steps();

Steps simplify_steps();

Steps opset_steps();

/// The files of recipes/, which the build compiles in.
std::vector<BuiltinRecipe> builtin_recipes();

}  // namespace onnxcut
