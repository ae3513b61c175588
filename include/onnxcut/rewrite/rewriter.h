#pragma once

#include <map>
#include <set>

#include "onnxcut/rewrite/builder.h"
#include "onnxcut/rewrite/rule.h"

namespace onnxcut {

struct RewriteOptions {
  bool exact = false;          ///< Runs bit-exact rules only.
  std::set<std::string> skip;  ///< Names of rules to leave out.
  size_t limit = SIZE_MAX;     ///< Stops after this many rewrites, to find a faulty one by bisection.
};

struct RewriteReport {
  std::map<std::string, size_t> applied;  ///< How often each rule fired.
  size_t total = 0;
  std::string last;        ///< The last rule that fired, and on which node.
  size_t over_budget = 0;  ///< Rewrites left undone because the file would have grown too much.
};

/// Runs dead-code removal, inference, merging of equal nodes and constants, and the rules, on one worklist until
/// nothing changes. The same model always gives the same result.
RewriteReport rewrite(Model& model, const Rules& rules, const RewriteOptions& options = {});

/// How rules edit: it builds in the root's graph, and requeues whatever a change touches. Every edit must leave each
/// surviving value with the contents that it had.
class Rewriter : public Builder {
 public:
  using Builder::Builder;

  /// Every reader of `old`, graph outputs included, reads `with` instead. An unnamed `with` takes over the name.
  virtual void replace(Value* old, Value* with) = 0;
  virtual void set_input(Node& node, size_t index, Value* value) = 0;
  /// Call after changing a node by hand, or after cloning or moving it into the graph.
  virtual void touch(Node& node) = 0;
  /// Asks to make the file larger by `bytes` (new constants, less those that die); true books them.
  virtual bool may_grow(int64_t bytes) = 0;
  virtual const RewriteOptions& options() const = 0;
};

}  // namespace onnxcut
