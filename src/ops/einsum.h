#pragma once

#include <optional>
#include <string>

#include "onnxcut/tensor/tensor.h"

namespace onnxcut {

/// An Einsum's equation as a number for each axis. The axes of an ellipsis count up to -1.
struct EinsumLabels {
  std::vector<Ints> operands;
  Ints result;
};

/// Absent where the equation does not fit the operands' ranks.
std::optional<EinsumLabels> einsum_labels(const std::string& equation, const Ints& ranks);
/// Whether the label stands for a capital letter.
bool is_capital_label(int64_t label);

}  // namespace onnxcut
