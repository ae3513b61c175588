#include "recipe/validate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "base/messages.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/recipe/select.h"

namespace onnxcut {
namespace {

std::string describe(Kind kind) {
  switch (kind) {
    case Kind::Flag: return "true or false";
    case Kind::Integer: return "an integer";
    case Kind::Number: return "a number";
    case Kind::Text: return "text";
    case Kind::Path: return "a path";
    case Kind::Code: return "text, or a list of lines";
    case Kind::Dtype: return "an element type";
    case Kind::Integers: return "integers";
    case Kind::Numbers: return "numbers";
    case Kind::Texts: return "texts";
    case Kind::Rules: return "rule names";
    case Kind::Tensor: return "a tensor";
    case Kind::Tensors: return "tensors";
    case Kind::Node: return "a node";
    case Kind::Nodes: return "nodes";
    case Kind::Any: break;
  }
  return "any value";
}

class Validator {
 public:
  Validator(const Parameter& parameter, const Catalog& catalog, const std::string& folder)
      : parameter_(parameter), catalog_(catalog), folder_(folder) {}

  Datum whole(const Datum& value) const {
    switch (parameter_.kind) {
      case Kind::Flag: return as_flag(value) ? Datum(*as_flag(value)) : refuse(value);
      case Kind::Integer: return integer(value);
      case Kind::Number: return number(value);
      case Kind::Text: return choice(value);
      case Kind::Path: return resolve_path(folder_, text(value));
      case Kind::Code: return code(value);
      case Kind::Dtype: return dtype(value);
      case Kind::Integers: return each(value, &Validator::integer);
      case Kind::Numbers: return each(value, &Validator::number);
      case Kind::Texts: return each(value, &Validator::choice);
      case Kind::Rules: return each(value, &Validator::rule);
      case Kind::Tensor:
      case Kind::Tensors: return each(value, &Validator::tensor_selector);
      case Kind::Node:
      case Kind::Nodes: return each(value, &Validator::node_selector);
      case Kind::Any: break;
    }
    return value;
  }

 private:
  [[noreturn]] Datum refuse(const Datum& value) const {
    throw InputError("takes ", describe(parameter_.kind), ", not ", excerpt(value));
  }

  Datum each(const Datum& value, Datum (Validator::*check)(const Datum&) const) const {
    Datum::List items = value.items();
    for (Datum& item : items) item = (this->*check)(item);
    return items;
  }

  Datum number(const Datum& value) const {
    const std::optional<double> number = value.number();
    if (!number) refuse(value);
    const std::optional<double>& low = parameter_.minimum;
    const std::optional<double>& high = parameter_.maximum;
    if (low && *number < *low) throw InputError("must be at least ", *low, ", not ", excerpt(value));
    if (high && *number > *high) throw InputError("must be at most ", *high, ", not ", excerpt(value));
    return *number;
  }

  Datum integer(const Datum& value) const {
    const double real = *number(value).as<double>();
    if (value.as<int64_t>()) return value;
    if (real != std::floor(real) || std::abs(real) >= 0x1p63) refuse(value);
    return static_cast<int64_t>(real);
  }

  std::string text(const Datum& value) const {
    // Exporters number their tensors, and --set cannot tell such a name from a number.
    if (const auto* whole = value.as<int64_t>()) return cat(*whole);
    if (!value.as<std::string>()) refuse(value);
    return *value.as<std::string>();
  }

  Datum choice(const Datum& value) const {
    const std::string given = text(value);
    if (parameter_.choices.empty()) return given;
    for (const std::string& choice : parameter_.choices) {
      if (lowercase(choice) == lowercase(given)) return choice;
    }
    throw InputError("cannot be ", quote(given), suggest(given, parameter_.choices));
  }

  Datum code(const Datum& value) const {
    std::vector<std::string> lines;
    for (const Datum& line : value.items()) lines.push_back(text(line));
    return join(lines, "\n");
  }

  Datum dtype(const Datum& value) const {
    const std::string name = text(value);
    if (parse_dtype(name).value_or(DType::Undefined) != DType::Undefined) return name;
    std::vector<std::string> names;
    for (int code = 1; code <= static_cast<int>(DType::BFloat16); ++code) names.push_back(to_string(DType{code}));
    throw InputError("there is no element type ", quote(name), suggest(name, names));
  }

  Datum rule(const Datum& value) const {
    const std::string name = text(value);
    std::vector<std::string> names = catalog_.lowerings;
    for (const Rule& rule : catalog_.rules) names.push_back(rule.name);
    if (std::ranges::count(names, name) > 0) return name;
    const std::string near = did_you_mean(name, names);
    const std::string reason = cat("there is no rule ", quote(name), near);
    if (!near.empty()) throw InputError(reason);
    throw Remediable<InputError>(reason, "This lists the rules", remedy::ListRules{});
  }

  Datum tensor_selector(const Datum& value) const {
    check_selector(value, Selects::Tensors);
    return value;
  }

  Datum node_selector(const Datum& value) const {
    check_selector(value, Selects::Nodes);
    return value;
  }

  const Parameter& parameter_;
  const Catalog& catalog_;
  const std::string& folder_;
};

}  // namespace

std::string describe(const Parameter& parameter) {
  return parameter.by_name ? "an object: for each name, " + describe(parameter.kind) : describe(parameter.kind);
}

std::optional<bool> as_flag(const Datum& value) {
  if (const auto* flag = value.as<bool>()) return *flag;
  const std::string word = value.as<std::string>() ? lowercase(*value.as<std::string>()) : "";
  return word == "true" || word == "false" ? std::optional(word == "true") : std::nullopt;
}

bool is_selector(Kind kind) {
  return kind == Kind::Tensor || kind == Kind::Tensors || kind == Kind::Node || kind == Kind::Nodes;
}

Datum split_list(const Parameter& parameter, const Datum& setting) {
  const auto* text = setting.as<std::string>();
  const std::array lists{Kind::Texts, Kind::Rules, Kind::Tensors, Kind::Nodes};
  if (!text || text->empty() || parameter.by_name || std::ranges::count(lists, parameter.kind) == 0) return setting;
  const auto is_pattern = [](const std::string& item) { return item.starts_with("re:") || item.starts_with("op:re:"); };
  std::vector<std::string> items;
  for (const auto range : std::views::split(*text, ',')) {
    const std::string piece(range.begin(), range.end());
    std::string item = piece.substr(std::min(piece.find_first_not_of(' '), piece.size()));
    // The comma in "re:a{1,2}" belongs to the pattern.
    if (!items.empty() && is_pattern(items.back()) && !item.starts_with("re:") && !item.starts_with("op:")) {
      items.back() += ',' + piece;
    } else {
      items.push_back(std::move(item));
    }
  }
  return Datum::list_of(items);
}

Datum validate(const Parameter& parameter, const Datum& argument, const Catalog& catalog, const std::string& folder) {
  const Validator validator(parameter, catalog, folder);
  if (!parameter.by_name) return validator.whole(argument);
  if (!argument.as<Datum::Map>()) throw InputError("takes an object, not ", excerpt(argument));
  Datum::Map entries = *argument.as<Datum::Map>();
  for (Datum::Entry& entry : entries) {
    entry.value = in_place(quote(entry.key), [&] { return validator.whole(entry.value); });
  }
  return entries;
}

void check_version(const Datum& document, int64_t supported) {
  const Datum* version = document.find("version");
  if (!version || version->number() == supported) return;
  if (version->number() > supported) {
    throw InputError("'version' ", excerpt(*version), " is newer than this onnxcut, which reads version ", supported);
  }
  throw InputError("'version' must be ", supported, ", not ", excerpt(*version));
}

const Datum::Map& check_keys(const Datum& object, const std::vector<std::string>& keys) {
  const auto* entries = object.as<Datum::Map>();
  if (!entries) throw InputError("expected an object, not ", excerpt(object));
  for (const auto& [key, value] : *entries) {
    if (std::ranges::count(keys, key) == 0) throw InputError("unknown key ", quote(key), suggest(key, keys));
  }
  return *entries;
}

std::string excerpt(const Datum& datum) {
  constexpr size_t longest = 120;
  const std::string json = to_json(datum, -1);
  return json.size() > longest ? json.substr(0, longest) + "..." : json;
}

std::string resolve_path(const std::string& folder, const std::string& path) {
  if (path.find('\0') != std::string::npos) throw InputError(quote(path), " is not a valid path");
  if (folder.empty() || path.starts_with('/')) return path;
  return cat(folder, folder.ends_with('/') ? "" : "/", path);
}

}  // namespace onnxcut
