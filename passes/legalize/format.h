#pragma once

#include "onnxcut/recipe/step.h"

/// The keys of a target file. The reader and the JSON Schema both follow from these tables.
namespace onnxcut::legalization {

/// The first with TopK's direction, GatherElements, CumSum, and Equal on floats, which the lowerings need.
inline constexpr int64_t oldest_opset = 11;

std::vector<Parameter> target_parameters();
/// Those of one entry of "ops".
std::vector<Parameter> limit_parameters(std::string_view type);
// Those of one of its "forms", of one of a form's "inputs", and of one entry of "releases".
std::vector<Parameter> form_parameters();
std::vector<Parameter> input_parameters();
std::vector<Parameter> release_parameters();

std::vector<std::string> standard_operator_names();

}  // namespace onnxcut::legalization
