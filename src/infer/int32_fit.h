#pragma once

#include <unordered_map>

#include "onnxcut/ir/model.h"

/// Whether the 64-bit integers of a model fit into 32 bits. docs/lowering.md states the assumptions for users.
namespace onnxcut {

/// In rising order of doubt.
enum class Int32Fit : uint8_t {
  Proven,
  /// Given that sizes, indices and fed integers lie within two billion, and that a fed mask holds 0 and 1.
  Assumed,
  Unknown,
  TooLarge,  ///< A constant that does not fit, or what is computed from one.
};

/// Propagates intervals through an inferred model. It knows no value that is added later.
class Int32Fits {
 public:
  explicit Int32Fits(const Model& model);

  Int32Fit of(const Value& value) const;
  /// Whether the node makes a 64-bit integer that may not fit, other than by passing on a computed operand.
  bool may_overflow(const Node& node) const;

 private:
  std::unordered_map<const Value*, Int32Fit> doubtful_;  // the integers that are Unknown or TooLarge
};

/// Whether the input is a bound that lies beyond every size or value, and so means the same when clamped to int32.
bool may_clamp_to_int32(const Node& node, size_t input);

/// Whether the name of an input says that it holds only 0 and 1, as `attention_mask` does.
bool is_named_as_mask(std::string_view name);

}  // namespace onnxcut
