#include "opset/decompose/extent.h"

#include <algorithm>

#include "onnxcut/ops/views.h"
#include "opset/change.h"

namespace onnxcut::decompose {
namespace {

/// A target in which 0 copies a size of the input, or else -1 stands for the one symbolic size. The two do not mix,
/// since -1 has no value beside a size of 0.
std::optional<Ints> constant_target(const Value* x, const Extents& sizes) {
  Ints copying, open;
  bool can_copy = true;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim& size = sizes[axis].dim();
    const int64_t number = size.constant().value_or(-1);
    can_copy &= number > 0 || (x->shape() && axis < x->shape()->size() && (*x->shape())[axis] == size);
    copying.push_back(std::max<int64_t>(number, 0));
    open.push_back(number);
  }
  if (can_copy) return copying;
  if (std::ranges::count(open, -1) == 1 && std::ranges::count(open, 0) == 0) return open;
  return std::nullopt;
}

}  // namespace

Extent::Extent(Value* x, int64_t axis) {
  const int64_t rank = need(x->rank(), "the ranks of its inputs");
  if (axis < -rank || axis >= rank) throw Refusal("an input has too few axes");
  if (axis < 0) axis += rank;
  dim_ = (*x->shape())[axis];
  compute_ = [x, axis](Builder& build) { return build.gather(build.op(Op::Shape, {x}), build.scalar_int(axis)); };
}

Extent::Extent(Dim dim, Op op, const Extent& a, const Extent& b)
    : dim_(std::move(dim)),
      compute_([op, a, b](Builder& build) { return build.op(op, {a.scalar(build), b.scalar(build)}); }) {}

Extent operator*(const Extent& a, const Extent& b) {
  if (a.dim_ == 1) return b;
  return b.dim_ == 1 ? a : Extent(a.dim_ * b.dim_, Op::Mul, a, b);
}

Extent operator/(const Extent& a, const Extent& b) {
  if (provably_le(b.dim_, 0)) throw Refusal("its number of heads or groups is not positive");
  return b.dim_ == 1 ? a : Extent(floor_div(a.dim_, b.dim_), Op::Div, a, b);
}

Value* Extent::scalar(Builder& build, DType dtype) const {
  const std::optional<int64_t> number = dim_.constant();
  return number ? build.constant(Tensor::from_ints(dtype, {}, {*number})) : build.cast(compute_(build), dtype);
}

Value* Extent::positions(Builder& build, DType dtype) const {
  constexpr int64_t most_stored = 1 << 16;
  if (const std::optional<int64_t> count = dim_.constant(); count && *count <= most_stored)
    return build.constant(Tensor::from_ints(dtype, {*count}, iota(*count)));
  return build.cast(build.op(Op::Range, {build.scalar_int(0), scalar(build), build.scalar_int(1)}), dtype);
}

Extents extents_of(Value* x, int64_t first) {
  Extents sizes;
  for (int64_t axis = first; axis < need(x->rank(), "the ranks of its inputs"); ++axis) sizes.emplace_back(x, axis);
  return sizes;
}

Extent product_of(const Extents& sizes) {
  Extent total = 1;
  for (const Extent& size : sizes) total = total * size;
  return total;
}

Extents joined(Extents front, const Extents& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Value* list_of(Builder& build, const Extents& sizes) {
  Values parts;
  for (const Extent& size : sizes) {
    const std::optional<int64_t> number = size.dim().constant();
    parts.push_back(number ? build.ints({*number}) : build.unsqueeze(size.scalar(build), {0}));
  }
  return build.concat(parts, 0);
}

Value* reshape(Builder& build, Value* x, const Extents& sizes) {
  if (x->shape() && std::ranges::equal(*x->shape(), sizes, {}, {}, &Extent::dim)) return x;
  while (x->producer_if(Op::Reshape)) x = x->producer()->input(0);
  if (x->shape() && std::ranges::equal(*x->shape(), sizes, {}, {}, &Extent::dim)) return x;
  if (const std::optional<Ints> target = constant_target(x, sizes)) return build.reshape(x, *target);
  Node& node = build.node(Op::Reshape, {x, list_of(build, sizes)}, {{"allowzero", int64_t{1}}});
  if (build.opset() < 14) emulate_allowzero(node, build);
  return node.output();
}

}  // namespace onnxcut::decompose
