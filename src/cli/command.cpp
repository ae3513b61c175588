#include "cli/command.h"

namespace onnxcut::cli {

bool Invocation::has(std::string_view option) const { return values.contains(option); }

std::string Invocation::text(std::string_view option) const {
  const std::vector<std::string> all = texts(option);
  return all.empty() ? "" : all.back();
}

std::vector<std::string> Invocation::texts(std::string_view option) const {
  const auto found = values.find(option);
  return found == values.end() ? std::vector<std::string>{} : found->second;
}

// The parser puts an empty word between two groups.
std::vector<std::vector<std::string>> Invocation::groups(std::string_view option) const {
  std::vector<std::vector<std::string>> groups;
  for (const std::string& word : texts(option)) {
    const bool separates = word.empty() && !groups.empty();
    if (separates || groups.empty()) groups.emplace_back();
    if (!separates) groups.back().push_back(word);
  }
  return groups;
}

std::optional<int64_t> Invocation::integer(std::string_view option) const {
  const auto found = numbers.find(option);
  return found == numbers.end() ? std::nullopt : std::optional(std::get<int64_t>(found->second));
}

std::optional<double> Invocation::number(std::string_view option) const {
  const auto found = numbers.find(option);
  return found == numbers.end() ? std::nullopt : std::optional(std::get<double>(found->second));
}

}  // namespace onnxcut::cli
