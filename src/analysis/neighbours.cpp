#include "analysis/neighbours.h"

#include <algorithm>

namespace onnxcut {

std::vector<Node*> consumer_nodes(const Value& value) {
  std::vector<Node*> consumers;
  for (const Use& use : value.uses()) {
    if (use.node->op() != Op::Return) consumers.push_back(use.node);
  }
  std::ranges::sort(consumers, {}, &Node::id);
  consumers.erase(std::ranges::unique(consumers).begin(), consumers.end());
  return consumers;
}

}  // namespace onnxcut
