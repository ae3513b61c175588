#pragma once

#include "onnxcut/rewrite/builder.h"

namespace onnxcut::decompose {

/// A size that is a constant where it is known, and is otherwise computed from shapes at run time.
class Extent {
 public:
  Extent(int64_t number) : dim_(number) {}  // NOLINT(google-explicit-constructor)
  /// The size of one axis, where a negative one counts from the end. Throws Refusal where the rank is not known.
  Extent(Value* x, int64_t axis);

  const Dim& dim() const { return dim_; }
  Value* scalar(Builder& build, DType dtype = DType::Int64) const;
  /// 0, 1, ..., size - 1.
  Value* positions(Builder& build, DType dtype = DType::Int64) const;

  friend Extent operator+(const Extent& a, const Extent& b) { return {a.dim_ + b.dim_, Op::Add, a, b}; }
  friend Extent operator-(const Extent& a, const Extent& b) { return {a.dim_ - b.dim_, Op::Sub, a, b}; }
  friend Extent operator*(const Extent& a, const Extent& b);
  friend Extent operator/(const Extent& a, const Extent& b);

 private:
  Extent(Dim dim, Op op, const Extent& a, const Extent& b);

  Dim dim_;
  std::function<Value*(Builder&)> compute_;
};

using Extents = std::vector<Extent>;

/// The sizes of the axes from `first` on. Throws Refusal where the rank is not known.
Extents extents_of(Value* x, int64_t first = 0);
Extent product_of(const Extents& sizes);
Extents joined(Extents front, const Extents& back);
/// As an int64 tensor of rank 1.
Value* list_of(Builder& build, const Extents& sizes);
/// The target is a constant wherever 0 and -1 can stand for the symbolic sizes, also when one of those is 0.
Value* reshape(Builder& build, Value* x, const Extents& sizes);

/// The type that arithmetic on `x` is done in: the standard has float16 and bfloat16 computed in float32.
inline DType working_type(const Value* x) { return x->dtype() == DType::Float64 ? DType::Float64 : DType::Float32; }

}  // namespace onnxcut::decompose
