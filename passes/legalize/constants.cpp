#include "legalize/constants.h"

#include <algorithm>

#include "analysis/walks.h"
#include "onnxcut/eval/session.h"
#include "onnxcut/infer/infer.h"
#include "ops/traits.h"

namespace onnxcut::legalization {
namespace {

constexpr size_t most_bytes = size_t{64} << 20;

/// The last constant tensors after the obstacles.
Values constants_after(const Graph& graph, const std::vector<Obstacle>& obstacles) {
  Values sources = graph.inputs(), illegal;
  for (const Node* node : graph.nodes()) {
    // A quantized model must stay one.
    if (!is_deterministic(*node) || node->op() == Op::DequantizeLinear)
      std::ranges::copy(results_of(*node), std::back_inserter(sources));
  }
  const ValueSet varying = downstream_of(graph, sources);
  for (const Obstacle& obstacle : obstacles) {
    for (const Node* node : obstacle.nodes) std::ranges::copy(results_of(*node), std::back_inserter(illegal));
  }
  const ValueSet after = downstream_of(graph, illegal);
  Values last = defined_values(graph);
  std::erase_if(last, [&](const Value* value) {
    const auto needs_it = [&](const Use& use) {
      return use.node->op() == Op::Return || &use.node->graph() != &graph || varying.contains(use.node->output());
    };
    return !after.contains(value) || varying.contains(value) || !value->sizes() ||
           std::ranges::none_of(value->uses(), needs_it);
  });
  return last;
}

}  // namespace

bool fold_obstacles(Model& model, const std::vector<Obstacle>& obstacles) {
  if (obstacles.empty()) return false;
  Graph& graph = model.graph();
  const Values wanted = constants_after(graph, obstacles);
  size_t bytes = 0;
  for (const Value* value : wanted) bytes += byte_size(value->dtype(), value->sizes().value());
  if (wanted.empty() || bytes > most_bytes) return false;

  Model expressions = model.clone();
  const Values originals = defined_values(graph), copies = defined_values(expressions.graph());
  expressions.graph().clear_outputs();
  for (const Value* value : wanted) {
    Value* copy = copies.at(std::ranges::find(originals, value) - originals.begin());
    expressions.graph().add_output(copy, {cat("constant_", value->id()), value->facts.type});
  }
  expressions.graph().remove_dead_code();
  expressions.graph().set_inputs({});
  const std::vector<Tensor> tensors = Session(expressions).run({});
  for (size_t i = 0; i < wanted.size(); ++i)
    wanted[i]->replace_uses_with(graph.add_initializer(tensors[i], wanted[i]->name));
  graph.remove_dead_code();
  infer_shapes(model);
  return true;
}

}  // namespace onnxcut::legalization
