#pragma once

#include "onnxcut/rewrite/builder.h"

/// Changing a tensor's shape while its elements keep their order.
namespace onnxcut::movement {

/// One node without a computed operand, or none at all.
struct Reshaping {
  Op op = Op::Identity;  ///< Or Squeeze, Unsqueeze, Reshape or Flatten.
  Ints operand;

  int nodes() const { return op == Op::Identity ? 0 : 1; }
  Value* apply(Builder& build, Value* x) const;
};

/// The way between two shapes of equally many elements, if one works even where a symbolic size is 0. `free_axis` may
/// be written as -1 regardless, since the model fails without that too.
std::optional<Reshaping> reshaping(const Shape& from, const Shape& to, std::optional<size_t> free_axis = {});
/// Likewise to the result of a reshaping node.
std::optional<Reshaping> reshaping_like(const Shape& from, const Node& reshaper);
/// Null where there is no such way.
Value* reshape_to(Builder& build, Value* x, const Shape& to);

/// Its producer, if that is a Reshape, Flatten, Squeeze or Unsqueeze.
Node* reshaper_of(const Value* value);
/// What it is a reshaped form of, or else itself.
Value* before_reshaping(Value* value);
inline const std::vector<Op> reshaping_ops = {Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze};

/// Axes before a reshaping, and the axes after it that hold the same elements. Axes of size 1 are in no group.
struct AxisGroup {
  Ints from, to;
};
/// The finest groups that can be proven, in order.
std::vector<AxisGroup> axis_groups(const Shape& from, const Shape& to);

/// The product of dims[begin:end].
Dim product_of(const Shape& dims, int64_t begin, int64_t end);
Shape with_leading_ones(Shape dims, int64_t rank);

Shape permuted(const Shape& dims, const Ints& permutation);
Ints inverse(const Ints& permutation);
/// The permutation that does `first`, then `second`.
Ints compose(const Ints& first, const Ints& second);
/// Whether transposing leaves the elements in their order.
bool moves_only_unit_axes(const Shape& dims, const Ints& permutation);

}  // namespace onnxcut::movement
