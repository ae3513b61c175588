#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut::verify {

/// The output of a last layer, or an input, that post-processing reads. Any numbers are valid in a head.
struct Head {
  /// The head and the tensors that are linear functions of it alone, each with its counterpart in the other model.
  /// There are several because a rewrite may have folded the head itself away.
  std::vector<std::pair<Value*, Value*>> pairs;
  bool has_scores = false, has_boxes = false;
  bool feeds_softmax = false;
  bool is_per_row = false;  ///< A second stage's head, with a row for each selected candidate.
  bool is_named = false;    ///< The pairs were matched by name, so they should hold equal values.
};

/// The reference's heads that the other model has too. Both must be inferred.
std::vector<Head> shared_heads(const Model& reference, const Model& other);

}  // namespace onnxcut::verify
