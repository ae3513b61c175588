#include <re2/re2.h>

#include "onnxcut/base/error.h"
#include "onnxcut/recipe/select.h"

namespace onnxcut {

struct NamePattern::Compiled {
  explicit Compiled(std::string_view pattern) : regex(pattern, RE2::Quiet) {}
  RE2 regex;
};

std::optional<NamePattern> NamePattern::parse(std::string_view text) {
  constexpr std::string_view prefix = "re:";
  if (!text.starts_with(prefix)) return std::nullopt;
  NamePattern pattern;
  pattern.compiled_ = std::make_shared<const Compiled>(text.substr(prefix.size()));
  const RE2& regex = pattern.compiled_->regex;
  if (!regex.ok())
    throw InputError(quote(text), " is not a regular expression: ", printable(regex.error()),
                     regex.error_code() == RE2::ErrorRepeatArgument ? "; write .* for any text" : "");
  return pattern;
}

bool NamePattern::matches(std::string_view name) const { return RE2::PartialMatch(name, compiled_->regex); }

std::string NamePattern::replace(std::string name, std::string replacement) const {
  static const RE2 dollar_group(R"(\$(\d))");
  RE2::GlobalReplace(&replacement, dollar_group, R"(\\\1)");
  std::string reason;
  if (!compiled_->regex.CheckRewriteString(replacement, &reason)) {
    throw InputError(quote(replacement), " is not a valid replacement for this pattern: ", printable(reason));
  }
  RE2::GlobalReplace(&name, compiled_->regex, replacement);
  return name;
}

}  // namespace onnxcut
