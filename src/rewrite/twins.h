#pragma once

#include <unordered_map>

#include "onnxcut/ir/graph.h"

/// Tables that find an earlier constant or node, in the same graph, that always holds the same as a given one.
namespace onnxcut {

class ConstantTwins {
 public:
  /// Null where there is none.
  Value* find(const Graph& graph, const Tensor& tensor);
  void add(Value* constant);

 private:
  // Weights are told apart by their first bytes; only those that start alike are hashed in full.
  struct Bucket {
    Value* unhashed = nullptr;
    std::unordered_multimap<size_t, Value*> by_contents;
  };
  std::unordered_map<size_t, Bucket> buckets_;
};

class NodeTwins {
 public:
  /// Null where there is none, and the node is then remembered as it is now.
  Node* find_or_add(Node& node);

 private:
  std::unordered_multimap<size_t, Node*> nodes_;
};

}  // namespace onnxcut
