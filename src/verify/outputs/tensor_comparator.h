#pragma once

#include "onnxcut/verify/compare.h"

namespace onnxcut::verify {

/// A tensor's elements as numbers. Those of types without arithmetic become integers that are equal where they are.
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor);
  Numbers(const Numbers&) = delete;
  Numbers& operator=(const Numbers&) = delete;
  ~Numbers() = default;

  size_t size() const { return size_; }
  bool is_exact() const { return !floats_ && !doubles_; }
  [[gnu::always_inline]] double operator[](size_t i) const {
    return floats_ ? floats_[i] : doubles_ ? doubles_[i] : static_cast<double>(ints_[i]);
  }
  int64_t integer(size_t i) const { return ints_[i]; }
  bool is_zero(size_t first, size_t count) const;

 private:
  // Pasted masks have millions of elements, so float32 is not widened.
  std::unique_ptr<float[]> float_store_;
  std::vector<double> double_store_;
  Ints int_store_;
  const float* floats_ = nullptr;
  const double* doubles_ = nullptr;
  const int64_t* ints_ = nullptr;
  size_t size_ = 0;
};

/// The relative error that rounding leaves after many layers of this type.
double rounding_of(DType dtype);

/// Measures one tensor against the expected one, in whole or in parts.
class TensorComparator {
 public:
  /// `rounding` sets the tolerances that the user has not.
  TensorComparator(const Tensor& expected, const Tensor& actual, const Tolerances& tolerances, double rounding);

  const Numbers expected, actual;

  /// Whether `count` elements, from these two places on, are all within tolerance.
  bool agree(size_t expected_at, size_t actual_at, size_t count) const;
  /// Adds them to `errors`, and the first places where they differ to `differing`.
  void measure(size_t expected_at, size_t actual_at, size_t count, Errors& errors,
               std::vector<size_t>* differing = nullptr) const;
  Errors measure_all(std::vector<size_t>* differing = nullptr) const;
  /// How far an element may be from the expected one at this place.
  double allowance(size_t expected_at) const;

 private:
  bool accepts(size_t expected_at, size_t actual_at) const;
  double scale(size_t expected_at) const;
  void find_scales() const;

  /// The largest magnitude in each slice along one axis.
  struct Slices {
    size_t stride;
    std::vector<double> largest;
  };

  Ints shape_;
  Tolerances given_;
  double rounding_;
  // Found on first need: most comparisons pass without them.
  mutable std::optional<double> largest_;
  mutable std::vector<Slices> slices_;
};

/// The errors in words.
std::string explain(const Errors& errors);
/// Three significant digits.
std::string brief(double number);

}  // namespace onnxcut::verify
