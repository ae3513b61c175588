#pragma once

#include <map>
#include <set>

#include "onnxcut/base/text.h"
#include "onnxcut/rewrite/builder.h"
#include "onnxcut/rewrite/rule.h"

namespace onnxcut {

struct RewriteOptions {
  bool exact = false;          ///< Runs bit-exact rules only.
  std::set<std::string> skip;  ///< Names of rules to leave out.
  size_t limit = SIZE_MAX;     ///< Stops after this many rewrites, to find a faulty one by bisection.
  /// Is told, one line each, why rules left the remaining nodes alone. See `Rewriter::decline`.
  std::function<void(const std::string& line)> log;
};

struct RewriteReport {
  std::map<std::string, size_t> applied;  ///< How often each rule fired.
  size_t total = 0;
  std::string last;               ///< The last rule that fired, and on which node.
  size_t over_budget = 0;         ///< Rewrites left undone because the file would have grown too much.
  std::set<std::string> cycling;  ///< Rules that were stopped because they kept undoing each other.
};

/// In bytes. See `Rewriter::may_copy`.
inline constexpr int64_t largest_copied_weight = 16 << 10;

/// What a change in a value's last bit can do to later results.
struct Sensitivity {
  enum class Level : uint8_t {
    None,
    Threshold,  ///< Exact arithmetic leads to a Floor, a comparison or the like, which a round number may just meet.
    Amplified,  ///< The value leads to an operator that magnifies any error, such as the Sin of a large phase.
  };
  Level level = Level::None;
  const Node* consumer = nullptr;  ///< That Floor or Sin.
};

/// Runs dead-code removal, inference, merging of equal nodes and constants, and the rules, on one worklist until
/// nothing changes. The same model always gives the same result.
RewriteReport rewrite(Model& model, const Rules& rules, const RewriteOptions& options = {});

/// How rules edit: it builds in the root's graph, and requeues whatever a change touches. Every edit must leave each
/// surviving value with the contents that it had.
class Rewriter : public Builder {
 public:
  using Builder::Builder;

  /// Every consumer of `old`, graph outputs included, reads `with` instead. An unnamed `with` takes over the name.
  virtual void replace(Value* old, Value* with) = 0;
  virtual void set_input(Node& node, size_t index, Value* value) = 0;
  /// Call after changing a node by hand, or after cloning or moving it into the graph.
  virtual void touch(Node& node) = 0;
  /// Asks to make the file larger by `bytes` (new constants, less those that die); true charges the budget.
  virtual bool may_grow(int64_t bytes) = 0;
  /// The same for a changed copy of a weight that stays in the file too. Only small weights are ever copied.
  virtual bool may_copy(int64_t bytes) = 0;
  /// A rule that changes rounding asks this of its result.
  virtual Sensitivity sensitivity_of(const Value* value) const = 0;
  virtual const RewriteOptions& options() const = 0;

  /// No match, with a reason for the log: `return build.decline("the opset is ", build.opset())`. The parts are joined
  /// only if there is a log.
  template <class... Parts>
  std::nullptr_t decline(const Parts&... reason) {
    if (options().log) on_declined(cat(reason...));
    return nullptr;
  }

 protected:
  virtual void on_declined(std::string reason) = 0;
};

}  // namespace onnxcut
