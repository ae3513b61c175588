#pragma once

#include "onnxcut/rewrite/rewriter.h"

namespace onnxcut {

/// The `Sensitivity` of every value, found by walking upstream from the operators that amplify rounding errors. It only
/// ever rises, so all updates together take linear time.
class SensitivityAnalysis {
 public:
  Sensitivity of(const Value* value) const;

  /// Accounts for the node as a consumer.
  void add(const Node& node);
  /// `replacement` has taken over a use of `old`.
  void inherit(const Value* old, const Value* replacement) { raise(replacement, of(old)); }

 private:
  void raise(const Value* value, Sensitivity sensitivity);

  std::vector<Sensitivity> by_value_id_;
};

}  // namespace onnxcut
