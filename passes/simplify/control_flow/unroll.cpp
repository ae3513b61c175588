// Writes out the turns of a short Loop or Scan.
#include <algorithm>

#include "onnxcut/base/text.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ir/clone.h"
#include "onnxcut/ops/traits.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/passes/simplify.h"
#include "simplify/control_flow/subgraphs.h"
#include "simplify/readers.h"

namespace onnxcut {
namespace {

using enum Op;

struct UnrollLimits {
  int64_t turns, nodes;
};

// How many turns a Loop takes, where that is known.
std::optional<int64_t> turns_of_loop(const Node& node, const Graph& body) {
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

std::optional<int64_t> turns_of_scan(const Node& scan, const Iteration& loop) {
  std::optional<int64_t> turns;
  for (size_t i = loop.states; i < scan.inputs().size(); ++i) {
    const auto* shape = scan.input(i)->shape();
    const auto axis = normalize_axis(entry(scan, "scan_input_axes", i - loop.states), scan.input(i)->rank());
    const auto length = shape && axis ? (*shape)[*axis].constant() : std::nullopt;
    if (!length || turns.value_or(*length) != *length) return std::nullopt;
    turns = length;
  }
  return turns;
}

// What the body gets in one turn, but for the states.
void bind_turn(const Node& node, const Iteration& loop, int64_t turn, int64_t turns, Cloner& cloner, Rewriter& build) {
  const Values& parameters = loop.body.inputs();
  if (node.op() == Loop) {
    const auto shape_of = [](const Value* x) { return x->sizes().value_or(Ints{}); };
    cloner.bind(parameters[0], build.constant(Tensor::from_ints(DType::Int64, shape_of(parameters[0]), {turn})));
    cloner.bind(parameters[1], build.constant(Tensor::from_ints(DType::Bool, shape_of(parameters[1]), {1})));
    return;
  }
  for (size_t i = loop.states; i < parameters.size(); ++i) {
    const bool is_reversed = entry(node, "scan_input_directions", i - loop.states) != 0;
    const int64_t axis = *normalize_axis(entry(node, "scan_input_axes", i - loop.states), node.input(i)->rank());
    cloner.bind(parameters[i],
                build.gather(node.input(i), build.scalar_int(is_reversed ? turns - 1 - turn : turn), axis));
  }
}

// The body's facts speak of sizes that differ from turn to turn, so that a copy must not keep them.
void forget_facts(const Node& node) {
  for (Value* output : node.outputs()) {
    if (output) output->facts = {};
  }
  for (const Graph* graph : node.subgraphs()) {
    for (Value* input : graph->inputs()) input->facts = {};
    for (const Node* inner : graph->nodes()) forget_facts(*inner);
  }
}

bool can_unroll(const Node& node, const Iteration& loop, int64_t turns, int64_t opset, UnrollLimits most) {
  if (turns > most.turns) return false;
  for (size_t i = loop.states; i < node.outputs().size(); ++i) {
    // A stack of no turns has no element to take its shape from.
    if (is_read(node.output(i)) && turns == 0) return false;
    if (entry(node, "scan_output_axes", i - loop.states) < 0 && opset < 11) return false;
  }
  if (turns == 0) return true;
  const std::vector<Node*> nodes = loop.body.all_nodes();
  const auto is_sparse = [](const Value* value) { return !value->constant(); };
  const auto is_loop = [](const Node* inner) { return inner->is({Loop, Scan}); };
  if (std::ranges::any_of(loop.body.initializers(), is_sparse)) return false;
  // Copies of a seeded random node would all draw the same numbers.
  return turns == 1 ||
         (std::ssize(nodes) * turns <= most.nodes && std::ranges::none_of(nodes, is_loop) && is_deterministic(node));
}

Replacement unroll_loop(Node& node, Rewriter& build, UnrollLimits most) {
  const auto loop = iteration_of(node, build.opset());
  if (!loop) return no_match;
  const auto turns = node.op() == Loop ? turns_of_loop(node, loop->body) : turns_of_scan(node, *loop);
  if (!turns || !can_unroll(node, *loop, *turns, build.opset(), most)) return no_match;
  Values results(node.outputs().size());
  for (size_t i = 0; i < loop->states; ++i) results[i] = node.input(loop->first_input + i);
  std::vector<Values> stacks(results.size());
  Cloner cloner;
  for (const Value* value : loop->body.initializers()) {
    if (*turns > 0) cloner.bind(value, build.constant(*value->constant()));
  }
  for (int64_t turn = 0; turn < *turns; ++turn) {
    bind_turn(node, *loop, turn, *turns, cloner, build);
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

Rule loop_unrolling(int64_t most_turns, int64_t most_nodes) {
  return {"unroll_loop",
          cat("Loop(n, x) = body(...body(x)), up to ", most_turns, " turns and ", most_nodes, " nodes; Scan likewise"),
          {Loop, Scan},
          [=](Node& node, Rewriter& build) { return unroll_loop(node, build, {most_turns, most_nodes}); },
          Exactness::BitExact,
          Stage::Late};
}

}  // namespace onnxcut
