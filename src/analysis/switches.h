#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// An input of one element that alone decides which branch of an If runs, as `use_cache_branch` does in a merged
/// decoder.
struct Switch {
  const Value* input;
  const Node* node;   ///< The first such If.
  std::string value;  ///< One that the model tests for, in JSON: "true", or a number.
};

/// The switches of the main graph's If nodes.
std::vector<Switch> find_switches(const Model& model);

/// Whether the model has switches, and the branches that they choose are its only source of data-dependent sizes.
bool only_switches_vary_sizes(const Model& model);

}  // namespace onnxcut
