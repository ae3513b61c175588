#pragma once

#include "onnxcut/ir/graph.h"

/// Finds where a tensor's numbers were computed, behind the nodes that only move or convert them.
namespace onnxcut {

/// The nodes to look through. Combine them with `|`.
enum class Through : uint8_t {
  Reshapes = 1 << 0,      ///< Reshape, Flatten, Squeeze, Unsqueeze and Identity.
  Transposes = 1 << 1,    ///< Transpose.
  Casts = 1 << 2,         ///< Cast and CastLike.
  Quantization = 1 << 3,  ///< QuantizeLinear, DynamicQuantizeLinear and DequantizeLinear.
  Indexing = 1 << 4,      ///< The rest of data movement, which drops or repeats elements: Slice, Gather, Expand, ...
  Layouts = Reshapes | Transposes,
  Conversions = Casts | Quantization,
  Movement = Layouts | Casts | Indexing,
  All = Movement | Quantization,
};

constexpr Through operator|(Through a, Through b) {
  return static_cast<Through>(static_cast<uint8_t>(a) | static_cast<uint8_t>(b));
}

/// Whether the node is of one of these kinds, and so hands on the numbers of its first input.
bool hands_on(const Node& node, Through kinds);

/// The first value, going back from `value`, that no node of these kinds makes. Null gives null.
Value* look_through(Value* value, Through kinds);
const Value* look_through(const Value* value, Through kinds);

}  // namespace onnxcut
