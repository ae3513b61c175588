#pragma once

#include <cstdint>

namespace onnxcut::verify {

/// SplitMix64. The standard library's distributions give other numbers on each platform.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  [[gnu::always_inline]] uint64_t bits() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  double uniform(double low, double high) { return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53; }

  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(bits() % static_cast<uint64_t>(high - low + 1));
  }

  /// A bell curve of mean 0 and variance 1, without outliers: the sum of three uniform numbers.
  double normal() {
    const uint64_t z = bits(), mask = (1 << 21) - 1;
    return static_cast<double>((z & mask) + ((z >> 21) & mask) + ((z >> 42) & mask)) * 0x1p-20 - 3;
  }

 private:
  uint64_t state_;
};

}  // namespace onnxcut::verify
