#include "analysis/size_formula.h"

#include <algorithm>
#include <charconv>

namespace onnxcut {
namespace {

std::optional<Dim> factor_of(std::string_view word, const std::map<std::string, Dim>& sizes) {
  word.remove_prefix(std::min(word.size(), word.find_first_not_of(' ')));
  word = word.substr(0, word.find_last_not_of(' ') + 1);
  int32_t number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error == std::errc() && end == word.data() + word.size()) return number;
  const auto size = sizes.find(std::string(word));
  return size == sizes.end() ? std::nullopt : std::optional(size->second);
}

}  // namespace

std::optional<Dim> evaluate_size_formula(std::string_view name, const std::map<std::string, Dim>& sizes) try {
  constexpr std::string_view operators = "+-*";
  if (name.find_first_of(operators) == std::string_view::npos) return std::nullopt;
  Dim sum = 0, term = 1;
  for (size_t start = 0; start <= name.size();) {
    const size_t end = std::min(name.size(), name.find_first_of(operators, start));
    const std::optional<Dim> factor = factor_of(name.substr(start, end - start), sizes);
    if (!factor) return std::nullopt;
    term = term * *factor;
    const char next = end < name.size() ? name[end] : '+';
    if (next != '*') {
      sum = sum + term;
      term = next == '-' ? -1 : 1;
    }
    start = end + 1;
  }
  return sum;
} catch (const DimOverflow&) {
  return std::nullopt;
}

}  // namespace onnxcut
