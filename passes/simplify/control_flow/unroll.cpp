// Writes out the iterations of a short Loop or Scan.
#include <algorithm>

#include "ir/clone.h"
#include "onnxcut/base/text.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/passes/simplify.h"
#include "ops/traits.h"
#include "simplify/consumers.h"
#include "simplify/control_flow/subgraphs.h"

namespace onnxcut {
namespace {

struct UnrollLimits {
  int64_t iterations, nodes;
};

// How many iterations a Loop takes, where that is known.
std::optional<int64_t> iterations_of_loop(const Node& node, const Graph& body) {
  const auto limit = known_ints(node.input(0));
  const auto starts = node.input(1) ? known_ints(node.input(1)) : Ints{1};
  if (starts == Ints{0} || (limit && limit->size() == 1 && limit->front() <= 0)) return 0;
  if (!limit || limit->size() != 1 || starts != Ints{1}) return std::nullopt;
  const Value* again = returned(body, 0);
  const bool goes_on = again == body.inputs()[1] || known_ints(again) == Ints{1};
  return goes_on || limit->front() == 1 ? std::optional(limit->front()) : std::nullopt;
}

int64_t entry(const Node& scan, std::string_view name, size_t index) {
  const Ints list = scan.get_ints(name);
  return index < list.size() ? list[index] : 0;
}

std::optional<int64_t> iterations_of_scan(const Node& scan, const Iteration& loop) {
  std::optional<int64_t> iterations;
  for (size_t i = loop.states; i < scan.inputs().size(); ++i) {
    const auto* shape = scan.input(i)->shape();
    const auto axis = normalize_axis(entry(scan, "scan_input_axes", i - loop.states), scan.input(i)->rank());
    const auto length = shape && axis ? (*shape)[*axis].constant() : std::nullopt;
    if (!length || iterations.value_or(*length) != *length) return std::nullopt;
    iterations = length;
  }
  return iterations;
}

// What the body gets in one iteration, but for the states.
void bind_iteration(const Node& node, const Iteration& loop, int64_t iteration, int64_t iterations, Cloner& cloner,
                    Rewriter& build) {
  const Values& parameters = loop.body.inputs();
  if (node.op() == Op::Loop) {
    const auto shape_of = [](const Value* x) { return x->sizes().value_or(Ints{}); };
    cloner.bind(parameters[0], build.constant(Tensor::from_ints(DType::Int64, shape_of(parameters[0]), {iteration})));
    cloner.bind(parameters[1], build.constant(Tensor::from_ints(DType::Bool, shape_of(parameters[1]), {1})));
    return;
  }
  for (size_t i = loop.states; i < parameters.size(); ++i) {
    const bool is_reversed = entry(node, "scan_input_directions", i - loop.states) != 0;
    const int64_t axis = *normalize_axis(entry(node, "scan_input_axes", i - loop.states), node.input(i)->rank());
    cloner.bind(
        parameters[i],
        build.gather(node.input(i), build.scalar_int(is_reversed ? iterations - 1 - iteration : iteration), axis));
  }
}

// The body's facts speak of sizes that differ between iterations, so that a copy must not keep them.
void forget_facts(Node& node) {
  for (Value* output : node.outputs()) {
    if (output) output->facts = {};
  }
  for (Graph* graph : node.subgraphs()) {
    for (Value* input : graph->inputs()) input->facts = {};
    for (Node* inner : graph->nodes()) forget_facts(*inner);
  }
}

bool can_unroll(const Node& node, const Iteration& loop, int64_t iterations, int64_t opset, UnrollLimits most) {
  if (iterations > most.iterations) return false;
  for (size_t i = loop.states; i < node.outputs().size(); ++i) {
    // A stack of no iterations has no element to take its shape from.
    if (is_read(node.output(i)) && iterations == 0) return false;
    if (entry(node, "scan_output_axes", i - loop.states) < 0 && opset < 11) return false;
  }
  if (iterations == 0) return true;
  const std::vector<Node*> nodes = loop.body.all_nodes();
  const auto is_sparse = [](const Value* value) { return !value->constant(); };
  const auto is_loop = [](const Node* inner) { return inner->is({Op::Loop, Op::Scan}); };
  if (std::ranges::any_of(loop.body.initializers(), is_sparse)) return false;
  // Copies of a seeded random node would all draw the same numbers.
  return iterations == 1 || (std::ssize(nodes) * iterations <= most.nodes && std::ranges::none_of(nodes, is_loop) &&
                             is_deterministic(node));
}

// The constants of the branches inside a body. Each copy of the body gets its own, unlike the body's own constants.
int64_t nested_constant_bytes(Graph& body) {
  size_t total = 0;
  for (const Graph* graph : body.all_graphs()) {
    if (graph == &body) continue;
    for (const Value* value : graph->initializers()) total += value->constant() ? value->constant()->byte_size() : 0;
  }
  return static_cast<int64_t>(total);
}

Replacement unroll_loop(Node& node, Rewriter& build, UnrollLimits most) {
  const auto loop = iteration_of(node, build.opset());
  if (!loop) return no_match;
  const auto iterations =
      node.op() == Op::Loop ? iterations_of_loop(node, loop->body) : iterations_of_scan(node, *loop);
  if (!iterations || !can_unroll(node, *loop, *iterations, build.opset(), most)) return no_match;
  if (*iterations > 1 && !build.may_copy((*iterations - 1) * nested_constant_bytes(loop->body)))
    return build.decline("every iteration would get a copy of the weights in its branches");
  Values results(node.outputs().size());
  for (size_t i = 0; i < loop->states; ++i) results[i] = node.input(loop->first_input + i);
  std::vector<Values> stacks(results.size());
  Cloner cloner;
  for (const Value* value : loop->body.initializers()) {
    if (*iterations > 0) cloner.bind(value, build.constant(*value->constant()));
  }
  for (int64_t iteration = 0; iteration < *iterations; ++iteration) {
    bind_iteration(node, *loop, iteration, *iterations, cloner, build);
    for (size_t i = 0; i < loop->states; ++i) cloner.bind(loop->state(i), results[i]);
    for (const Node* inner : loop->body.nodes()) {
      Node& copy = cloner.clone(*inner, node.graph());
      forget_facts(copy);
      for (Value* output : copy.outputs()) {
        if (output) output->name.clear();
      }
      infer_node(build.model(), copy);
      build.touch(copy);
    }
    for (size_t i = 0; i < results.size(); ++i) stacks[i].push_back(results[i] = cloner.copy_of(loop->result(i)));
  }
  for (size_t i = loop->states; i < results.size(); ++i) {
    results[i] = nullptr;
    if (!is_read(node.output(i))) continue;
    const int64_t axis = entry(node, "scan_output_axes", i - loop->states);
    if (entry(node, "scan_output_directions", i - loop->states) != 0) std::ranges::reverse(stacks[i]);
    for (Value*& row : stacks[i]) row = build.unsqueeze(row, {axis});
    results[i] = build.concat(stacks[i], axis);
  }
  return results;
}

}  // namespace

Rule loop_unrolling(int64_t most_iterations, int64_t most_nodes) {
  return {"unroll_loop",
          cat("Loop(n, x) = body(...body(x)), up to ", most_iterations, " iterations and ", most_nodes,
              " nodes; Scan likewise"),
          {Op::Loop, Op::Scan},
          [=](Node& node, Rewriter& build) { return unroll_loop(node, build, {most_iterations, most_nodes}); },
          Exactness::BitExact,
          Stage::Late};
}

}  // namespace onnxcut
