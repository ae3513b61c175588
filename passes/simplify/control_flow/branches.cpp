// Rules for the dead and the constant parts of an If.
#include <algorithm>
#include <array>

#include "fold/fold.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "simplify/consumers.h"
#include "simplify/control_flow/subgraphs.h"
#include "simplify/families.h"

namespace onnxcut {
namespace {

bool has_well_formed_branches(const Node& branch) {
  return std::ranges::all_of(std::array{"then_branch", "else_branch"}, [&](const char* name) {
    const Graph* body = branch.get_graph(name);
    return body && body->inputs().empty() && body->outputs().size() == branch.outputs().size();
  });
}

bool cannot_run(Graph& body, const Model& model) {
  return std::ranges::any_of(body.nodes(), [&](Node* node) {
    return is_strict(*node) && node->is_used() && node->output() && !node->output()->shape() &&
           infer_node(model, *node);
  });
}

// Once the sizes are folded, checkers would see the fault too, and refuse the whole model.
Replacement drop_failing_branch(Node& branch, Rewriter& build) {
  if (!has_well_formed_branches(branch)) return no_match;
  Graph& first = *branch.get_graph("then_branch");
  Graph& second = *branch.get_graph("else_branch");
  const bool first_fails = cannot_run(first, build.model());
  if (first_fails == cannot_run(second, build.model())) return no_match;
  return hoist(first_fails ? second : first, build);
}

Replacement drop_dead_branch_outputs(Node& branch, Rewriter& build) {
  if (!has_well_formed_branches(branch) || std::ranges::all_of(branch.outputs(), is_read)) return no_match;
  for (size_t i = branch.outputs().size(); i-- > 0;) {
    if (is_read(branch.output(i))) continue;
    for (Graph* body : branch.subgraphs()) erase_body_output(*body, i, build);
    branch.erase_output(i);
  }
  build.touch(branch);
  return edited;
}

Replacement hoist_common_output(Node& branch, Rewriter& build) {
  if (!has_well_formed_branches(branch)) return no_match;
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

// TorchScript writes the condition of a `while` or a `break` in this way.
Replacement branch_as_condition(Node& branch, Rewriter& build) {
  if (!has_well_formed_branches(branch) || !branch.input(0)->sizes()) return no_match;
  for (size_t i = 0; i < branch.outputs().size(); ++i) {
    const Value* yes = returned(*branch.get_graph("then_branch"), i);
    const Value* no = returned(*branch.get_graph("else_branch"), i);
    if (!is_read(branch.output(i)) || yes->dtype() != DType::Bool || yes->sizes() != no->sizes()) continue;
    const std::optional<double> when_true = scalar_value(yes), when_false = scalar_value(no);
    if (!when_true || !when_false || when_true == when_false) continue;
    Values results(i + 1);
    results[i] = build.reshape(when_true != 0 ? branch.input(0) : build.op(Op::Not, {branch.input(0)}), *yes->sizes());
    return results;
  }
  return no_match;
}

}  // namespace

Rules branch_rules() {
  return {
      {"drop_failing_branch", "If(c) {a} else {what cannot run on these shapes} = a", {Op::If}, drop_failing_branch},
      {"drop_dead_branch_outputs", "y, unread = If(c) becomes y = If(c)", {Op::If}, drop_dead_branch_outputs},
      {"hoist_common_output", "If(c) {x} else {x} = x", {Op::If}, hoist_common_output},
      {"branch_as_condition", "If(c) {true} else {false} = c", {Op::If}, branch_as_condition},
  };
}

}  // namespace onnxcut
