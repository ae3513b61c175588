#pragma once

#include "onnxcut/recipe/recipe.h"

/// What the front ends write to standard error when asked for more detail.
namespace onnxcut {

/// One line, after the time of day.
void log_line(const std::string& line);

/// The graph as a step has left it.
void print_step(const PlannedStep& planned, const Model& model);

}  // namespace onnxcut
