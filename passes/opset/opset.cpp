#include "opset/opset.h"

#include <algorithm>
#include <set>

#include "functions/inline.h"
#include "infer/signature.h"
#include "io/limits.h"
#include "ir/builtin_operators.h"
#include "ir/clone.h"
#include "ir/functions.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/views.h"
#include "opset/change.h"
#include "opset/ir_version.h"
#include "opset/newest_forms.h"
#include "opset/schema.h"

namespace onnxcut {
namespace {

// A function's body has no initializers.
class FunctionBuilder : public Builder {
 public:
  using Builder::Builder;
  Value* constant(Tensor tensor) override { return op(Op::Constant, {}, {{"value", std::move(tensor)}}); }
};

bool has_reference(const Node& node) {
  return std::ranges::any_of(node.attributes(), [](const Attribute& attribute) {
    return std::holds_alternative<AttributeReference>(attribute.value);
  });
}

// Converts one graph, with its subgraphs.
class Conversion {
 public:
  Conversion(Graph& graph, Builder& build, int64_t from, int64_t to)
      : graph_(graph), build_(build), from_(from), to_(to) {}

  void run() {
    build_.model().set_opset({}, from_);
    if (from_ > opset_before_newest_forms) for_each_node([&](Node& node) { replace_newest_form(node, build_, to_); });
    // A definition may use further operators that the opset lacks.
    for (bool again = true; again;) {
      again = false;
      for_each_node([&](Node& node) { again = expand_if_missing(node) || again; });
    }
    build_.model().set_opset({}, to_);
    for_each_node([&](Node& node) { apply_changes(node); });
    validate();
  }

  void validate() {
    for_each_node([&](const Node& node) {
      if (const std::string reason = violation(node, to_); !reason.empty()) throw Refusal(reason);
    });
  }

 private:
  template <class Visitor>
  void for_each_node(const Visitor& visit) {
    for (Node* node : graph_.all_nodes()) {
      if (node->is_removed() || !node->operator_id().domain.empty() || build_.model().function_of(*node)) continue;
      // Plugins and ONNX Runtime's own operators may lie in the default domain, and have no opset.
      if (node->op() >= Op::FirstRegistered || is_runtime_layer_norm(*node, std::max(from_, to_))) continue;
      build_.build_in(node->graph());
      try {
        if (!is_standard(node->op())) resolve_operator(*node);
        visit(*node);
      } catch (const Refusal& refusal) {
        throw RequestError("cannot convert ", describe(*node), " from opset ", from_, " to ", to_, ": ",
                           refusal.what());
      }
    }
  }

  // Operators whose old spelling means something else are loaded as unknown ones.
  void resolve_operator(Node& node) const {
    const Op op = parse_op(node.op_type());
    if (from_ > newest_known_opset()) throw Refusal(io::limits::unknown_opset(from_));
    if (op == Op::Other) throw Refusal("the operator is unknown");
    node.set_op(op);
    // ONNX adopted these two from ONNX Runtime, but for mixed types, which `validate` refuses.
    if (node.is({Op::LayerNormalization, Op::ThresholdedRelu}) && to_ >= first_opset(op)) return;
    if (from_ < 6) node.erase_attribute("consumed_inputs");
    if (const std::string reason = violation(node, from_); !reason.empty())
      throw Refusal("it is not valid in its present opset: ", reason);
  }

  bool expand_if_missing(Node& node) {
    // Before opset 9, only an initializer can hold integers.
    if (node.op() == Op::Constant && to_ < std::min<int64_t>(from_, 9) && &graph_ == &build_.model().graph() &&
        tensor_of(node)) {
      replace_node(node, {build_.constant(*tensor_of(node))});
      return false;
    }
    const bool is_missing = to_ < from_ && !signature_of(node.op(), to_) && !node.is({Op::Resize, Op::ScatterElements});
    // ONNX Runtime runs Swish at opset 24 alone.
    if (!is_missing && !(node.op() == Op::Swish && to_ > 24)) return false;
    refuse_attribute_references(node);
    expand(node, build_);
    return true;
  }

  void apply_changes(Node& node) {
    const auto [low, high] = std::minmax(from_, to_);
    if (from_ < 6) node.erase_attribute("consumed_inputs");
    for (const OperatorChange& change : from_ < to_ ? upgrades() : downgrades()) {
      if (change.opset <= low || change.opset > high || std::ranges::count(change.ops, node.op()) == 0) continue;
      refuse_attribute_references(node);
      change.apply(node, build_);
      if (node.is_removed()) return;
    }
    erase_new_defaults(node, from_, to_);
  }

  Graph& graph_;
  Builder& build_;
  int64_t from_, to_;
};

// Converts a copy of the body. False where that needs to know the callers' types, shapes or attributes.
bool convert_function(Model& model, Function& function, int64_t to) {
  const auto import = std::ranges::find(function.opsets, "", &std::pair<std::string, int64_t>::first);
  if (import == function.opsets.end()) return true;
  const int64_t model_opset = model.opset();
  Graph& body = model.new_graph();
  Cloner().clone_graph(*function.body, body);
  model.set_opset({}, import->second);
  for (Node* node : body.nodes()) {
    if (!has_reference(*node) && node->op() != Op::Other) infer_node(model, *node);
  }
  FunctionBuilder build(model);
  bool converted = true;
  try {
    Conversion(body, build, import->second, to).run();
    body.remove_dead_code();
    for (Graph* graph : body.all_graphs()) {
      for (Node* node : graph->nodes()) {
        for (Value* output : node->outputs()) {
          if (output) output->facts = {};
        }
      }
    }
    function.body = &body;
    import->second = to;
  } catch (const Error&) {
    converted = false;
  }
  model.set_opset({}, model_opset);
  return converted;
}

// Inlines the functions that cannot be converted by themselves, with those that call them.
void inline_unconvertible_functions(Model& model, int64_t to) {
  Model trial = model.clone();
  std::set<const Graph*> chosen;
  for (size_t i = 0; i < model.functions.size(); ++i) {
    if (!convert_function(trial, trial.functions[i], to)) chosen.insert(model.functions[i].body);
  }
  const auto calls_chosen = [&](const Node* node) {
    const Function* callee = model.function_of(*node);
    return callee && chosen.contains(callee->body);
  };
  for (size_t before = 0; before < chosen.size();) {
    before = chosen.size();
    for (const Function& function : model.functions) {
      if (std::ranges::any_of(function.body->all_nodes(), calls_chosen)) chosen.insert(function.body);
    }
  }
  const auto is_chosen = [&](const Function& function) { return chosen.contains(function.body); };
  inline_functions(model, is_chosen);
  std::erase_if(model.functions, is_chosen);
}

// Only the calls show whether an older opset has a function's operators for the types that they get.
void validate_calls(const Model& model, int64_t from) {
  Model inlined = model.clone();
  inline_functions(inlined);
  infer_shapes(inlined);
  Builder build(inlined);
  Conversion(inlined.graph(), build, from, model.opset()).validate();
}

}  // namespace

void refuse_attribute_references(const Node& node) {
  if (has_reference(node)) throw Refusal("it is in a function, and takes its attributes from the function's caller");
}

void replace_output(Node& node, Node& successor, Value* result) {
  successor.name = node.name;
  successor.extra = node.extra;
  replace_node(node, {result});
}

void convert_opset(Model& model, int64_t opset) {
  if (opset < oldest_target_opset || opset > newest_known_opset()) {
    throw InputError("the opset must be from ", oldest_target_opset, " to ", newest_known_opset(), ", not ", opset);
  }
  const int64_t from = model.opset();
  if (from == opset) return;
  if (from == 0) model.set_opset({}, opset);
  if (!model.functions.empty()) inline_unconvertible_functions(model, opset);
  infer_shapes(model);
  for (Function& function : model.functions) convert_function(model, function, opset);
  Builder build(model);
  Conversion(model.graph(), build, model.opset(), opset).run();
  model.graph().remove_dead_code();
  infer_shapes(model);
  // Runtimes that know only older opsets refuse the newest IR version, whatever else is asked for.
  if (model.ir_version == newest_ir_version) lower_ir_version(model);
  model.ir_version = std::max(model.ir_version, ir_version_of_opset(opset));
  if (opset < from && !model.functions.empty()) validate_calls(model, from);
}

}  // namespace onnxcut
