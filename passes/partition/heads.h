#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Where one convolution gives both boxes and scores, as YOLOv5's do, makes it two, so that each gets an int8 scale of
/// its own. The host puts their channels back in order. The model must be inferred.
void separate_boxes_from_scores(Model& model);

}  // namespace onnxcut
