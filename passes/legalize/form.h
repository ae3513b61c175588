#pragma once

#include "onnxcut/datum/datum.h"
#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// The conditions on one input of an operator.
struct InputLimits {
  bool allowed = true;  ///< False where it must be omitted.
  bool constant = false;
  std::vector<DType> types;  ///< None means any, and so for `ranks`.
  Ints ranks;
  std::optional<double> value;  ///< It must be a constant that holds only this.
};

/// One of the ways in which a target takes an operator.
struct OperatorForm {
  /// The values that each named attribute may have, or each element of it.
  Datum::Map attributes;
  std::vector<InputLimits> inputs;  ///< By position. The later ones are free.
  std::optional<int64_t> max_outputs;
};

/// What the node has that no form allows, such as "mode 'cubic'". Absent if it fits one, or if there are none.
std::optional<std::string> misfit(const Node& node, const std::vector<OperatorForm>& forms);

}  // namespace onnxcut
