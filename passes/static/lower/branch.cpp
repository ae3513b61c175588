// If: both branches run, and the condition chooses between their results.
#include <algorithm>

#include "static/chooser.h"
#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// A condition of the form "this count is zero", or its opposite.
struct EmptinessTest {
  Dim count;
  bool holds_when_empty;
};

std::optional<EmptinessTest> emptiness_test(const Value* condition) {
  const Node* test = unreshaped(condition)->producer();
  if (!test || !test->input(0)) return std::nullopt;
  const auto& tested = test->input(0)->facts.elements;
  const bool is_count = tested && tested->size() == 1 && test->input(0)->dtype() != DType::Bool;
  if (is_count && test->op() == Op::Cast) return EmptinessTest{tested->front(), false};
  if (is_count && test->is({Op::Equal, Op::Greater}) && scalar_value(test->input(1)) == 0) {
    return EmptinessTest{tested->front(), test->op() == Op::Equal};
  }
  auto inner = test->is({Op::Cast, Op::Not}) && test->input(0)->dtype() == DType::Bool ? emptiness_test(test->input(0))
                                                                                       : std::nullopt;
  if (inner && test->op() == Op::Not) inner->holds_when_empty = !inner->holds_when_empty;
  return inner;
}

bool is_empty_without(const Axis& axis, const Dim& count) {
  for (const BoundedDim* rows = axis.rows; rows; rows = rows->source) {
    if (exact_div(count, rows->count).value_or(0).constant() > 0) return true;
  }
  return false;
}

// Exporters write `if n == 0: return empty` before work on n rows. The padded work gives no rows then, too.
bool is_needless_guard(const Dim& count, const Padded& guard, const Padded& work) {
  const int64_t axis = work.row_axis();
  if (axis == work.rank() || !is_empty_without(work.axes[axis], count)) return false;
  Axes empty = work.axes;
  empty[axis] = {0};
  return guard.axes == empty || guard.axes == Axes{{0}};
}

}  // namespace

Lowered lower_if(Padder& padder, const Node& node) {
  Graph* then_branch = node.get_graph("then_branch");
  Graph* else_branch = node.get_graph("else_branch");
  if (!then_branch || !else_branch) throw Unsupported("a branch is missing");
  const auto lower_branch = [&padder](Graph& branch) {
    padder.bind_constants(branch);
    for (Node* inner : branch.nodes()) padder.lower_speculatively(*inner);
    Lowered results;
    for (Value* output : branch.outputs()) results.push_back(padder.padded(output));
    return results;
  };
  // In one iteration of a loop, a condition on the counter is known.
  if (const auto known = known_ints(node.input(0)); known && known->size() == 1)
    return lower_branch(known->front() != 0 ? *then_branch : *else_branch);
  const Lowered then_results = lower_branch(*then_branch), else_results = lower_branch(*else_branch);
  const auto test = emptiness_test(node.input(0));
  Chooser chooser(padder, padder.operand(node, 0));
  Lowered results;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const Padded& yes = then_results.at(i);
    const Padded& no = else_results.at(i);
    const Padded& guard = test && test->holds_when_empty ? yes : no;
    const Padded& work = test && test->holds_when_empty ? no : yes;
    const bool is_guarded = test && is_needless_guard(padder.resolve(test->count), guard, work);
    if (!is_guarded && yes.rank() != no.rank()) throw Unsupported("its branches give results of different ranks");
    results.push_back(is_guarded ? work : chooser.choose(yes, no));
  }
  return results;
}

}  // namespace onnxcut
