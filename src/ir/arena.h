#pragma once

#include <deque>

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// Owns a model's parts. None is freed early, so a pointer that outlives an edit is safe to look at.
struct Arena {
  std::deque<Value> values;
  std::deque<Node> nodes;
  std::deque<Graph> graphs;

  Graph& new_graph();
};

}  // namespace onnxcut
