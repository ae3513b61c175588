#pragma once

#include <map>

#include "onnxcut/ir/model.h"

namespace onnxcut {

struct Float16Options {
  std::vector<Node*> keep;        ///< Further nodes to leave in float32.
  bool measure = true;            ///< Runs the model, to find the tensors that grow too large.
  std::vector<std::string> data;  ///< What it is run on, spelled as for --data; by default, generated inputs.
  std::vector<std::map<std::string, Tensor>> samples;  ///< More of that, in memory.
};

struct Float16Report {
  size_t converted = 0;
  std::vector<std::pair<std::string, size_t>> kept;  ///< How many float32 nodes stay so, for each reason.
  std::string measured_on;  ///< Describes the inputs that the model was run on; empty where it was not run.
};

/// Computes in float16 wherever that keeps the results but for rounding. Inputs and outputs keep their types. Throws
/// RequestError where the model is to be measured and cannot be run, and InputError where the data does not suit it.
Float16Report convert_to_float16(Model& model, const Float16Options& options = {});

}  // namespace onnxcut
