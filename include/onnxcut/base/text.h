#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxcut {

/// The shortest text that reads back as the same number.
std::string to_string(double number);
std::string to_string(float number);

/// Joins strings, numbers and anything that has a `to_string`.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<class Part>(const Part& part) {
    if constexpr (std::convertible_to<Part, std::string_view> || std::same_as<Part, char>) {
      text += part;
    } else if constexpr (std::integral<Part>) {
      text += std::to_string(part);
    } else {
      text += to_string(part);
    }
  };
  (append(parts), ...);
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += cat(before, item);
    before = separator;
  }
  return text;
}

/// With ASCII letters in lower case.
std::string lowercase(std::string_view text);

/// Users' text with control characters and invalid UTF-8 escaped, so that a terminal shows it as text.
std::string printable(std::string_view text);

/// A user's name for a message: printable, in single quotes.
std::string quote(std::string_view name);

/// One word of a POSIX shell command that is offered for pasting.
std::string shell_word(std::string_view word);

/// The candidates that `name` may be a misspelling of, best first.
std::vector<std::string> nearest(std::string_view name, const std::vector<std::string>& candidates, size_t most = 3);

/// "; did you mean 'a' or 'b'?", or nothing where no candidate is near.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace onnxcut
