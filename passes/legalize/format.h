#pragma once

#include "onnxcut/recipe/step.h"

/// The keys of a target file. The reader and the JSON Schema both follow from these tables.
namespace onnxcut::legalization {

/// The first with TopK's direction, GatherElements, CumSum, and Equal on floats, which the lowerings need.
inline constexpr int64_t oldest_opset = 11;

std::vector<Parameter> target_parameters();
/// Those of one entry of "ops".
std::vector<Parameter> limit_parameters(std::string_view type);

std::vector<std::string> standard_operator_names();

}  // namespace onnxcut::legalization
