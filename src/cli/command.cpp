#include "cli/command.h"

#include <charconv>

#include "onnxcut/base/error.h"

namespace onnxcut::cli {
namespace {

template <class Number>
std::optional<Number> parse(const Invocation& call, std::string_view option, std::string_view wanted) {
  if (!call.has(option)) return std::nullopt;
  const std::string text = call.text(option);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size())
    throw InputError(option, " takes ", wanted, ", not ", quote(text));
  return number;
}

}  // namespace

bool Invocation::has(std::string_view option) const { return values.contains(option); }

std::string Invocation::text(std::string_view option) const {
  const std::vector<std::string> all = texts(option);
  return all.empty() ? "" : all.back();
}

std::vector<std::string> Invocation::texts(std::string_view option) const {
  const auto found = values.find(option);
  return found == values.end() ? std::vector<std::string>{} : found->second;
}

std::optional<int64_t> Invocation::integer(std::string_view option) const {
  return parse<int64_t>(*this, option, "an integer");
}
std::optional<double> Invocation::number(std::string_view option) const {
  return parse<double>(*this, option, "a number");
}

}  // namespace onnxcut::cli
