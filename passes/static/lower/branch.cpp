// If: both branches run, and the condition chooses between their results.
#include <algorithm>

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

class Chooser {
 public:
  Chooser(Padder& padder, Value* condition) : padder_(padder), condition_(padder.reshape(condition, {})) {}

  Padded choose(Padded yes, Padded no) {
    if (yes.rank() != no.rank()) throw Unsupported("its branches give results of different ranks");
    for (int64_t axis = 0; axis < yes.rank(); ++axis) {
      if (yes.axes[axis] == no.axes[axis]) continue;
      const Axis either = either_axis(yes.axes[axis], no.axes[axis]);
      yes = padder_.resized(as_numbers(yes), axis, either);
      no = padder_.resized(as_numbers(no), axis, either);
    }
    return {padder_.where(condition_, padder_.materialize(yes), padder_.materialize(no)), yes.axes};
  }

 private:
  Padded as_numbers(const Padded& x) { return {padder_.materialize(x), x.axes}; }

  // The Axis of a result that is `yes` or `no` by the condition. Results with the same pair share it.
  Axis either_axis(const Axis& yes, const Axis& no) {
    const auto made = std::ranges::find(made_, Axes{yes, no}, &std::pair<Axes, Axis>::first);
    if (made != made_.end()) return made->second;
    const auto mask = [&](const Axis& axis) {
      return padder_.resized(Padder::whole(padder_.rows.mask(axis)), 0, {std::max(yes.size, no.size)}).value;
    };
    const Axis either =
        padder_.rows.fresh(padder_.where(condition_, mask(yes), mask(no)), yes.is_packed() && no.is_packed(), nullptr);
    return made_.emplace_back(Axes{yes, no}, either).second;
  }

  Padder& padder_;
  Value* condition_;
  std::vector<std::pair<Axes, Axis>> made_;
};

}  // namespace

Lowered lower_if(Padder& padder, const Node& node) {
  const Graph* then_branch = node.get_graph("then_branch");
  const Graph* else_branch = node.get_graph("else_branch");
  if (!then_branch || !else_branch) throw Unsupported("a branch is missing");
  for (const Graph* branch : {then_branch, else_branch}) {
    padder.bind_constants(*branch);
    for (Node* inner : branch->nodes()) padder.lower_speculatively(*inner);
  }
  const auto test = emptiness_test(node.input(0));
  Chooser chooser(padder, padder.operand(node, 0));
  Lowered results;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const Padded yes = padder.padded(then_branch->outputs().at(i));
    const Padded no = padder.padded(else_branch->outputs().at(i));
    const Padded& guard = test && test->holds_when_empty ? yes : no;
    const Padded& work = test && test->holds_when_empty ? no : yes;
    results.push_back(test && is_needless_guard(padder.resolve(test->count), guard, work) ? work
                                                                                          : chooser.choose(yes, no));
  }
  return results;
}

}  // namespace onnxcut
