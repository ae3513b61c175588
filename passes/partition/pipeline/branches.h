#pragma once

#include "partition/pipeline/balance.h"

namespace onnxcut::pipeline {

/// Replaces an If by `count` of them in a row, on the same condition, and returns those. Each has a balanced stage of
/// one branch, and the nodes of the other branch that read the same weights, or else a balanced stage of that. A tensor
/// that crosses in one branch only is empty in the other.
std::vector<Node*> divide_if(Node& whole, size_t count, const ValueSet& varying, const Traffic& traffic);

}  // namespace onnxcut::pipeline
