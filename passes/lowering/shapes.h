#pragma once

#include <algorithm>

#include "onnxcut/ir/graph.h"

namespace onnxcut::lowering {

/// A lowering that compares each element with each of another list leaves larger nodes alone.
inline constexpr int64_t most_comparisons = int64_t{1} << 26;

/// Whether its shape is static and has no size of 0, which Reshape would read as "copy".
inline bool has_elements(const Value* x) { return x->sizes() && element_count(*x->sizes()) > 0; }

/// Whether `has_elements` holds for each input that is not omitted.
inline bool inputs_have_elements(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* x) { return !x || has_elements(x); });
}

inline bool has_static_inputs(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* input) { return !input || input->sizes(); });
}

/// With leading sizes of 1, as broadcasting adds them.
inline Ints at_rank(Ints sizes, size_t rank) {
  sizes.insert(sizes.begin(), rank - sizes.size(), 1);
  return sizes;
}

}  // namespace onnxcut::lowering
