// The list of a Concat's parts.

#include <algorithm>

#include "onnxcut/ops/views.h"
#include "onnxcut/rewrite/rewriter.h"
#include "simplify/families.h"
#include "simplify/movement/pick.h"

namespace onnxcut {
namespace movement {
namespace {

Value* with_parts(const Node& concat, const Values& parts, Builder& build) {
  if (parts == concat.inputs()) return nullptr;
  return parts.size() == 1 ? parts[0] : build.copy(concat, parts).output();
}

Replacement drop_empty_parts(Node& concat, Rewriter& build) {
  const auto axis = normalize_axis(concat.get_int("axis"), concat.output()->rank());
  if (!axis) return no_match;
  Values parts = concat.inputs();
  std::erase_if(parts, [&](const Value* part) { return part->rank() > *axis && part->shape()->at(*axis) == 0; });
  return parts.empty() ? nullptr : with_parts(concat, parts, build);
}

Replacement merge_concats(Node& concat, Rewriter& build) {
  const auto axis = [](const Node& node) { return axis_of(node).value_or(node.get_int("axis")); };
  const auto is_nested = [&](const Value* part) {
    const Node* inner = part->producer_if(Op::Concat);
    return inner && part->has_one_consumer() && &inner->graph() == &concat.graph() && axis(*inner) == axis(concat);
  };
  // Fire only on the outermost Concat of a chain; firing on each would be quadratic.
  if (const Value* own = concat.output(); own->has_one_consumer()) {
    const Node& consumer = *own->uses()[0].node;
    if (consumer.op() == Op::Concat && &consumer.graph() == &concat.graph() && axis(consumer) == axis(concat))
      return no_match;
  }
  Values parts;
  Values pending(concat.inputs().rbegin(), concat.inputs().rend());
  while (!pending.empty()) {
    Value* part = pending.back();
    pending.pop_back();
    if (is_nested(part)) {
      pending.insert(pending.end(), part->producer()->inputs().rbegin(), part->producer()->inputs().rend());
    } else {
      parts.push_back(part);
    }
  }
  return with_parts(concat, parts, build);
}

Replacement join_adjacent_picks(Node& concat, Rewriter& build) {
  const auto axis = axis_of(concat);
  const auto run_of = [&](const Value* part) {
    auto pick = pick_of(part);
    return pick && pick->axis == axis && pick->is_run() && !pick->drops_axis ? pick : std::nullopt;
  };
  const Values& old_parts = concat.inputs();
  Values parts;
  for (size_t begin = 0, end = 0; begin < old_parts.size(); begin = end) {
    std::optional<Pick> joined = run_of(old_parts[begin]);
    for (end = begin + 1; joined && end < old_parts.size(); ++end) {
      const auto next = run_of(old_parts[end]);
      if (!next || next->source != joined->source || next->start != joined->start + joined->count) break;
      joined = Pick{joined->source, joined->axis, joined->start, joined->count + next->count};
    }
    // Anything less than the whole takes a node, which only the Concat itself is sure to pay for.
    const bool pays =
        end - begin > 1 && (joined->is_whole() || (end - begin == old_parts.size() && joined->can_take()));
    if (pays) {
      parts.push_back(joined->take(build));
    } else {
      parts.insert(parts.end(), &old_parts[begin], &old_parts[begin] + (end - begin));
    }
  }
  return with_parts(concat, parts, build);
}

}  // namespace
}  // namespace movement

Rules concat_rules() {
  using namespace movement;
  return {
      {"drop_empty_parts", "Concat(a, empty, b) = Concat(a, b)", {Op::Concat}, drop_empty_parts},
      {"merge_concats", "Concat(Concat(a, b), c) = Concat(a, b, c)", {Op::Concat}, merge_concats},
      {"join_adjacent_picks",
       "Concat(x[a:b], x[b:c]) = x[a:c]; Concat(Split(x)) = x",
       {Op::Concat},
       join_adjacent_picks},
  };
}

}  // namespace onnxcut
