#include "onnxcut/base/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <charconv>
#include <numeric>
#include <utility>

namespace onnxcut {
namespace {

template <class Float>
std::string shortest(Float number) {
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), number).ptr};
}

// The length of the character that starts `text`, or 0 where a terminal might obey it or not understand it.
size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const unsigned char next : text.substr(1, length - 1)) {
    if ((next & 0xc0U) != 0x80) return 0;
    code = code << 6U | (next & 0x3fU);
  }
  constexpr std::array<char32_t, 3> least = {0xa0, 0x800, 0x10000};
  const bool reorders_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool is_character = code >= least.at(length - 2) && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) &&
                            (code & 0xfffeU) != 0xfffe;
  return is_character && !reorders_text ? length : 0;
}

std::string escaped(std::string_view text, std::string_view also) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    const size_t length = harmless_length(text);
    const auto byte = static_cast<unsigned char>(text[0]);
    if (also.find(text[0]) != std::string_view::npos) result += '\\';
    result += length > 0 ? std::string(text.substr(0, length)) : cat("\\x", digits[byte / 16], digits[byte % 16]);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (letter == b[j] ? 0 : 1)});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

}  // namespace

std::string to_string(double number) { return shortest(number); }
std::string to_string(float number) { return shortest(number); }

std::string lowercase(std::string_view text) {
  std::string result(text);
  // std::tolower follows the locale, which a program that embeds us may have set.
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string printable(std::string_view text) { return escaped(text, {}); }

std::string quote(std::string_view name) { return cat('\'', printable(name), '\''); }

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("_-+./:,=@%").find(char(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  if (printable(word) != word) return cat("$'", escaped(word, "\\'"), '\'');
  std::string result = "'";
  for (const char letter : word) result += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return result + '\'';
}

std::vector<std::string> nearest(std::string_view name, const std::vector<std::string>& candidates, size_t most) {
  constexpr size_t longest_compared = 256;
  const std::string wanted = lowercase(name.substr(0, longest_compared));
  const size_t tolerance = std::max<size_t>(2, wanted.size() / 3);
  std::vector<std::pair<size_t, std::string_view>> ranked;
  for (const std::string& candidate : candidates) {
    const std::string text = lowercase(std::string_view(candidate).substr(0, longest_compared));
    const size_t gap = std::max(text.size(), wanted.size()) - std::min(text.size(), wanted.size());
    const size_t distance = gap <= tolerance ? edit_distance(wanted, text) : gap;
    const bool is_part = wanted.size() > 2 && text.find(wanted) != std::string::npos;
    if (!text.empty() && (distance <= tolerance || is_part)) ranked.emplace_back(distance, candidate);
  }
  std::ranges::sort(ranked);
  ranked.erase(std::ranges::unique(ranked).begin(), ranked.end());
  std::vector<std::string> best;
  for (size_t i = 0; i < std::min(most, ranked.size()); ++i) best.emplace_back(ranked[i].second);
  return best;
}

std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates) {
  std::vector<std::string> names = nearest(name, candidates);
  std::ranges::transform(names, names.begin(), quote);
  return names.empty() ? "" : cat("; did you mean ", join(names, " or "), '?');
}

}  // namespace onnxcut
