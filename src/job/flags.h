#pragma once

#include <string>
#include <vector>

#include "onnxcut/job/job.h"

namespace onnxcut {

/// A name as a recipe must spell it, so that it is not taken for a parameter.
std::string literal(std::string text);

/// The recipes that the user gave, in the order in which they run.
std::vector<Recipe> given_recipes(const Job& job);

/// The colon after the name in NAME:TYPE:SIZES or NAME:TYPE, where the name may hold colons too. Throws InputError.
size_t end_of_tensor_name(const std::string& tensor_type);

}  // namespace onnxcut
