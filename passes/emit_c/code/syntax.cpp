#include "emit_c/code/syntax.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

namespace onnxcut::emit {
namespace {

bool is_letter_or_digit(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9'); }

/// The keywords of both languages, and the lower-case macros that compilers and standard headers define.
bool is_reserved(const std::string& word) {
  constexpr std::string_view words =
      " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class co_await co_return "
      "co_yield compl complex concept const const_cast consteval constexpr constinit continue decltype default delete "
      "do double dynamic_cast else enum errno explicit export extern false far float for friend goto i386 if imaginary "
      "inline int interface linux long math_errhandling mips mutable namespace near new noexcept noreturn not not_eq "
      "nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short "
      "signed sizeof small sparc static static_assert static_cast stderr stdin stdout struct sun switch template this "
      "thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void "
      "volatile while xor xor_eq ";
  return word.ends_with("_t") || words.find(cat(' ', word, ' ')) != std::string_view::npos;
}

std::string integer_literal(int64_t number) { return number == INT64_MIN ? "INT64_MIN" : cat(number); }

}  // namespace

std::string grouped(const std::string& expression) {
  bool is_tight = !expression.starts_with('-') && !expression.starts_with('!');
  int open = 0;
  for (size_t i = 0; i < expression.size(); ++i) {
    const char c = expression[i];
    open += (c == '(' || c == '[' ? 1 : 0) - (c == ')' || c == ']' ? 1 : 0);
    const bool ends_cast = c == ')' && expression.front() == '(' && i + 1 < expression.size();
    if (open == 0 && (c == ' ' || ends_cast)) is_tight = false;
  }
  return is_tight ? expression : cat('(', expression, ')');
}

std::string substitute(std::string_view pattern, const Texts& operands) {
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '$') {
      text += pattern[i];
      continue;
    }
    const std::string_view rest = pattern.substr(++i + 1);
    const bool is_argument =
        (text.ends_with('(') || text.ends_with(", ")) && (rest.starts_with(')') || rest.starts_with(','));
    const std::string& operand = operands.at(pattern[i] - '0');
    // After a binary operator or "?", a negative number needs none.
    const bool is_signed_word = text.ends_with(' ') && operand.find_first_of(" (") == std::string::npos;
    text += is_argument || is_signed_word || pattern.size() == 2 ? operand : grouped(operand);
  }
  return text;
}

std::string indented(std::string_view lines) {
  std::string text;
  for (const auto line : std::views::split(lines, '\n')) {
    if (!line.empty()) text += cat("  ", std::string_view(line.begin(), line.end()), '\n');
  }
  return text;
}

std::string block(std::string_view head, std::string_view body) { return cat(head, " {\n", indented(body), '}'); }

std::string identifier(std::string_view name) {
  constexpr size_t longest = 48;
  std::string word;
  for (const char c : lowercase(name)) {
    if (is_letter_or_digit(c) || (!word.empty() && word.back() != '_')) word += is_letter_or_digit(c) ? c : '_';
  }
  word.resize(std::min(word.size(), longest));
  if (word.ends_with('_')) word.pop_back();
  if (word.empty()) return "tensor";
  return word.front() <= '9' || is_reserved(word)
             ? cat(word.front() <= '9' ? "t" : "the_", word, word.ends_with("_t") ? "0" : "")
             : word;
}

std::string comment(std::string_view text) {
  std::string safe(text.substr(0, 400));
  const auto is_unsafe = [](char c) {
    return !is_letter_or_digit(c) && std::string_view(" _./:,;'-+=[]()").find(c) == std::string_view::npos;
  };
  std::ranges::replace_if(safe, is_unsafe, '_');
  return cat("/* ", safe, " */");
}

void collect_identifiers(std::string_view code, std::set<std::string, std::less<>>& identifiers) {
  const auto is_in_word = [](char c) { return is_letter_or_digit(c) || c == '_'; };
  while (!code.empty()) {
    size_t length = std::ranges::find_if_not(code, is_in_word) - code.begin();
    if (length > 0 && code.front() > '9') identifiers.emplace(code.substr(0, length));
    // The members of the structs of inputs and outputs have the user's names, which may be anything's.
    if (code.front() == '.') length = std::ranges::find_if_not(code.substr(1), is_in_word) - code.begin();
    if (code.starts_with("/*")) length = code.find("*/", 2) + 2;
    code.remove_prefix(std::max<size_t>(length, 1));
  }
}

// Integers are computed in int64_t, which cannot hold every uint64_t.
bool has_c_type(DType dtype) { return is_plain(dtype) && dtype != DType::BFloat16 && dtype != DType::UInt64; }

std::string c_type(DType dtype) {
  if (is_float(dtype)) return dtype == DType::Float64 ? "double" : "float";
  return dtype == DType::Bool ? "uint8_t" : cat(dtype, "_t");
}

std::string port_type(DType dtype) { return c_type(dtype == DType::Float16 ? DType::UInt16 : dtype); }

std::string literal(double number, DType dtype) {
  if (!is_float(dtype)) return integer_literal(static_cast<int64_t>(number));
  if (std::isnan(number)) return "NAN";
  if (std::isinf(number)) return number < 0 ? "-INFINITY" : "INFINITY";
  const bool is_double = dtype == DType::Float64;
  const std::string digits = is_double ? cat(number) : cat(static_cast<float>(number));
  return cat(digits, digits.find_first_of(".e") == std::string::npos ? ".0" : "", is_double ? "" : "f");
}

Texts literals(const Tensor& tensor) {
  Texts texts;
  if (is_float(tensor.dtype())) {
    for (const double number : tensor.doubles()) texts.push_back(literal(number, tensor.dtype()));
  } else {
    std::ranges::transform(tensor.ints(), std::back_inserter(texts), integer_literal);
  }
  return texts;
}

std::string for_type(std::string_view pattern, DType dtype) {
  std::string text(pattern);
  if (dtype == DType::Float64) std::erase(text, '#');
  std::ranges::replace(text, '#', 'f');
  return text;
}

std::string accumulated(std::string_view how, DType dtype, const std::string& total, const std::string& term) {
  static const std::map<std::string_view, std::pair<std::string_view, std::string_view>> patterns{
      {"add", {"$0 + $1", "($2)add($0, $1)"}},
      {"mul", {"$0 * $1", "($2)multiply($0, $1)"}},
      {"max", {"at_least#($0, $1)", "($2)(is_less($0, $1) ? $1 : $0)"}},
      {"min", {"at_most#($0, $1)", "($2)(is_less($1, $0) ? $1 : $0)"}}};
  const auto& [for_floats, for_integers] = patterns.at(how);
  return substitute(is_float(dtype) ? for_type(for_floats, dtype) : for_integers, {total, term, c_type(dtype)});
}

std::string neutral_element(std::string_view how, DType dtype) {
  if (how == "add" || how == "mul") return how == "add" ? "0" : "1";
  const bool is_max = how == "max";
  if (is_float(dtype)) return is_max ? "-INFINITY" : "INFINITY";
  if (dtype == DType::Bool) return is_max ? "0" : "1";
  if (!is_signed(dtype)) return is_max ? "0" : cat("UINT", bit_width(dtype), "_MAX");
  return cat("INT", bit_width(dtype), is_max ? "_MIN" : "_MAX");
}

}  // namespace onnxcut::emit
