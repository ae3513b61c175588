#pragma once

#include "onnxcut/rewrite/builder.h"

namespace onnxcut {

/// What a leading axis counts: the iterations of a loop, or the images of a batch. A tensor "of the items" holds the
/// elements of each item in turn, in whatever shape.
class Items {
 public:
  Items(int64_t count) : count_(count) {}  // NOLINT(google-explicit-constructor)
  /// The images along axis 0 of this tensor. Their number may be symbolic.
  static Items images_of(Value* tensor);

  const Dim& count() const { return count_; }
  /// Whether the items take the place of a leading axis of size 1, as images do, instead of adding an axis.
  bool replace_unit_axis() const { return reference_ != nullptr; }

  /// A tensor of the items, in the shape [count, sizes...].
  Value* stacked(Builder& build, Value* x, const Ints& sizes) const;
  /// A tensor of the items, in the shape [count * sizes[0], the other sizes].
  Value* joined(Builder& build, Value* x, const Ints& sizes) const;
  /// A tensor of the items, from a static tensor that they share.
  Value* repeated(Builder& build, Value* x) const;
  /// int64 [count]: 0, 1, 2, ...
  Value* numbers(Builder& build) const;
  /// The int64 list [count * factor, sizes...].
  Value* shape(Builder& build, int64_t factor, const Ints& sizes) const;

 private:
  Value* reshaped(Builder& build, Value* x, int64_t factor, const Ints& sizes) const;

  Dim count_;
  Value* reference_ = nullptr;
};

/// [size, shape...]
Ints with_leading_size(int64_t size, Ints shape);

}  // namespace onnxcut
