#include "edit/float16/branches.h"

#include <algorithm>

#include "analysis/walks.h"

namespace onnxcut {
namespace {

template <class MaybeConstGraph>
auto list_with_branches(MaybeConstGraph& graph) -> decltype(graph.nodes()) {
  decltype(graph.nodes()) nodes;
  for (auto* node : graph.nodes()) {
    if (node->op() == Op::If) {
      for (MaybeConstGraph* branch : node->subgraphs())
        std::ranges::copy(list_with_branches(*branch), std::back_inserter(nodes));
    }
    nodes.push_back(node);
  }
  return nodes;
}

}  // namespace

std::vector<Node*> nodes_with_branches(Graph& graph) { return list_with_branches(graph); }
std::vector<const Node*> nodes_with_branches(const Graph& graph) { return list_with_branches(graph); }

Values sources_of(const Node& node) {
  if (node.op() != Op::If) return operands_of(node);
  Values returned;
  for (const Graph* branch : node.subgraphs()) std::ranges::copy(branch->outputs(), std::back_inserter(returned));
  return returned;
}

}  // namespace onnxcut
