#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut::verify {

/// The output of a last layer, or an input, that post-processing reads. It may hold any numbers at all.
struct Head {
  /// The head and what is computed from it alone by linear steps, each with its twin in the other model. A rewrite
  /// may have folded the first of these away.
  std::vector<std::pair<Value*, Value*>> twins;
  bool has_scores = false, has_boxes = false;
  bool feeds_softmax = false;
  bool is_per_row = false;  ///< It follows a selection, as a second stage does, and has a row for each candidate.
  bool is_named = false;    ///< Its twins were found by name, so that they ought to be equal.
};

/// The reference's heads that the other model has too. Both must be inferred.
std::vector<Head> shared_heads(const Model& reference, const Model& other);

}  // namespace onnxcut::verify
