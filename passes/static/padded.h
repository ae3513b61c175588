#pragma once

#include "static/rows.h"

namespace onnxcut {

/// Indices that NonZero, TopK or NMS yield, kept as slots (see BoundedDim) of the indexed axes, so that a later Gather
/// needs no packing. Each row has one flat slot, which is split into coordinates only on demand.
struct PaddedIndices {
  struct Coordinate {
    int64_t stride;
    Axis axis;
    bool operator==(const Coordinate&) const = default;
  };

  Value* flat = nullptr;  ///< int64, one for each row, all below `extent`. Null is 0, 1, 2, ...
  int64_t extent = 0;
  /// The coordinates that each row holds, in order. A single one fills the whole row.
  std::vector<Coordinate> coordinates;

  /// Slots of these axes, taken together in row-major order.
  static PaddedIndices into(const Axes& axes, Value* flat);
};

/// The static counterpart of a tensor of the original model. Its padding may hold any values, even NaN.
struct Padded {
  Value* value = nullptr;  ///< Null where there are `slots` instead.
  Axes axes;
  std::optional<PaddedIndices> slots;  ///< If set, exactly one axis is a BoundedDim.
  bool pads_with_zeros = false;

  int64_t rank() const { return std::ssize(axes); }
  Ints sizes() const { return sizes_of(axes); }
  /// The first axis that has rows, or the rank.
  int64_t row_axis() const;
};

/// Axes of several tensors, which an operation may replace.
using AxisRefs = std::vector<std::pair<Padded*, int64_t>>;

/// Builds operations on padded tensors that keep their real rows.
class PaddedBuilder : public Builder {
 public:
  using Builder::Builder;

  BoundedDims rows{*this};

  /// Wraps a tensor of static shape, which has no padding.
  static Padded whole(Value* value);
  /// `x` as a tensor whose real rows hold the original's values. PaddedIndices become positions.
  Value* materialize(const Padded& x);
  /// One coordinate of each row, as a slot: int64 [capacity].
  Value* slot_list(const Padded& x, size_t coordinate);

  /// With `filler` in the padding of these axes.
  Value* filled_along(const Padded& x, const Ints& axes, double filler);
  /// With `filler` in all padding.
  Value* filled_out(const Padded& x, double filler) { return filled_along(x, iota(x.rank()), filler); }

  /// Gathers the slots `list` along an axis, which becomes `result`. A null list takes all slots in order.
  Padded taken(const Padded& x, int64_t axis, Value* list, const Axis& result);
  /// The slots [start, start + result.size) of an axis.
  Padded narrowed(const Padded& x, int64_t axis, int64_t start, const Axis& result);
  /// With the real rows of the axis first, and no more than `most` of them.
  Padded packed(const Padded& x, int64_t axis, int64_t most = unbounded);
  /// A packed axis, cut or filled up to the size of `result`.
  Padded resized(const Padded& x, int64_t axis, const Axis& result);

  /// Pads these axes, which are equally long in the original, in the same way, and returns their common Axis.
  Axis align(const AxisRefs& axes);
  /// As `align`, for axes that broadcast: any of them may turn out to have a single row at run time.
  Axis align_broadcast(AxisRefs axes);
};

/// Thrown where a node has no static form. The message is the reason.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace onnxcut
