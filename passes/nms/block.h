#pragma once

#include "nms/tensors.h"

namespace onnxcut {

/// The operands of a NonMaxSuppression, all of static shape, some of whose boxes are only padding.
struct NmsProblem {
  Value* boxes = nullptr;            ///< float32 [batch, n, 4]
  Value* scores = nullptr;           ///< float32 [batch, classes, n]
  Value* valid = nullptr;            ///< bool, broadcastable to the scores; null where all are. Padding may hold NaN.
  Value* iou_threshold = nullptr;    ///< Of one element; null is 0.
  Value* score_threshold = nullptr;  ///< Of one element; null lets every valid box in, even at a score of -inf.
  int64_t capacity = 0;              ///< The most boxes to select for each picture and class; at least 1.
  bool center_boxes = false;
  /// A finite number that no valid score is below, where one is proven. It makes the block smaller.
  std::optional<float> score_floor;

  bool admits_minus_infinity() const { return !score_floor && !score_threshold; }
};

/// Which boxes take part, broadcastable to the scores; null where all do.
Value* candidates_of(Builder& build, const NmsProblem& problem);

struct NmsSelection {
  Value* indices;  ///< int64 [batch, classes, capacity]: the operator's choices in its order, then any index in range.
  Value* valid;    ///< bool, of the same shape: true for the choices.
  Node* node;      ///< The operator itself.
};

/// NonMaxSuppression with a result of static shape.
NmsSelection build_nms(Builder& build, const NmsProblem& problem);

/// Whether it is an NMS block's operator, which always fills all of its rows: only a Reshape to a fixed shape reads it.
bool is_full_nms(const Node& node);

}  // namespace onnxcut
