#pragma once

#include "onnxcut/base/text.h"
#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// The first of several nodes, and the number of the others: "Resize 'up' and 2 more".
template <class Nodes>
std::string describe_some(const Nodes& nodes) {
  return cat(describe(*nodes.front()), nodes.size() > 1 ? cat(" and ", nodes.size() - 1, " more") : "");
}

}  // namespace onnxcut
