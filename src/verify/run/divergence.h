#pragma once

#include "onnxcut/eval/session.h"
#include "verify/outputs/compare_outputs.h"

namespace onnxcut::verify {

struct FedModel {
  const Model& model;
  Feeds feeds;
};

/// Searches the tensors that these outputs of the reference are computed from, or all where none is named.
std::optional<Divergence> first_divergence(const FedModel& reference, const FedModel& other,
                                           const std::vector<std::string>& outputs, const Criteria& criteria);

}  // namespace onnxcut::verify
