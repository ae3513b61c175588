#pragma once

#include <string>

namespace onnxcut {

/// A name as a recipe must spell it, so that it is not taken for a parameter.
std::string literal(std::string text);

}  // namespace onnxcut
