#include "analysis/operators.h"

#include <algorithm>

#include "ir/builtin_operators.h"

namespace onnxcut {

Op underlying_op(const Node& node) {
  const Op underlying = row_of(node.op()).underlying;
  return underlying == Op::Other ? node.op() : underlying;
}

bool is_opaque(const Node& node) { return !is_standard(node.op()) && !operator_of(node.op()).infer; }

bool computes(const Node& node, std::initializer_list<Op> ops) {
  return std::ranges::count(ops, underlying_op(node)) > 0;
}

std::optional<int64_t> long_axes(const Value* value) {
  if (!value->shape()) return std::nullopt;
  return std::ranges::count_if(*value->shape(), [](const Dim& size) { return size.constant() != 1; });
}

}  // namespace onnxcut
