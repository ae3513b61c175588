#pragma once

#include <deque>
#include <map>

#include "tail/operators.h"

namespace onnxcut {

struct BoundedDim;

/// An axis of a padded tensor: `size` slots. Without `rows` the axis is static, and every slot is real.
struct Axis {
  int64_t size = 1;
  const BoundedDim* rows = nullptr;

  bool is_packed() const;
  /// The axis's size in the original model.
  Dim count() const;
  bool operator==(const Axis&) const = default;
};

using Axes = std::vector<Axis>;

/// A data-dependent size with an upper bound, shared by all tensors that have it. Such an axis is stored as `capacity`
/// slots. A slot holds a real row where `mask` is true, and else padding; a row's position is its index in the
/// original. For example, x[x > 0] of x = [5, -1, 7] keeps x's three slots, with the mask [1, 0, 1]: 7 has slot 2 and
/// position 1. Packing moves the real rows to the front: [5, 7, ?].
struct BoundedDim {
  int64_t capacity = 0;
  Value* mask = nullptr;  ///< bool [capacity]
  Dim count;
  bool is_packed = false;              ///< The real rows come first, so that a row's slot is its position.
  const BoundedDim* source = nullptr;  ///< What this was selected from; if that is empty, so is this.
  Axes factors;                        ///< The axes that were flattened into it, if so.
  Axes parts;                          ///< The axes that were concatenated into it, if so.

  Axis axis() const { return {capacity, this}; }
};

Ints sizes_of(const Axes& axes);
bool is_static(const Axes& axes);

/// Creates and interns BoundedDims, so that tensors of one length in the original share one mask.
class BoundedDims {
 public:
  explicit BoundedDims(Builder& build) : build_(build) {}

  /// A new dimension, whose count equals no other.
  Axis fresh(Value* mask, bool is_packed, const BoundedDim* source);
  /// The rows of `axis` that a condition lets through. `make_mask` is asked only the first time.
  Axis filtered(const Axis& axis, const Value* condition, const Axis& condition_axis,
                const std::function<Value*()>& make_mask);
  /// The packed dimension of this count and capacity. `make_mask` is called only if there is none yet.
  Axis packed(const Dim& count, int64_t capacity, const BoundedDim* source, const std::function<Value*()>& make_mask);
  /// The first `most` slots of a packed axis.
  Axis head(const Axis& packed_axis, int64_t most);
  Axis flattened(const Axes& axes);
  Axis concatenated(const Axes& axes);
  /// The axis that was last created for this count.
  std::optional<Axis> find(const Dim& count) const;

  /// The packed axis of the first `most` real rows, and the indices that gather them from `axis`.
  std::pair<Axis, Value*> packing(const Axis& axis, int64_t most = unbounded);

  /// bool [size], also of an axis without rows.
  Value* mask(const Axis& axis);
  /// The number of real rows, as an int64 scalar.
  Value* count(const Axis& axis);
  /// For each slot, its position among the real rows.
  Value* positions(const Axis& axis);

 private:
  struct Filter {
    const Value* condition;
    Axes axes;
    Axis result;
  };

  Axis add(BoundedDim rows);
  std::optional<Axis> find_made(Axes BoundedDim::* recipe, const Axes& axes) const;

  Builder& build_;
  std::deque<BoundedDim> all_;
  std::vector<Filter> filters_;
  std::map<Dim, const BoundedDim*, Dim::Less> latest_, packed_;
};

}  // namespace onnxcut
