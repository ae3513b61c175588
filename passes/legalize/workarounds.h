#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut::legalization {

/// A converter's fault that no limit in a target file can describe. The file names it.
struct Workaround {
  std::string name;
  std::string fault;
  std::vector<Op> operators;  ///< None means every operator.
  std::function<bool(const Node& node)> affects;
  std::vector<std::string> lowerings;  ///< By name. None means that an affected node is refused.
  bool post_processing_only = false;
};

const std::vector<Workaround>& workarounds();

}  // namespace onnxcut::legalization
