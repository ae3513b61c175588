#pragma once

#include <unordered_map>
#include <unordered_set>

#include "onnxcut/passes/static.h"
#include "static/padded.h"

namespace onnxcut {

/// Walks the graph in order, and builds the static form of each node that a data-dependent shape reaches.
class Padder : public PaddedBuilder {
 public:
  Padder(Model& model, const StaticOptions& limits) : PaddedBuilder(model), options(limits) {}

  const StaticOptions& options;
  /// bool scalars, each true where a capacity that the user chose has changed the result.
  Values overflows;

  /// The result of an NMS or a loop that the user's capacity has truncated. Dropped rows count as an overflow if a
  /// later node depends on all rows, or else only if the model's outputs end up not full.
  struct Truncation {
    const BoundedDim* rows;
    Value* has_dropped;  ///< bool scalar
    std::unordered_set<const Node*> later_nodes;
    bool shows_in_first_rows = false;
  };
  std::vector<Truncation> truncations;
  /// How many nodes of loops' bodies have been written out so far.
  int64_t unrolled_nodes = 0;

  /// Nodes with a symbolic batch that read lowered values. They stay, and are rewired together with the outputs.
  std::vector<Node*> batch_nodes;

  /// Throws NodeFailure.
  void lower(Graph& graph);
  /// Lowers a node of a branch that the original may skip. The static form always runs, so it must never fail.
  void lower_speculatively(Node& node);
  /// Brings a subgraph's constants out into the main graph.
  void bind_constants(const Graph& subgraph);
  bool is_speculating() const { return speculation_depth_ > 0; }

  /// The static counterpart of a value of the original.
  Padded padded(Value* original) const;
  Padded input(const Node& node, size_t index) const { return padded(node.input(index)); }
  /// The static form of an operand that must not have rows; null where it is omitted.
  Value* operand(const Node& node, size_t index);
  bool is_lowered(const Value* original) const { return padded_.contains(original); }
  void bind(Value* original, Padded result);

  /// Records that even the first rows of the node's result depend on all rows of this axis.
  void needs_all_rows(const Node& node, const Axis& axis);
  /// `x` with `neutral` in the padding of these axes, for a node that combines the rows along them.
  Value* neutralized(const Node& node, const Padded& x, const Ints& axes, double neutral);

  /// Rewrites a size of the original in terms of the counts of BoundedDims.
  Dim resolve(const Dim& size) const;
  /// Whether a result of `resolve` depends on such counts alone.
  bool is_resolved(const Dim& size) const;
  /// The Axis for a bounded size of the original, whose run-time value is `sizes[index]`.
  Axis axis_for(const Dim& size, Value* sizes, int64_t index);
  /// A packed Axis for a size of the original, whose run-time value `count` builds.
  Axis counted_axis(const Dim& size, int64_t bound, const std::function<Value*()>& count);

 private:
  void lower(Node& node);

  std::unordered_map<const Value*, Padded> padded_;
  std::map<Dim, Dim, Dim::Less> counts_;
  int speculation_depth_ = 0;
};

/// A node that has no static form. The message is the reason.
struct NodeFailure : std::runtime_error {
  NodeFailure(const Node& at, const std::string& reason) : std::runtime_error(reason), node(&at) {}
  const Node* node;
};

/// Runs `work`, and turns an Unsupported into a NodeFailure of this node.
void blaming(const Node& node, const std::function<void()>& work);

}  // namespace onnxcut
