#pragma once

#include "onnxcut/rewrite/rule.h"
#include "tail/operators.h"

/// What the lowerings of NMS share: they sort the boxes first, and differ only in how they suppress.
namespace onnxcut::lowering {

/// The boxes of one image, best first.
struct SortedBoxes {
  Value* boxes;          ///< [m, 4], corners in any order
  Value* labels;         ///< int64 [m]; null where all are of one class.
  Value* alive;          ///< bool [m]: false for padding, which comes last and may hold NaN.
  Value* iou_threshold;  ///< Of one element.
  int64_t capacity;
};

struct Survivors {
  Value* places;               ///< int64 [capacity], each below m
  Value* valid;                ///< bool [capacity]
  Value* unsettled = nullptr;  ///< bool [1]: the answer may be wrong.
};

using Suppressor = std::function<Survivors(const SortedBoxes& sorted)>;

/// The results of a BoundedNms or a CombinedNms: sorts each list of boxes, and hands the best `max_candidates` to
/// `suppress`. Where that may leave some out, the model gets an output `overflow`.
Replacement on_sorted_boxes(const Node& nms, Builder& build, int64_t max_candidates, const Suppressor& suppress);

/// Whether the IoU threshold is a constant that no overlap exceeds. `on_sorted_boxes` then needs no suppressor.
bool suppresses_nothing(const Node& nms);

/// Boxes [..., 4] of centers and sizes as corners, which overlap as NonMaxSuppression's `center_point_box` has it.
Value* corners_from_centers(Builder& build, Value* boxes);
/// Boxes [..., 4] as the low corner and the high corner, each [..., 2].
Values ordered_corners(Builder& build, Value* boxes);

/// `count` float32 numbers that fall to 1. Up to 16384 of them stay apart in float16, whose whole numbers end at 2048.
Value* countdown(Builder& build, int64_t count);

}  // namespace onnxcut::lowering
