#pragma once

#include <cstdio>

#include "ir/print.h"
#include "onnxcut/recipe/recipe.h"

namespace onnxcut {

/// For --print-steps: the graph, on standard error.
inline void print_step(const PlannedStep& planned, const Model& model) {
  const std::string title = planned.place.empty() ? planned.step->name : planned.place;
  std::fputs(cat("# After ", printable(title), '\n', to_text(model.graph())).c_str(), stderr);
}

}  // namespace onnxcut
