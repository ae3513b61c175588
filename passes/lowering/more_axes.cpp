// Workarounds that compute a node at another rank, at which a converter gets it right.
#include "lowering/rewrites.h"
#include "lowering/shapes.h"

namespace onnxcut::lowering {

// As [1, 1, n, 1] and [1, 1, 1, n] do, which give the overlaps of all pairs of boxes.
bool looks_like_mixed_layouts(const Node& arithmetic) {
  if (arithmetic.inputs().size() != 2) return false;
  const std::optional<Ints> a = arithmetic.input(0)->sizes(), b = arithmetic.input(1)->sizes();
  const auto channels_last = [](const Ints& s) { return Ints{s[0], s[2], s[3], s[1]}; };
  return a && b && a->size() == 4 && b->size() == 4 && a != b && (channels_last(*a) == b || channels_last(*b) == a);
}

Replacement broadcast_at_rank_5(Node& arithmetic, Builder& build) {
  if (!inputs_have_elements(arithmetic)) return no_match;
  Values operands;
  for (Value* x : arithmetic.inputs()) operands.push_back(build.reshape(x, at_rank(x->sizes().value(), 5)));
  return build.reshape(build.copy(arithmetic, operands).output(), arithmetic.output()->sizes().value());
}

Replacement search_in_a_row(Node& arg_extreme, Builder& build) {
  if (!inputs_have_elements(arg_extreme) || arg_extreme.get_int("select_last_index") != 0) return no_match;
  return build.op(arg_extreme.op(), {build.reshape(arg_extreme.input(0), {1, -1})}, {{"axis", 1}, {"keepdims", 0}});
}

Replacement normalize_planes(Node& norm, Builder& build) {
  const Ints sizes = *norm.input(0)->sizes();
  if (element_count(sizes) == 0) return no_match;
  Value* planes = build.reshape(norm.input(0), {sizes[0], sizes[1], 1, -1});
  return build.reshape(build.copy(norm, {planes, norm.input(1), norm.input(2)}).output(), sizes);
}

}  // namespace onnxcut::lowering
