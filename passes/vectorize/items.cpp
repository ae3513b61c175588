#include "vectorize/items.h"

namespace onnxcut {

Items Items::images_of(Value* tensor) {
  Items items(0);
  items.count_ = tensor->shape()->at(0);
  items.reference_ = tensor;
  return items;
}

Value* Items::shape(Builder& build, int64_t factor, const Ints& sizes) const {
  if (count_.is_constant()) return build.ints(with_leading_size(*count_.constant() * factor, sizes));
  Value* first = build.gather(build.op(Op::Shape, {reference_}), build.ints({0}));
  if (factor != 1) first = build.op(Op::Mul, {first, build.ints({factor})});
  return sizes.empty() ? first : build.concat({first, build.ints(sizes)}, 0);
}

Value* Items::reshaped(Builder& build, Value* x, int64_t factor, const Ints& sizes) const {
  if (count_.is_constant()) return build.reshape(x, with_leading_size(*count_.constant() * factor, sizes));
  Shape wanted = to_dims(sizes);
  wanted.insert(wanted.begin(), count_ * factor);
  const Shape* given = x->shape();
  if (given && *given == wanted) return x;
  // Converters and stock inference follow a constant best, but it serves only where the old shape shows the count.
  if (!given || given->empty() || product(*given) != product(wanted) || element_count(sizes) == 0)
    return build.op(Op::Reshape, {x, shape(build, factor, sizes)});
  return build.reshape(x, with_leading_size(given->front() == wanted.front() ? 0 : -1, sizes));
}

Value* Items::stacked(Builder& build, Value* x, const Ints& sizes) const { return reshaped(build, x, 1, sizes); }

Value* Items::joined(Builder& build, Value* x, const Ints& sizes) const {
  return reshaped(build, x, sizes.at(0), {sizes.begin() + 1, sizes.end()});
}

Value* Items::repeated(Builder& build, Value* x) const {
  Ints sizes = x->sizes().value();
  if (replace_unit_axis() && !sizes.empty() && sizes[0] == 1) sizes.erase(sizes.begin());
  if (count_.is_constant()) return build.expand(x, with_leading_size(*count_.constant(), sizes));
  return build.op(Op::Expand, {x, shape(build, 1, Ints(sizes.size(), 1))});
}

Value* Items::numbers(Builder& build) const {
  if (count_.is_constant()) return build.range(*count_.constant());
  Value* count = build.gather(build.op(Op::Shape, {reference_}), build.scalar_int(0));
  return build.op(Op::Range, {build.scalar_int(0), count, build.scalar_int(1)});
}

Ints with_leading_size(int64_t size, Ints shape) {
  shape.insert(shape.begin(), size);
  return shape;
}

}  // namespace onnxcut
