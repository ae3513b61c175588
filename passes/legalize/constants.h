#pragma once

#include "legalize/legalize.h"

namespace onnxcut::legalization {

/// Folding leaves a constant expression alone where its result would bloat the file, as Swin's attention masks would.
/// This computes those that hold an obstacle, up to 64 MB in all, and returns whether there were any.
bool fold_obstacles(Model& model, const std::vector<Obstacle>& obstacles);

}  // namespace onnxcut::legalization
