#include "io/barriers.h"

#include <algorithm>
#include <set>

#include "io/onnx_inference.h"
#include "io/saved_types.h"
#include "ir/builtin_operators.h"

namespace onnxcut::io {
namespace {

// A stem of their own keeps barriers from changing the made-up names of other tensors.
constexpr const char* stem = "barrier";

Value* add(Graph& graph, Op op, const Values& inputs, DType dtype, Attributes attributes = {}) {
  Value* output = graph.add_node(op, inputs, std::move(attributes)).output();
  output->name = stem;
  output->facts.type.dtype = dtype;
  return output;
}

/// Loop(1, x) {x}. A Loop's state may change its shape, so no inference follows it, and no optimizer folds it.
Value* through_loop(Graph& graph, Value* x) {
  Graph& body = graph.new_subgraph();
  body.add_input(stem, {DType::Int64, Shape{}});
  body.add_output(add(body, Op::Identity, {body.add_input(stem, {DType::Bool, Shape{}})}, DType::Bool));
  body.add_output(add(body, Op::Identity, {body.add_input(stem, {x->dtype()})}, x->dtype()));
  Value* once = graph.add_initializer(Tensor::from_ints(DType::Int64, {}, {1}), stem);
  Value* go = graph.add_initializer(Tensor::from_ints(DType::Bool, {}, {1}), stem);
  return add(graph, Op::Loop, {once, go, x}, x->dtype(), {{"body", &body}});
}

/// Reshape(x, Compress(s, s == s)) with s = Shape(x). Inference learns not even the rank. An optimizer sees through it
/// where x is static, as it saw through the computed shape that this stands for.
Value* through_reshape(Graph& graph, Value* x) {
  Value* shape = add(graph, Op::Shape, {x}, DType::Int64);
  Value* all = add(graph, Op::Equal, {shape, shape}, DType::Bool);
  return add(graph, Op::Reshape, {x, add(graph, Op::Compress, {shape, all}, DType::Int64)}, x->dtype());
}

void insert(const Use& use, Value* (*barrier)(Graph&, Value*)) {
  Value* x = use.node->input(use.index);
  Graph& graph = use.node->graph();
  if (x->dtype() == DType::Undefined) return;
  // An Identity that only gives an output its name leaves that to the barrier.
  Node* identity = x->uses().size() == 1 && &x->graph() == &graph ? x->producer_if(Op::Identity) : nullptr;
  Value* hidden = barrier(graph, identity ? identity->input(0) : x);
  if (use.node->op() == Op::Return && !graph.owner()) hidden->facts = x->facts;  // The interface stays as it is.
  use.node->set_input(use.index, hidden);
  if (identity) graph.remove(*identity);
}

/// The names that the value may be saved under.
std::vector<std::string_view> names_of(const Value& value) {
  std::vector<std::string_view> names = {value.name};
  for (const Use& use : value.uses()) {
    if (use.node->op() == Op::Return) names.emplace_back(use.node->graph().ports()[use.index].name);
  }
  return names;
}

/// The captured values that the inputs or outputs of an unknown operator's subgraph would shadow, with that subgraph.
std::vector<std::pair<Value*, const Graph*>> shadowed_captures(const Model& model) {
  std::vector<std::pair<Value*, const Graph*>> found;
  for (const Graph* graph : model.graph().all_graphs()) {
    if (!belongs_to_unknown_operator(*graph)) continue;
    std::set<std::string_view> kept;
    for (const Value* input : graph->inputs()) kept.insert(input->name);
    for (const Port& port : graph->ports()) kept.insert(port.name);
    for (Value* value : graph->owner()->captures()) {
      const auto is_inside = [graph](const Use& use) { return graph->encloses(use.node->graph()); };
      const auto is_kept = [&kept](std::string_view name) { return !name.empty() && kept.contains(name); };
      const std::vector<std::string_view> names = names_of(*value);
      if (std::ranges::any_of(names, is_kept) && std::ranges::any_of(value->uses(), is_inside)) {
        found.emplace_back(value, graph);
      }
    }
  }
  return found;
}

}  // namespace

std::optional<Model> with_barriers(const Model& model) {
  const HarmfulShapes found = find_harmful_shapes(model);
  if (found.rejected.empty() && found.revealed.empty() && shadowed_captures(model).empty()) return std::nullopt;

  Model copy = model.clone();
  const HarmfulShapes harmful = find_harmful_shapes(copy);
  for (const Use& use : harmful.rejected) {
    insert(use, through_loop);
    Graph& graph = use.node->graph();
    if (use.node->op() == Op::Return && graph.owner()) graph.port(use.index).declared.shape.reset();
  }
  for (const Use& use : harmful.revealed) {
    insert(use, copy.opset() < first_opset(Op::Compress) ? through_loop : through_reshape);
  }
  for (const auto& [value, subgraph] : shadowed_captures(copy)) {
    Value* alias = add(value->graph(), Op::Identity, {value}, value->dtype());
    for (const Use use : std::vector(value->uses())) {
      if (subgraph->encloses(use.node->graph())) use.node->set_input(use.index, alias);
    }
  }
  return copy;
}

}  // namespace onnxcut::io
