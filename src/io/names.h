#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <deque>

#include "onnxcut/ir/graph.h"

namespace onnxcut::io {

/// Hands out names that differ from each other, in constant time each.
class NameSet {
 public:
  /// Whether the name was free. It must outlive the set.
  bool claim(std::string_view name);
  /// `stem`, or else the first free one of stem_1, stem_2 and so on.
  std::string_view claim_like(std::string_view stem);

  size_t size() const { return claimed_.size(); }
  /// Frees all but the first `count` names.
  void truncate(size_t count);

 private:
  absl::flat_hash_set<std::string_view> taken_;
  std::vector<std::string_view> claimed_;
  std::deque<std::string> made_;
  absl::flat_hash_map<std::string, size_t> last_suffix_;
};

/// An output as it is written.
struct NamedOutput {
  std::string_view name;
  bool needs_identity = false;
};

/// The names that values are saved under. No graph shares one with a graph around it, except that the inputs and
/// outputs of an unknown operator's subgraph always keep theirs.
class ValueNames {
 public:
  /// Names the values of one graph for as long as it lives. Graphs are entered from the outside in.
  class Scope {
   public:
    /// Where `is_interface`, callers know the inputs and outputs by name, and a clash among them is a RequestError.
    Scope(ValueNames& names, const Graph& graph, const std::vector<const Node*>& nodes, bool is_interface);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { names_.set_.truncate(outer_count_); }

    const std::vector<NamedOutput>& outputs() const { return outputs_; }
    /// Whether the value is written under the name of an output.
    bool is_output(const Value* value) const;

   private:
    void name_outputs(const Graph& graph, bool is_interface);

    ValueNames& names_;
    size_t outer_count_;
    std::vector<NamedOutput> outputs_;
    absl::flat_hash_map<std::string_view, const Value*> output_values_;
  };

  /// Empty for an omitted input or output.
  std::string_view of(const Value* value) const;
  /// A free name in the innermost scope, for a tensor that is no value of its graph.
  std::string_view claim_like(std::string_view stem) { return set_.claim_like(stem); }

 private:
  void assign(const Value* value, std::string_view name);

  NameSet set_;
  std::vector<std::string_view> by_id_;
};

/// A name for each node: its own where it is the first to bear it. Unnamed nodes stay so.
std::vector<std::string> unique_node_names(const std::vector<const Node*>& nodes);

}  // namespace onnxcut::io
