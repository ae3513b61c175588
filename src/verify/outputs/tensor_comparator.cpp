#include "verify/outputs/tensor_comparator.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

namespace onnxcut {

void Errors::add(const Errors& other) {
  elements += other.elements;
  differing += other.differing;
  non_finite += other.non_finite;
  both_nan += other.both_nan;
  max_absolute = std::max(max_absolute, other.max_absolute);
  max_relative = std::max(max_relative, other.max_relative);
  largest = std::max(largest, other.largest);
  expected_squares += other.expected_squares;
  actual_squares += other.actual_squares;
  products += other.products;
}

double Errors::cosine() const {
  if (expected_squares == 0 || actual_squares == 0) return expected_squares == actual_squares ? 1 : 0;
  return std::clamp(products / std::sqrt(expected_squares) / std::sqrt(actual_squares), -1.0, 1.0);
}

namespace verify {
namespace {

constexpr size_t block = 128;
constexpr size_t most_places = 1000;
/// No tensor counts as smaller than this, since a sum that should cancel leaves the rounding of its terms.
constexpr double least_scale = 1e-2;

/// Magnitudes above this are fill values, such as the -1e9 of a masked logit, and say nothing of the data's scale.
double outlier_limit(const Numbers& numbers) {
  std::vector<double> sample;
  const size_t step = (numbers.size() / 4096) | 1;
  for (size_t i = 0; i < numbers.size(); i += step) {
    if (numbers[i] != 0 && std::isfinite(numbers[i])) sample.push_back(std::abs(numbers[i]));
  }
  std::ranges::sort(sample);
  return 2e3 * std::max(1.0, sample.empty() ? 0 : sample[sample.size() / 10]);
}

}  // namespace

Numbers::Numbers(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::Float32 || dtype == DType::Complex64) {
    size_ = tensor.byte_size() / sizeof(float);
    float_store_ = std::make_unique_for_overwrite<float[]>(size_);
    tensor.copy_to({reinterpret_cast<char*>(float_store_.get()), tensor.byte_size()});
    floats_ = float_store_.get();
  } else if (is_float(dtype)) {
    double_store_ = tensor.doubles();
    doubles_ = double_store_.data();
    size_ = double_store_.size();
  } else {
    if (is_plain(dtype)) {
      int_store_ = tensor.ints();
    } else if (dtype == DType::String) {
      for (const std::string& text : tensor.strings()) {
        int_store_.push_back(static_cast<int64_t>(std::hash<std::string>()(text)));
      }
    } else {
      for (const char byte : tensor.bytes()) int_store_.push_back(byte);
    }
    ints_ = int_store_.data();
    size_ = int_store_.size();
  }
}

bool Numbers::is_zero(size_t first, size_t count) const {
  static constexpr std::array<float, block> zeros{};
  for (size_t at = first, end = first + count; at < end; at += block) {
    const size_t length = std::min(block, end - at);
    if (floats_ && std::memcmp(floats_ + at, zeros.data(), length * sizeof(float)) == 0) continue;
    for (size_t i = at; i < at + length; ++i) {
      if ((*this)[i] != 0) return false;
    }
  }
  return true;
}

double rounding_of(DType dtype) { return dtype == DType::BFloat16 ? 4e-2 : dtype == DType::Float16 ? 5e-3 : 1e-4; }

TensorComparator::TensorComparator(const Tensor& expected, const Tensor& actual, const Tolerances& tolerances,
                                   double rounding)
    : expected(expected), actual(actual), shape_(expected.shape()), given_(tolerances), rounding_(rounding) {}

// Rounding errors follow the size of the terms that were summed, not that of the result, so the absolute tolerance
// follows the largest values. One tensor may hold coordinates beside probabilities: each slice has a scale of its own.
void TensorComparator::find_scales() const {
  constexpr size_t least_slice = 4;
  size_t stride = expected.size();
  for (const size_t size : shape_) {
    stride /= size;
    if (size > 1 && stride > 0 && expected.size() / size >= least_slice) {
      slices_.push_back({stride, std::vector<double>(size)});
    }
  }
  const double limit = outlier_limit(expected);
  largest_ = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double value = expected[i], magnitude = value < 0 ? -value : value;
    if (!(magnitude > 0 && magnitude <= limit)) continue;
    largest_ = std::max(*largest_, magnitude);
    if (magnitude <= 1) continue;
    for (Slices& axis : slices_) {
      double& largest = axis.largest[i / axis.stride % axis.largest.size()];
      largest = std::max(largest, magnitude);
    }
  }
}

double TensorComparator::scale(size_t expected_at) const {
  if (!largest_) find_scales();
  double scale = *largest_;
  for (const Slices& axis : slices_) {
    scale = std::min(scale, std::max(1.0, axis.largest[expected_at / axis.stride % axis.largest.size()]));
  }
  return std::max(scale, least_scale);
}

double TensorComparator::allowance(size_t expected_at) const {
  const double rounding = expected.is_exact() ? 0 : rounding_;
  const double absolute = given_.atol ? *given_.atol : rounding > 0 ? rounding * scale(expected_at) : 0;
  return absolute + given_.rtol.value_or(rounding) * std::abs(expected[expected_at]);
}

bool TensorComparator::accepts(size_t expected_at, size_t actual_at) const {
  const double want = expected[expected_at], got = actual[actual_at], error = std::abs(got - want);
  if (expected.is_exact() && actual.is_exact()) {
    // Integers past 2^53 may be equal as doubles.
    return expected.integer(expected_at) == actual.integer(actual_at) || std::max(error, 1.0) <= allowance(expected_at);
  }
  if (!std::isfinite(want) || !std::isfinite(got)) return want == got || (std::isnan(want) && std::isnan(got));
  if (!given_.atol && !expected.is_exact() &&
      error <= rounding_ * least_scale + given_.rtol.value_or(rounding_) * std::abs(want)) {
    return true;
  }
  return error <= allowance(expected_at);
}

bool TensorComparator::agree(size_t expected_at, size_t actual_at, size_t count) const {
  const bool exact = expected.is_exact();
  for (size_t start = 0; start < count; start += block) {
    const size_t length = std::min(block, count - start);
    if (length == block && expected.is_zero(expected_at + start, block) && actual.is_zero(actual_at + start, block)) {
      continue;
    }
    for (size_t i = start; i < start + length; ++i) {
      if (!exact && expected[expected_at + i] == actual[actual_at + i]) continue;
      if (!accepts(expected_at + i, actual_at + i)) return false;
    }
  }
  return true;
}

void TensorComparator::measure(size_t expected_at, size_t actual_at, size_t count, Errors& errors,
                               std::vector<size_t>* differing) const {
  const bool exact = expected.is_exact();
  errors.elements += count;
  for (size_t start = 0; start < count; start += block) {
    const size_t length = std::min(block, count - start);
    if (expected.is_zero(expected_at + start, length) && actual.is_zero(actual_at + start, length)) continue;
    for (size_t i = start; i < start + length; ++i) {
      const double want = expected[expected_at + i], got = actual[actual_at + i];
      const double magnitude = __builtin_fabs(want), error = __builtin_fabs(got - want);
      const bool finite = __builtin_isfinite(error) != 0;
      if ((exact || want != got) && !accepts(expected_at + i, actual_at + i)) {
        ++errors.differing;
        errors.non_finite += finite ? 0 : 1;
        if (differing && differing->size() < most_places) differing->push_back(expected_at + i);
      }
      if (!finite) {
        errors.both_nan += std::isnan(want) && std::isnan(got) ? 1 : 0;
        continue;
      }
      if (magnitude > errors.largest) errors.largest = magnitude;
      if (error > errors.max_absolute) errors.max_absolute = error;
      if (magnitude > 0 && error > errors.max_relative * magnitude) errors.max_relative = error / magnitude;
      errors.expected_squares += want * want;
      errors.actual_squares += got * got;
      errors.products += want * got;
    }
  }
}

Errors TensorComparator::measure_all(std::vector<size_t>* differing) const {
  Errors errors;
  measure(0, 0, expected.size(), errors, differing);
  return errors;
}

std::string brief(double number) {
  std::array<char, 32> text{};
  const int digits = std::abs(number) >= 999.5 && std::abs(number) < 1e6 ? 6 : 3;
  if (digits == 6) number = std::round(number);
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), number, std::chars_format::general, digits).ptr};
}

std::string explain(const Errors& errors) {
  if (errors.non_finite > 0) {
    return cat(errors.non_finite, " of ", errors.elements, " elements are NaN or infinite on one side only");
  }
  std::string size = cat("off by up to ", brief(errors.max_absolute), " on values up to ", brief(errors.largest));
  if (errors.differing == 0) return size;
  const double squared_error = errors.expected_squares + errors.actual_squares - 2 * errors.products;
  const double relative = std::sqrt(std::max(squared_error, 0.0) / errors.expected_squares);
  if (errors.differing * 10 < errors.elements) {
    return cat(size, ", in only ", errors.differing, " of ", errors.elements, " elements");
  }
  if (errors.elements < 16) return size;
  if (relative < 2e-3) return cat(size, ": more than rounding, and about what float16 costs");
  if (relative < 0.1) return cat(size, ": far more than rounding, and about what int8 quantization costs");
  return errors.cosine() > 0.9999 ? cat(size, ": the same pattern at another scale") : size;
}

}  // namespace verify
}  // namespace onnxcut
