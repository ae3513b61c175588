#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// The axis of a reshaping node's input that becomes `axis` of its result: it has the same length, and as many elements
/// before it. Nothing where the node splits or merges that axis, or where a shape is not static.
inline std::optional<int64_t> axis_before_reshape(const Node& reshape, int64_t axis) {
  const std::optional<Ints> source = reshape.input(0)->sizes(), result = reshape.output()->sizes();
  if (!source || !result) return std::nullopt;
  const int64_t outer = element_count({result->begin(), result->begin() + axis});
  int64_t before = 1;
  for (int64_t candidate = 0; candidate < std::ssize(*source); before *= (*source)[candidate++]) {
    if (before == outer && (*source)[candidate] == result->at(axis)) return candidate;
  }
  return std::nullopt;
}

}  // namespace onnxcut
