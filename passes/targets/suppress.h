#pragma once

#include "targets/limits.h"

/// Other forms of a NonMaxSuppression that always fills all its rows, as `build_nms` makes it.
namespace onnxcut::targets {

/// The boxes of one picture and class, best first.
struct Ranked {
  Value* boxes;          ///< [m, 4], corners in any order
  Value* scores;         ///< [m]
  Value* alive;          ///< bool [m]: false for padding, which comes last and may hold NaN.
  Value* iou_threshold;  ///< Of one element.
  int64_t capacity;
};

struct Survivors {
  Value* places;               ///< int64 [capacity], each below m
  Value* valid;                ///< bool [capacity]
  Value* unsettled = nullptr;  ///< bool [1]: the answer may be wrong.
  Node* node = nullptr;        ///< The NonMaxSuppression, if there is one.
};

using Suppressor = std::function<Survivors(Builder& build, const Ranked& ranked)>;

/// Its rows for each picture and class. Throws RequestError unless a Reshape shows that it always fills them.
int64_t capacity_of(const Node& nms);

/// Sorts each picture's and class's boxes and hands the best to `suppress`. Where that may leave some out, the model
/// gets an output `overflow`.
Replacement rebuild_nms(Node& nms, Rewriter& build, int64_t max_candidates, const Suppressor& suppress);

/// With the operator, in a block of its own.
Survivors suppress_by_operator(Builder& build, const Ranked& ranked, std::optional<float> score_floor);

/// With arithmetic alone.
Survivors suppress_by_matrix(Builder& build, const Ranked& ranked, const Context& context);

/// The threshold that makes a runtime which suppresses at equality do as ONNX says.
Value* raised_threshold(Builder& build, Value* iou_threshold);

/// Whether the threshold is a constant that no overlap exceeds. No raised one can stand for it.
bool suppresses_nothing(const Node& nms);

/// count, count - 1, ..., 1 in float32.
Value* countdown(Builder& build, int64_t count);

}  // namespace onnxcut::targets
