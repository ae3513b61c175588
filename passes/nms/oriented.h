#pragma once

#include "tail/operators.h"

namespace onnxcut::nms {

/// Fast NMS (Bolya et al., YOLACT) on the ProbIoU of oriented boxes (Llerena et al.), as Ultralytics runs it: a box is
/// dropped if any better one overlaps it, even one that is dropped itself. So the fate of the first n boxes does not
/// depend on those after them.
struct OrientedNms {
  Value* boxes = nullptr;          ///< float32 [batch, n, 5], by falling score: the centre, the size and the angle.
  Value* valid = nullptr;          ///< bool [batch, n]: true for the first boxes, which take part.
  Value* labels = nullptr;         ///< int64 [batch, n]; null where the classes do not matter.
  Value* iou_threshold = nullptr;  ///< float32, of one element.
  int64_t capacity = 0;
};

/// [batch, capacity]: the places of the first survivors. It takes time in n², and memory in n.
tail::Selection add(Builder& build, const OrientedNms& nms);

}  // namespace onnxcut::nms
