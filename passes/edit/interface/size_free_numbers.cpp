#include "edit/interface/size_free_numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace onnxcut {
namespace {

/// Up to the rounding of float16.
bool is_near(double number, double other) { return std::abs(number / other - 1) < 5e-4; }

bool is_epsilon(double number) {
  return number < 2e-5 && is_near(number, std::pow(10.0, std::round(std::log10(number))));
}

/// The range of a byte, or half of it.
bool is_pixel_level(double number) {
  return number == 255 || number == 127.5 || is_near(1 / number, 255) || is_near(1 / number, 127.5);
}

/// Of HardSwish, and of GELU and its two approximations.
bool is_in_activation(double number) {
  using std::numbers::sqrt2;
  const auto is_it = [number](double other) { return is_near(number, other); };
  return std::ranges::count(std::array{0.5, 1.0, 2.0, 3.0, 6.0}, number) > 0 ||
         std::ranges::any_of(std::array{1.0 / 6, sqrt2, 1 / sqrt2, sqrt2 * std::numbers::inv_sqrtpi, 0.044715, 1.702},
                             is_it);
}

}  // namespace

bool is_size_free(double number, bool is_factor, Place place, const std::set<int64_t>& old_sizes) {
  constexpr double endless = 1e9;
  number = std::abs(number);
  if (place == Place::PerSample || number == 0 || number >= endless) return true;
  if (place == Place::Sizes) return number == 1 || (number == 2 && is_factor);
  // A factor of 1 is the ratio of two sizes that were equal.
  if (!is_factor && (number == 1 || is_epsilon(number))) return true;
  if (place == Place::BeforeLayers) return is_pixel_level(number) || is_in_activation(number);
  const auto is_about_a_byte = [](int64_t size) { return std::abs(size - 255) <= 1 || std::abs(size - 510) <= 2; };
  return is_pixel_level(number) && std::ranges::none_of(old_sizes, is_about_a_byte);
}

bool look_trained(const std::vector<double>& numbers) {
  if (std::ranges::any_of(numbers, [](double number) { return std::isnan(number); })) return false;
  const size_t distinct = std::set(numbers.begin(), numbers.end()).size();
  return distinct > 2 && 2 * distinct > numbers.size();
}

}  // namespace onnxcut
