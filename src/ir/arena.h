#pragma once

#include <deque>

#include "onnxcut/ir/graph.h"

namespace onnxcut {

class Model;

/// Owns a model's parts. None is freed early, so a pointer that outlives an edit is safe to look at.
struct Arena {
  const Model* model = nullptr;  ///< Its owner, which keeps this up to date as it moves.
  std::deque<Value> values;
  std::deque<Node> nodes;
  std::deque<Graph> graphs;
  uint64_t edits = 0;  ///< Counts the changes that may upset the order of nodes, in any graph.

  Graph& new_graph();
};

}  // namespace onnxcut
