// Loops whose iterations are independent: each reads its own rows, and appends or writes its own results.
#include <algorithm>
#include <unordered_set>

#include "static/loop/iterations.h"
#include "static/loop/loop.h"

namespace onnxcut {
namespace {

using NodeSet = std::unordered_set<const Node*>;

Value* before_no_ops(Value* value, NodeSet& passed) {
  while (const Node* producer = value->producer()) {
    const bool is_no_op = producer->is({Op::Cast, Op::Identity}) && producer->input(0)->dtype() == value->dtype();
    if (!is_no_op || value->uses().size() > 1) break;
    passed.insert(producer);
    value = producer->input(0);
  }
  return value;
}

// The nodes that lead from a state to its next value, which nothing else may read: a Concat that appends, or
// ScatterNDs. They and the no-ops between them join `writers`.
std::vector<const Node*> writes_to(const Value* state, Value* next, NodeSet& writers) {
  std::vector<const Node*> writes;
  for (Value* value = before_no_ops(next, writers); value != state || value->uses().size() > 1;) {
    const Node* write = value->producer();
    const bool appends =
        write && write->op() == Op::Concat && write->inputs().size() == 2 && write->get_int("axis") == 0;
    const bool follows_on =
        appends ? writes.empty()
                : write && write->op() == Op::ScatterND && (writes.empty() || writes[0]->op() == Op::ScatterND);
    if (!follows_on || value->uses().size() > 1) throw Unsupported("each of its iterations depends on the one before");
    writers.insert(write);
    writes.insert(writes.begin(), write);
    value = before_no_ops(write->input(0), writers);
  }
  return writes;
}

// What the state started with, then the rows of all iterations.
Padded after_appending(Padder& padder, Iterations& iterations, const Padded& start, Value* appended) {
  Ints shape = start.sizes();
  shape.at(0) =
      needed(appended->shape() ? appended->shape()->at(0).constant() : std::nullopt, "how much each iteration appends");
  // Where the original runs at all, each iteration's result is as wide as the state.
  if (!is_static(start.axes) || (appended->sizes() && appended->sizes() != shape))
    throw Unsupported("its iterations append rows of another size");
  return followed_by(padder, start, iterations.results(appended, shape));
}

Padded after_scattering(Padder& padder, Iterations& iterations, Padded state, const Node& scatter) {
  state = padder.packed(state, 0);
  const Padded indices = iterations.results(scatter.input(1));
  if (!stays_in_its_row(padder, state, indices)) throw Unsupported("its iterations write to other rows than their own");
  return {padder.copy(scatter, {padder.materialize(state), indices.value, iterations.results(scatter.input(2)).value})
              .output(),
          state.axes};
}

}  // namespace

Lowered lower_independent_iterations(Padder& padder, const Node& node) {
  const Graph& body = *node.get_graph("body");
  const size_t states = body.inputs().size() - 2;
  NodeSet writers;
  std::vector<std::vector<const Node*>> writes;
  for (size_t i = 0; i < states; ++i) writes.push_back(writes_to(body.inputs()[i + 2], body.outputs()[i + 1], writers));

  padder.bind_constants(body);
  padder.bind(body.inputs()[1], Padder::whole(padder.filled(DType::Bool, body.inputs()[1]->sizes().value(), 1)));
  Iterations iterations(padder, iterations_of(padder, node), body.inputs()[0]);
  for (Node* inner : node.get_graph("body")->nodes()) {
    if (!writers.contains(inner)) blaming(*inner, [&] { iterations.lower(*inner); });
  }
  Lowered results;
  for (size_t i = 0; i < states; ++i) {
    Padded& state = results.emplace_back(padder.input(node, i + 2));
    for (const Node* write : writes[i]) {
      state = write->op() == Op::Concat ? after_appending(padder, iterations, state, write->input(1))
                                        : after_scattering(padder, iterations, state, *write);
    }
  }
  for (size_t i = states + 1; i < body.outputs().size(); ++i) results.push_back(iterations.results(body.outputs()[i]));
  return results;
}

}  // namespace onnxcut
