#include "edit/float16/branches.h"

#include <algorithm>

#include "analysis/walks.h"

namespace onnxcut {

std::vector<Node*> nodes_with_branches(const Graph& graph) {
  std::vector<Node*> nodes;
  for (Node* node : graph.nodes()) {
    if (node->op() == Op::If) {
      for (const Graph* branch : node->subgraphs())
        std::ranges::copy(nodes_with_branches(*branch), std::back_inserter(nodes));
    }
    nodes.push_back(node);
  }
  return nodes;
}

Values sources_of(const Node& node) {
  if (node.op() != Op::If) return operands_of(node);
  Values returned;
  for (const Graph* branch : node.subgraphs()) std::ranges::copy(branch->outputs(), std::back_inserter(returned));
  return returned;
}

}  // namespace onnxcut
