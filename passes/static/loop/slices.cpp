#include "static/loop/slices.h"

#include <algorithm>
#include <array>
#include <utility>

#include "analysis/walks.h"
#include "onnxcut/infer/infer.h"
#include "simplify/control_flow/subgraphs.h"
#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// The one number of a list, from before the nodes that only hand it on.
const Value* number_in(const Value* list) {
  const auto widens = [](const Node* cast) {
    return cast && cast->input(0)->dtype() == DType::Int32 && cast->output()->dtype() == DType::Int64;
  };
  for (list = unreshaped(list); widens(list->producer_if(Op::Cast));) list = unreshaped(list->producer()->input(0));
  return list;
}

bool is_next_after(const Value* end, const Value* start) {
  const Node* sum = number_in(end)->producer_if(Op::Add);
  return sum && std::ranges::any_of(std::array{0, 1}, [&](size_t side) {
           return number_in(sum->input(side)) == number_in(start) && scalar_value(sum->input(1 - side)) == 1;
         });
}

bool counts_within(const Graph& body, const Value* index, const Dim& length) {
  const Value* trips = body.owner()->input(0);
  return trips && number_in(index) == body.inputs()[0] && provably_le(size_at(*trips, 0), length);
}

// Whether a later node of the body cannot run on a slice of no rows, as a Squeeze of that axis cannot.
bool fails_without_rows(const Model& model, Value& slice, int64_t axis) {
  std::vector<std::pair<Value*, Facts>> saved = {{&slice, slice.facts}};
  (*slice.facts.type.shape)[axis] = 0;
  const ValueSet after = downstream_of(slice.graph(), {&slice});
  bool fails = false;
  for (Node* node : slice.graph().nodes()) {
    if (fails || node == slice.producer() || !after.contains(node->output()) || !node->subgraphs().empty()) continue;
    for (Value* output : results_of(*node)) saved.emplace_back(output, std::exchange(output->facts, {}));
    fails = infer_node(model, *node) && is_strict(*node) && node->is_used();
  }
  for (auto& [value, facts] : saved) value->facts = std::move(facts);
  return fails;
}

Replacement gather_row(Node& slice, Rewriter& build) {
  const Node* loop = slice.graph().owner();
  const auto operands = loop && loop->op() == Op::Loop ? slice_operands_of(slice) : std::nullopt;
  if (!operands || operands->steps != Ints{1} || !slice.input(2) || !slice.input(0)->shape() ||
      !slice.output()->shape() || !is_next_after(slice.input(2), slice.input(1))) {
    return no_match;
  }
  const int64_t axis = operands->axes[0];
  if (!counts_within(slice.graph(), slice.input(1), (*slice.input(0)->shape())[axis]) &&
      !fails_without_rows(build.model(), *slice.output(), axis)) {
    return no_match;
  }
  return build.gather(slice.input(0), slice.input(1), axis);
}

}  // namespace

Rule gather_single_row() {
  return {
      "gather_single_row", "Slice(x, i, i + 1) = Gather(x, [i]), where that row must exist", {Op::Slice}, gather_row};
}

}  // namespace onnxcut
