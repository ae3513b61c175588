#pragma once

#include "onnxcut/verify/compare.h"

namespace onnxcut {

/// A comparison of the tensors that are left after an edit that changes results on purpose.
struct SharedComparison {
  /// Covers each output of the edited model that is also a tensor of the original. For a new output, it covers the last
  /// tensors upstream that both models have.
  Comparison comparison;
  std::vector<std::string> new_outputs;
};

/// Inputs of the edited model that are inner tensors of the original are fed to both. The models must be inferred.
SharedComparison compare_shared_tensors(const Model& original, const Model& edited, CompareOptions options);

/// For a model converted to float16. Rounding may flip decisions, such as which boxes an NMS keeps, so the last tensors
/// before a decision are compared, and the outputs after one count as new. Errors of 5% of a tensor's scale pass.
SharedComparison compare_with_float16(const Model& original, const Model& converted, CompareOptions options);

}  // namespace onnxcut
