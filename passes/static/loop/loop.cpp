#include "static/loop/loop.h"

#include <algorithm>

#include "analysis/look_through.h"

namespace onnxcut {
namespace {

// The rule `unroll_loop` takes these, and its copies of the body are simplified together before they are padded.
bool is_left_to_the_simplifier(const Node& loop) {
  const auto is_loop = [](const Node* inner) { return inner->is({Op::Loop, Op::Scan}); };
  return loop.input(0)->constant() && std::ranges::none_of(loop.get_graph("body")->all_nodes(), is_loop);
}

}  // namespace

bool runs_every_iteration(const Node& loop) {
  const Graph& body = *loop.get_graph("body");
  const Value* again = look_through(body.outputs()[0], Through::Reshapes | Through::Casts);
  const bool starts = !loop.input(1) || known_ints(loop.input(1)) == Ints{1};
  return loop.input(0) && starts && (again == body.inputs()[1] || known_ints(body.outputs()[0]) == Ints{1});
}

Axis iterations_of(Padder& padder, const Node& loop) {
  Value* limit = padder.operand(loop, 0);
  return padder.counted_axis(size_at(*loop.input(0), 0), bound_of(range_of(limit).high), [limit] { return limit; });
}

Padded followed_by(Padder& padder, const Padded& start, const Padded& pieces) {
  Padded rows = flatten_front(padder, pieces, 2);
  if (start.axes[0].size == 0) return rows;
  rows.axes[0] = padder.rows.concatenated({start.axes[0], rows.axes[0]});
  return {padder.concat({padder.materialize(start), rows.value}, 0), rows.axes};
}

Lowered lower_loop(Padder& padder, const Node& node) {
  if (!iteration_of(node, padder.opset())) throw Unsupported("its body does not fit its inputs and outputs");
  if (!runs_every_iteration(node)) return lower_unrolled_iterations(padder, node);
  try {
    Lowered results;
    blaming(node, [&] { results = lower_independent_iterations(padder, node); });
    return results;
  } catch (const NodeFailure&) {
    if (is_left_to_the_simplifier(node)) throw;
  }
  return lower_unrolled_iterations(padder, node);
}

}  // namespace onnxcut
