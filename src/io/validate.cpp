#include "io/validate.h"

#include <map>
#include <tuple>

#include "io/limits.h"
#include "onnxcut/base/error.h"

namespace onnxcut {
namespace {

/// Follows the calls among local functions, each function once.
class CallChecker {
 public:
  explicit CallChecker(const std::vector<Function>& functions) {
    for (const Function& function : functions) {
      if (!functions_.emplace(key(function.id), Entry{&function}).second) {
        throw InputError("function ", quote(function.id.type), " is defined twice");
      }
    }
  }

  void check() {
    for (auto& [id, entry] : functions_) visit(entry, 1);
  }

 private:
  using Key = std::tuple<std::string, std::string, std::string>;
  struct Entry {
    const Function* function;
    bool entered = false, finished = false;
    size_t depth = 1, nodes = 0;
  };

  static Key key(const OperatorId& id) { return {id.domain, id.type, id.overload}; }

  static void check_depth(size_t depth) {
    if (depth <= limits::call_depth) return;
    throw InputError("functions call each other more than ", limits::call_depth, " deep, which is the limit");
  }

  void visit(Entry& entry, size_t depth) {
    if (entry.finished) return;
    const std::string name = quote(entry.function->id.type);
    if (entry.entered) throw InputError("function ", name, " is recursive: it calls itself, perhaps through others");
    check_depth(depth);
    entry.entered = true;
    for (const Node* node : entry.function->body->all_nodes()) {
      ++entry.nodes;
      const auto callee = node->op() == Op::Other ? functions_.find(key(node->operator_id())) : functions_.end();
      if (callee == functions_.end()) continue;
      visit(callee->second, depth + 1);
      entry.depth = std::max(entry.depth, callee->second.depth + 1);
      entry.nodes += callee->second.nodes;
    }
    check_depth(entry.depth);
    if (entry.nodes > limits::nodes_per_call) {
      throw InputError("function ", name, " stands for more than ", limits::nodes_per_call,
                       " nodes, which is the limit");
    }
    entry.finished = true;
  }

  std::map<Key, Entry> functions_;
};

}  // namespace

void validate(const Model& model) {
  model.graph().all_nodes();  // throws on a cycle
  CallChecker(model.functions).check();
}

}  // namespace onnxcut
