#pragma once

#include "onnxcut/ir/model.h"

/// The step treats the branches of an If like the graph around them, and leaves the body of a Loop or a Scan alone.
namespace onnxcut {

/// The nodes of the graph and of its Ifs' branches, at any depth. Those of a branch come before their If.
std::vector<Node*> nodes_with_branches(Graph& graph);
std::vector<const Node*> nodes_with_branches(const Graph& graph);

/// What a node's results are computed from: its operands, or what the branches of an If return.
Values sources_of(const Node& node);

}  // namespace onnxcut
