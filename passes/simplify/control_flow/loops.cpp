// Rules for the dead and the constant parts of a Loop or a Scan.
#include <algorithm>
#include <unordered_set>

#include "onnxcut/passes/simplify.h"
#include "simplify/consumers.h"
#include "simplify/control_flow/subgraphs.h"
#include "simplify/families.h"

namespace onnxcut {
namespace {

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

// For each output of the node, whether anything that is read depends on it, in this iteration or a later one.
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
  if (node.op() == Op::Loop && build.opset() < 11) return no_match;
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

}  // namespace

Rules loop_rules() {
  return {
      {"hoist_fixed_state",
       "a state that no iteration changes = its initial value",
       {Op::Loop, Op::Scan},
       hoist_fixed_state},
      {"drop_dead_loop_outputs",
       "y, unread = Loop(...) becomes y = Loop(...)",
       {Op::Loop, Op::Scan},
       drop_dead_loop_outputs},
      loop_unrolling(16, 256),
  };
}

}  // namespace onnxcut
