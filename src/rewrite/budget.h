#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// How much larger rewriting may make a file: a little in any case, and more where the weights are large anyway.
/// It follows from the model alone, so a second run gets only what the first one left.
class SizeBudget {
 public:
  explicit SizeBudget(const Model& model);

  /// Books the bytes, if they fit both the limit for one rewrite and what is left for all.
  bool spend(int64_t bytes);

 private:
  int64_t each_, left_;
};

}  // namespace onnxcut
