#pragma once

#include <map>

#include "onnxcut/sym/dim.h"

namespace onnxcut {

/// The value of a dimension's name that is a sum of products, such as "past + sequence" or "2*s0 - 1". Nothing for any
/// other name, and where one of its words is not among `sizes`.
std::optional<Dim> evaluate_size_formula(std::string_view name, const std::map<std::string, Dim>& sizes);

}  // namespace onnxcut
