#pragma once

#include <unordered_map>

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// The values and nodes of a graph and its subgraphs, by name. It stays right across edits if it is told of each name
/// that is given; it notices by itself what was removed, or has lost its name.
class NameIndex {
 public:
  explicit NameIndex(Graph& main);

  void add(Value* value) { values_[value->name].push_back(value); }
  void add(Node* node) { nodes_[node->name].push_back(node); }

  /// In order of creation. Nothing bears the empty name.
  Values values(const std::string& name);
  std::vector<Node*> nodes(const std::string& name);
  bool contains(const std::string& name) { return !values(name).empty() || !nodes(name).empty(); }
  /// How many of STEM_1, STEM_2 and so on were found to be taken in a row, so that nobody need try those again.
  size_t taken_suffixes(const std::string& stem);
  /// Keeps that count right where a name is given up.
  void release(const std::string& name);

 private:
  std::unordered_map<std::string, Values> values_;
  std::unordered_map<std::string, std::vector<Node*>> nodes_;
  std::unordered_map<std::string, size_t> suffixes_;
};

}  // namespace onnxcut
