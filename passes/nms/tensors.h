#pragma once

#include <limits>

#include "onnxcut/rewrite/builder.h"

/// Small pieces of graph over tensors of static shape, which the NMS block, --static and the targets share.
namespace onnxcut {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// The size of one axis; a negative axis counts from the end.
int64_t size_of(const Value* x, int64_t axis);

/// x[..., start:end]
Value* columns(Builder& build, Value* x, int64_t start, int64_t end);

/// A tensor of rank 1, reshaped to broadcast along `axis` of a tensor of `rank`.
Value* along(Builder& build, Value* list, int64_t axis, int64_t rank);

/// 0, 1, ..., count - 1 in another type than int64.
Value* arange(Builder& build, int64_t count, DType dtype = DType::Float32);

/// float32 sort keys in which -inf is free to mean "left out", as the elements that are not `valid` are; null is all.
/// There are twice as many along the axis: a real -inf or NaN at place i becomes the lowest finite float at place n +
/// i, so it still loses to every other real key, as long as the lower place wins a tie.
Value* keys_above_minus_infinity(Builder& build, Value* keys, Value* valid, int64_t axis);

/// The same axes, once the tensor has a new first one.
Ints shifted(Ints axes);

/// Whether a RoiAlign moves its boxes by half a pixel, as it cannot before opset 16.
bool is_half_pixel(const Node& roi_align, int64_t opset);

}  // namespace onnxcut
