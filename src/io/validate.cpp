#include "io/validate.h"

#include <map>
#include <tuple>

#include "io/limits.h"
#include "ir/opset_imports.h"
#include "onnxcut/base/error.h"
#include "onnxcut/ir/registry.h"

namespace onnxcut::io {
namespace {

void check_arity(const Node& node, int64_t opset) {
  const Arity& arity = operator_of(node.op()).arity;
  const bool takes_many = arity.required_inputs == Arity::many;
  const size_t inputs = takes_many ? std::max<size_t>(node.inputs().size(), 1) : arity.required_inputs;
  for (size_t i = 0; i < inputs; ++i) {
    if (!node.input(i)) throw InputError(describe(node), " lacks input ", i);
  }
  for (size_t i = 0; i < arity.required_outputs; ++i) {
    if (!node.output(i)) throw InputError(describe(node), " lacks output ", i);
  }
  if (node.outputs().size() > arity.most_outputs) throw InputError(describe(node), " has too many outputs");
  if (node.inputs().size() > 1 && opset < arity.first_opset_with_operands) {
    throw InputError(describe(node), " has inputs that need opset ", arity.first_opset_with_operands,
                     ", but the model's is ", opset);
  }
}

void check_subgraph(const Node& node, std::string_view name, size_t inputs, size_t outputs) {
  if (node.find<AttributeReference>(name)) return;
  const Graph* graph = node.get_graph(name);
  if (!graph) throw InputError(describe(node), " lacks its ", name);
  if (graph->inputs().size() == inputs && graph->outputs().size() == outputs) return;
  throw InputError("the ", name, " of ", describe(node), " has ", graph->inputs().size(), " inputs and ",
                   graph->outputs().size(), " outputs, but needs ", inputs, " and ", outputs);
}

void check_node(const Node& node, int64_t opset) {
  check_arity(node, opset);
  if (node.op() == Op::If) {
    check_subgraph(node, "then_branch", 0, node.outputs().size());
    check_subgraph(node, "else_branch", 0, node.outputs().size());
  }
  if (node.op() == Op::Loop) {
    const size_t inputs = std::max<size_t>(node.inputs().size(), 2);
    check_subgraph(node, "body", inputs, node.outputs().size() + 1);
    for (size_t i = 2; i < inputs; ++i) {
      if (!node.input(i) || node.outputs().size() <= i - 2) throw InputError(describe(node), " lacks state ", i - 2);
    }
  }
}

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
    const int64_t opset = imported_version(entry.function->opsets, {});
    for (const Node* node : entry.function->body->all_nodes()) {
      check_node(*node, opset);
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

bool is_known_at(Op op, int64_t opset) {
  return is_standard(op) ? limits::knows_opset(opset) : opset <= operator_of(op).opset;
}

void validate(const Model& model) {
  // Listing the nodes finds any cycle.
  for (const Node* node : model.graph().all_nodes()) check_node(*node, model.opset());
  CallChecker(model.functions).check();
}

}  // namespace onnxcut::io
