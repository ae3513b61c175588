#include "functions/inline.h"

#include <algorithm>
#include <unordered_map>

#include "infer/signature.h"
#include "ir/clone.h"
#include "ir/functions.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/rewrite/rewriter.h"

namespace onnxcut {
namespace {

constexpr int deepest_call = 100;

// Counts the nodes that a function becomes once all calls in it are inlined. Counts stop at the limit.
class Expansion {
 public:
  explicit Expansion(const Model& model) : model_(model) {}

  size_t size_of(const Function& function, int depth = 0) {
    // A function that is met again while it is being counted calls itself.
    const auto [entry, is_new] = sizes_.emplace(&function, most_inlined_nodes);
    if (!is_new || depth > deepest_call) return entry->second;
    size_t size = 0;
    for (const Node* node : function.body->all_nodes()) {
      const Function* callee = model_.function_of(*node);
      size += 1 + (callee ? size_of(*callee, depth + 1) : 0);
      ++stored_;
    }
    return sizes_[&function] = std::min(size, most_inlined_nodes);
  }

  /// The nodes in the functions counted so far, each once.
  size_t stored() const { return stored_; }

 private:
  const Model& model_;
  std::unordered_map<const Function*, size_t> sizes_;
  size_t stored_ = 0;
};

// Whether the body's operators mean under the model's opsets what they mean under the function's own.
bool has_compatible_opsets(const Model& model, const Function& function) {
  return std::ranges::all_of(function.opsets, [&](const auto& import) {
    const int64_t ours = model.opset(import.first);
    return ours == 0 || ours == import.second || std::ranges::all_of(function.body->all_nodes(), [&](const Node* node) {
             if (node->operator_id().domain != import.first || model.function_of(*node)) return true;
             return is_standard(node->op()) &&
                    operator_version(ours, node->op()) == operator_version(import.second, node->op());
           });
  });
}

// Why the call cannot be inlined; empty where it can.
std::string_view obstacle(const Model& model, const Function& function, const Node& call) {
  const Values& parameters = function.body->inputs();
  const Values& results = function.body->outputs();
  if (call.inputs().size() > parameters.size() || call.outputs().size() > results.size()) {
    return "it has more inputs or outputs than its function";
  }
  for (size_t i = call.outputs().size(); i-- > 0;) {
    const auto parameter = std::ranges::find(parameters, results[i]);
    if (parameter != parameters.end() && !call.input(parameter - parameters.begin())) {
      return "its function returns an input that it omits";
    }
  }
  return has_compatible_opsets(model, function) ? "" : "its function imports another opset than the model";
}

struct Instance {
  std::vector<Node*> nodes;
  Values results;  ///< One for each output of the call.
};

// Copies the body beside the call. Inner names gain the call's as a prefix, and results are left to take the call's.
Instance copy_body(Model& model, const Function& function, const Node& call) {
  for (const auto& [domain, version] : function.opsets) {
    if (model.opset(domain) == 0) model.set_opset(domain, version);
  }
  Cloner cloner;
  cloner.bind_attributes(call, function);
  for (size_t i = 0; i < function.body->inputs().size(); ++i) cloner.bind(function.body->inputs()[i], call.input(i));
  const std::string prefix = cat(call.name.empty() ? function.id.type : call.name, '/');
  Instance instance;
  for (const Node* node : function.body->nodes()) {
    Node& copy = *instance.nodes.emplace_back(&cloner.clone(*node, call.graph()));
    if (!copy.name.empty()) copy.name.insert(0, prefix);
    for (Value* output : copy.outputs()) {
      if (output) output->name.insert(0, prefix);
    }
  }
  for (size_t i = 0; i < call.outputs().size(); ++i) {
    Value* inner = function.body->outputs()[i];
    Value* result = instance.results.emplace_back(call.output(i) ? cloner.copy_of(inner) : nullptr);
    if (result && inner->producer()) result->name.clear();
  }
  return instance;
}

Replacement inline_call(Node& call, Rewriter& build) {
  Model& model = build.model();
  const Function* function = model.function_of(call);
  if (!function || !obstacle(model, *function, call).empty()) return no_match;
  Expansion expansion(model);
  const size_t size = expansion.size_of(*function);
  // Ids count the nodes that the model has had so far.
  if (size > 1000 + 100 * expansion.stored() || call.id() + size >= most_inlined_nodes) return no_match;
  const Instance instance = copy_body(model, *function, call);
  for (Node* node : instance.nodes) {
    infer_node(model, *node);
    build.touch(*node);
  }
  return instance.results;
}

}  // namespace

size_t inline_functions(Model& model, const std::function<bool(const Function&)>& is_chosen) {
  const auto chosen_callee = [&](const Node& node) {
    const Function* function = model.function_of(node);
    return function && (!is_chosen || is_chosen(*function)) ? function : nullptr;
  };
  std::vector<Node*> pending = model.graph().all_nodes();
  Expansion expansion(model);
  size_t size = 0;
  for (const Node* node : pending) {
    if (const Function* function = chosen_callee(*node)) size += expansion.size_of(*function);
    if (size < most_inlined_nodes) continue;
    throw RequestError("cannot inline ", describe(*node), ": the functions call themselves, nest more than ",
                       deepest_call, " deep, or expand to ", most_inlined_nodes, " nodes");
  }
  size_t calls = 0;
  for (size_t next = 0; next < pending.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows
    Node& call = *pending[next];
    const Function* function = call.is_removed() ? nullptr : chosen_callee(call);
    if (!function) continue;
    if (const auto reason = obstacle(model, *function, call); !reason.empty()) {
      throw RequestError("cannot inline ", describe(call), ": ", reason);
    }
    const Instance instance = copy_body(model, *function, call);
    for (Node* node : instance.nodes) {
      for (Graph* graph : node->subgraphs()) std::ranges::copy(graph->all_nodes(), std::back_inserter(pending));
      pending.push_back(node);
    }
    replace_node(call, instance.results);
    ++calls;
  }
  if (calls > 0) remove_unused_functions(model);
  return calls;
}

Rules inlining_rules() {
  return {{"inline_functions", "f(x) = the body of the local function f", {Op::Other}, inline_call}};
}

}  // namespace onnxcut
