#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// The nodes that read the value, in subgraphs too: each once, in order of creation.
std::vector<Node*> consumer_nodes(const Value& value);

/// The node itself where it lies in a main graph or a function's body, or else the node there whose subgraphs hold it.
template <class MaybeConstNode>
MaybeConstNode& outermost_node(MaybeConstNode& node) {
  MaybeConstNode* outermost = &node;
  while (outermost->graph().owner()) outermost = outermost->graph().owner();
  return *outermost;
}

}  // namespace onnxcut
