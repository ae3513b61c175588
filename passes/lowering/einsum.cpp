// An Einsum of two operands as [batch, rows, terms] x [batch, terms, columns].
#include <algorithm>
#include <map>

#include "lowering/rewrites.h"
#include "lowering/shapes.h"
#include "ops/einsum.h"

namespace onnxcut::lowering {
namespace {

Ints joined(std::initializer_list<Ints> groups) {
  Ints all;
  for (const Ints& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

/// The order that brings axes which bear the labels `from` into that of `to`.
Ints permutation(const Ints& from, const Ints& to) {
  Ints order;
  for (const int64_t label : to) order.push_back(std::ranges::find(from, label) - from.begin());
  return order;
}

}  // namespace

Replacement lower_einsum(Node& einsum, Builder& build) {
  if (einsum.inputs().size() != 2 || !inputs_have_elements(einsum) || !einsum.output()->sizes()) return no_match;
  auto labels = einsum_labels(einsum.get_string("equation"), {*einsum.input(0)->rank(), *einsum.input(1)->rank()});
  if (!labels) return no_match;
  // Axes of size 1 go, and broadcasting with them.
  std::map<int64_t, int64_t> sizes;
  for (size_t i = 0; i < 2; ++i) {
    Ints long_axes;
    for (size_t axis = 0; axis < labels->operands[i].size(); ++axis) {
      const int64_t label = labels->operands[i][axis], size = (*einsum.input(i)->sizes())[axis];
      if (size == 1) continue;
      if (std::ranges::count(long_axes, label) > 0) return no_match;  // A diagonal.
      long_axes.push_back(label);
      sizes[label] = size;
    }
    labels->operands[i] = long_axes;
  }
  std::erase_if(labels->result, [&](int64_t label) { return !sizes.contains(label); });

  Ints batch, rows, terms, columns;
  for (const auto& [label, size] : sizes) {
    const auto is_in = [wanted = label](const Ints& axes) { return std::ranges::count(axes, wanted) > 0; };
    const bool left = is_in(labels->operands[0]), right = is_in(labels->operands[1]), kept = is_in(labels->result);
    if (!kept && left != right) return no_match;  // A sum over one operand alone.
    (!kept ? terms : !right ? rows : !left ? columns : batch).push_back(label);
  }
  const auto shape_of = [&](Ints axes) {
    for (int64_t& axis : axes) axis = sizes.at(axis);
    return axes;
  };
  const auto as_matrices = [&](size_t i, const Ints& first, const Ints& second) {
    const Ints& own = labels->operands[i];
    Value* x = build.transpose(build.reshape(einsum.input(i), shape_of(own)),
                               permutation(own, joined({batch, first, second})));
    return build.reshape(x, {1, -1, element_count(shape_of(first)), element_count(shape_of(second))});
  };
  Value* left = as_matrices(0, rows, terms);
  Value* product = build.op(Op::MatMul, {left, as_matrices(1, terms, columns)});
  const Ints axes = joined({batch, rows, columns});
  product = build.transpose(build.reshape(product, shape_of(axes)), permutation(axes, labels->result));
  return build.reshape(product, einsum.output()->sizes().value());
}

}  // namespace onnxcut::lowering
