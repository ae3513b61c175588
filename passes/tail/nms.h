#pragma once

#include "tail/operators.h"

/// The two NMS operators of the tail, in standard ONNX.
namespace onnxcut::tail {

/// A selection of [batch, k] as one of [batch, capacity], which is no fewer.
Selection padded(Builder& build, const Selection& selection, int64_t capacity);

/// Which boxes take part, broadcastable to the scores; null where all do.
Value* candidates_of(Builder& build, const BoundedNms& nms);

/// Scores in which one threshold tells the candidates from all else.
struct MaskedScores {
  /// [batch, classes, n], or [batch, classes, 2n] where `is_doubled`; see `keys_above_minus_infinity`.
  Value* scores;
  bool is_doubled;
  double threshold;  ///< A box is a candidate if its score is above this.
  double spare;      ///< Above the threshold, and above no candidate's score.
};
MaskedScores masked_scores(Builder& build, const BoundedNms& nms);

/// What the standard form puts in place of a score that takes no part.
double dropped_score(const CombinedNms& nms);

/// `original` is the tail operator's node, whose annotations go to the NonMaxSuppression.
Selection standard_bounded_nms(Builder& build, const Node& original);
Selection standard_combined_nms(Builder& build, const Node& original);

}  // namespace onnxcut::tail
