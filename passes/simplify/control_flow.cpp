// Rules for the dead and the constant parts of If, Loop and Scan.
#include <algorithm>
#include <array>
#include <unordered_set>

#include "onnxcut/base/text.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ir/clone.h"
#include "onnxcut/ops/traits.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/passes/fold.h"
#include "onnxcut/passes/simplify.h"
#include "simplify/families.h"
#include "simplify/operands.h"

namespace onnxcut {
namespace {

using enum Op;

struct UnrollLimits {
  int64_t turns, nodes;
};

bool is_read(const Value* value) { return value && !value->uses().empty(); }

// A graph that returns an input or an outer value does so through an Identity.
Value* returned(const Graph& graph, size_t index) {
  Value* value = graph.outputs()[index];
  return value->producer_if(Identity) ? value->producer()->input(0) : value;
}

void erase_body_output(Graph& body, size_t index, Rewriter& build) {
  Value* value = body.outputs()[index];
  body.erase_output(index);
  if (value->producer()) build.touch(*value->producer());
}

bool has_sound_branches(const Node& branch) {
  return std::ranges::all_of(std::array{"then_branch", "else_branch"}, [&](const char* name) {
    const Graph* body = branch.get_graph(name);
    return body && body->inputs().empty() && body->outputs().size() == branch.outputs().size();
  });
}

// Only operators whose demands on shapes no runtime relaxes are asked.
bool cannot_run(const Graph& body, const Model& model) {
  return std::ranges::any_of(body.nodes(), [&](Node* node) {
    const bool is_strict =
        node->is({Add, Conv, Div, Gather, Gemm, MatMul, Mul, Reshape, Squeeze, Sub, Transpose, Unsqueeze});
    return is_strict && node->is_used() && !node->output()->shape() && infer_node(model, *node);
  });
}

// Once the sizes are folded, checkers would see the fault too, and refuse the whole model.
Replacement drop_failing_branch(Node& branch, Rewriter& build) {
  if (!has_sound_branches(branch)) return no_match;
  Graph& first = *branch.get_graph("then_branch");
  Graph& second = *branch.get_graph("else_branch");
  const bool first_fails = cannot_run(first, build.model());
  if (first_fails == cannot_run(second, build.model())) return no_match;
  return hoist(first_fails ? second : first, build);
}

Replacement drop_dead_branch_outputs(Node& branch, Rewriter& build) {
  if (!has_sound_branches(branch) || std::ranges::all_of(branch.outputs(), is_read)) return no_match;
  for (size_t i = branch.outputs().size(); i-- > 0;) {
    if (is_read(branch.output(i))) continue;
    for (Graph* body : branch.subgraphs()) erase_body_output(*body, i, build);
    branch.erase_output(i);
  }
  build.touch(branch);
  return edited;
}

Replacement hoist_common_output(Node& branch, Rewriter& build) {
  if (!has_sound_branches(branch)) return no_match;
  const Graph& first = *branch.get_graph("then_branch");
  const Graph& second = *branch.get_graph("else_branch");
  for (size_t i = 0; i < branch.outputs().size(); ++i) {
    Value* a = returned(first, i);
    Value* b = returned(second, i);
    const bool are_equal_constants = a->constant() && b->constant() && *a->constant() == *b->constant();
    if (!is_read(branch.output(i)) || (a != b && !are_equal_constants)) continue;
    Values results(i + 1);
    results[i] = a == b ? a : build.constant(*a->constant());
    return results;
  }
  return no_match;
}

// A Loop or a Scan. Its outputs are its final states, then what it stacks from each turn.
struct Iteration {
  Graph& body;
  size_t states;
  size_t first_input;   // of the states, among the node's inputs and among the body's
  size_t first_output;  // of the states, among the body's outputs

  Value* state(size_t i) const { return body.inputs()[first_input + i]; }
  Value* result(size_t i) const { return returned(body, first_output + i); }
};

std::optional<Iteration> iteration_of(const Node& node, int64_t opset) {
  Graph* body = node.get_graph("body");
  const bool is_loop = node.op() == Loop;
  if (!body || (!is_loop && opset < 9)) return std::nullopt;
  const int64_t states = std::ssize(body->inputs()) - (is_loop ? 2 : node.get_int("num_scan_inputs", 0));
  const size_t first_output = is_loop ? 1 : 0;
  const bool is_sound = states >= 0 && states <= std::ssize(node.outputs()) &&
                        std::max<size_t>(node.inputs().size(), is_loop ? 2 : 0) == body->inputs().size() &&
                        node.outputs().size() + first_output == body->outputs().size();
  if (!is_sound) return std::nullopt;
  return Iteration{*body, static_cast<size_t>(states), is_loop ? size_t{2} : 0, first_output};
}

Replacement hoist_fixed_state(Node& node, Rewriter& build) {
  const auto loop = iteration_of(node, build.opset());
  for (size_t i = 0; loop && i < loop->states; ++i) {
    Value* initial = node.input(loop->first_input + i);
    const bool is_fixed = loop->result(i) == loop->state(i) || loop->result(i) == initial;
    if (!is_fixed || !initial || (!is_read(loop->state(i)) && !is_read(node.output(i)))) continue;
    build.replace(loop->state(i), initial);
    if (node.output(i)) build.replace(node.output(i), initial);
    return edited;
  }
  return no_match;
}

// For each output of the node, whether anything that is read depends on it, in this turn or a later one.
std::vector<bool> live_outputs(const Node& node, const Iteration& loop) {
  std::vector<bool> live(node.outputs().size());
  Values pending(loop.body.outputs().begin(), loop.body.outputs().begin() + static_cast<ptrdiff_t>(loop.first_output));
  std::unordered_set<const Value*> seen;
  for (bool grew = true; grew;) {
    while (!pending.empty()) {
      const Value* value = pending.back();
      pending.pop_back();
      if (!value || &value->graph() != &loop.body || !seen.insert(value).second || !value->producer()) continue;
      std::ranges::copy(value->producer()->inputs(), std::back_inserter(pending));
      std::ranges::copy(value->producer()->captures(), std::back_inserter(pending));
    }
    grew = false;
    for (size_t i = 0; i < live.size(); ++i) {
      if (live[i] || !(is_read(node.output(i)) || (i < loop.states && seen.contains(loop.state(i))))) continue;
      live[i] = grew = true;
      pending.push_back(loop.result(i));
    }
  }
  return live;
}

template <class List>
List without(List list, size_t index) {
  if (index < list.size()) list.erase(list.begin() + static_cast<ptrdiff_t>(index));
  return list;
}

Replacement drop_dead_loop_outputs(Node& node, Rewriter& build) {
  const auto loop = std::ranges::all_of(node.outputs(), is_read) ? std::nullopt : iteration_of(node, build.opset());
  if (!loop) return no_match;
  // Before opset 11 a Loop must have a state.
  if (node.op() == Loop && build.opset() < 11) return no_match;
  const std::vector<bool> live = live_outputs(node, *loop);
  if (std::ranges::count(live, false) == 0) return no_match;
  Values kept_inputs = node.inputs();
  Values kept_parameters = loop->body.inputs();
  for (size_t i = live.size(); i-- > 0;) {
    if (live[i]) continue;
    erase_body_output(loop->body, loop->first_output + i, build);
    node.erase_output(i);
    if (i < loop->states) {
      build.set_input(node, loop->first_input + i, nullptr);
      kept_inputs = without(kept_inputs, loop->first_input + i);
      kept_parameters = without(kept_parameters, loop->first_input + i);
      continue;
    }
    for (const char* name : {"scan_output_axes", "scan_output_directions"}) {
      const Ints rest = without(node.get_ints(name), i - loop->states);
      rest.empty() ? node.erase_attribute(name) : node.set_attribute({name, rest});
    }
  }
  for (Value* captured : node.captures()) {
    if (captured->producer()) build.touch(*captured->producer());
  }
  loop->body.remove_dead_code();
  loop->body.set_inputs(kept_parameters);
  node.set_inputs(kept_inputs);
  build.touch(node);
  return edited;
}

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
    // ONNX Runtime gives these two the rank that the body declares.
    const auto shape_for = [](const Value* x) {
      return x->declared.shape && x->declared.shape->empty() ? Ints{} : Ints{1};
    };
    cloner.bind(parameters[0], build.constant(Tensor::from_ints(DType::Int64, shape_for(parameters[0]), {turn})));
    cloner.bind(parameters[1], build.constant(Tensor::from_ints(DType::Bool, shape_for(parameters[1]), {1})));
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

Rules control_flow_rules() {
  return {
      {"drop_failing_branch", "If(c) {a} else {what cannot run on these shapes} = a", {If}, drop_failing_branch},
      {"drop_dead_branch_outputs", "y, unread = If(c) becomes y = If(c)", {If}, drop_dead_branch_outputs},
      {"hoist_common_output", "If(c) {x} else {x} = x", {If}, hoist_common_output},
      {"hoist_fixed_state", "a state that no turn changes = its initial value", {Loop, Scan}, hoist_fixed_state},
      {"drop_dead_loop_outputs", "y, unread = Loop(...) becomes y = Loop(...)", {Loop, Scan}, drop_dead_loop_outputs},
      loop_unrolling(16, 256),
  };
}

}  // namespace onnxcut
