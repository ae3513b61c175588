#pragma once

#include "onnxcut/recipe/recipe.h"

/// The built-in steps, by topic. catalog.cpp lists them in the order of the reference page.
namespace onnxcut {

Steps cutting_steps();

Steps naming_steps();
Steps shaping_steps();
Steps interface_steps();
Steps editing_steps();
Steps grafting_steps();
Steps rewriting_steps();
Steps respelling_steps();
Steps asserting_steps();

Step static_step();

Steps detection_steps();

Steps target_steps();

Steps simplifying_steps();

Steps converting_steps();

/// The files of recipes/, which the build compiles in.
std::vector<BuiltinRecipe> builtin_recipes();

}  // namespace onnxcut
