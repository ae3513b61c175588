// Reads target files.
#include <algorithm>
#include <charconv>
#include <filesystem>

#include "base/mapped_file.h"
#include "base/messages.h"
#include "legalize/format.h"
#include "legalize/legalize.h"
#include "recipe/validate.h"

namespace onnxcut {
namespace {

using legalization::limit_parameters;
using legalization::target_parameters;

constexpr int64_t target_version = 1;
constexpr size_t max_extends_depth = 16;

/// What is handed down from one file to the one that it extends.
struct Reading {
  std::string release;
  size_t depth = 0;
};

Target find_target(const std::string& name_or_path, const std::string& folder, const Reading& reading);

/// The object's values, checked as a step's arguments are.
Arguments read_object(const Datum& object, const std::vector<Parameter>& parameters) {
  std::vector<std::string> keys;
  for (const Parameter& parameter : parameters) keys.push_back(parameter.name);
  check_keys(object, keys);
  Datum::Map entries;
  for (const Parameter& parameter : parameters) {
    const Datum* given = object.find(parameter.name);
    if (!given || given->is_null()) continue;
    entries.push_back(
        {parameter.name, in_place(quote(parameter.name), [&] { return validate(parameter, *given, {}, {}); })});
  }
  return Arguments(std::move(entries));
}

std::vector<DType> read_types(const Arguments& arguments) {
  if (arguments.has("types") && arguments.texts("types").empty())
    throw InputError("'types' is empty; leave it out to allow any");
  std::vector<DType> types;
  for (const std::string& name : arguments.texts("types")) {
    const Datum checked = in_place("'types'", [&] { return validate({.kind = Kind::Dtype}, name, {}, {}); });
    types.push_back(parse_dtype(*checked.as<std::string>()).value());
  }
  return types;
}

/// A standard operator's type as ONNX spells it. A name with a domain stays as it is.
std::string operator_key(const std::string& written) {
  constexpr std::string_view default_domain = "ai.onnx.";
  const bool names_default_domain =
      written.starts_with(default_domain) && written.rfind('.') + 1 == default_domain.size();
  std::string type = names_default_domain ? written.substr(default_domain.size()) : written;
  if (type.find('.') != std::string::npos || parse_op(type) != Op::Other) return type;
  const std::vector<std::string> standard = legalization::standard_operator_names();
  const auto found = std::ranges::find(standard, lowercase(type), lowercase);
  if (found != standard.end()) return *found;
  const std::string near = did_you_mean(type, standard);
  throw InputError("there is no such standard operator",
                   near.empty() ? "; write another domain's as domain.Type" : near);
}

/// The items of an argument that must be a list, if it is given.
Datum::List list_in(const Arguments& given, const std::string& name) {
  if (!given.has(name)) return {};
  if (!given.datum(name).as<Datum::List>())
    throw InputError(quote(name), " takes a list, not ", excerpt(given.datum(name)));
  return given.datum(name).items();
}

InputLimits read_input(const Datum& written) {
  if (const bool* allowed = written.as<bool>()) return {.allowed = *allowed};
  const Arguments given = read_object(written, legalization::input_parameters());
  return {.constant = given.flag("constant"),
          .types = read_types(given),
          .ranks = given.integers("ranks"),
          .value = given.has("value") ? std::optional(given.number("value")) : std::nullopt};
}

std::vector<OperatorForm> read_forms(const Arguments& limits) {
  std::vector<OperatorForm> forms;
  for (const Datum& written : list_in(limits, "forms")) {
    in_place("'forms'", [&] {
      const Arguments given = read_object(written, legalization::form_parameters());
      forms.push_back(
          {.attributes = given.entries("attributes"), .max_outputs = given.optional_integer("max_outputs")});
      std::ranges::transform(list_in(given, "inputs"), std::back_inserter(forms.back().inputs), read_input);
    });
  }
  if (limits.has("forms") && forms.empty()) throw InputError("'forms' is empty; leave it out to allow any");
  return forms;
}

OperatorLimits read_limits(const std::string& type, const Datum& written) {
  const Arguments given = read_object(written, limit_parameters(type));
  return {.network_only = given.flag("network_only"),
          .max_rank = given.optional_integer("max_rank"),
          .types = read_types(given),
          .forms = read_forms(given),
          .max_k = given.optional_integer("max_k"),
          .stable = !given.has("stable") || given.flag("stable"),
          .max_boxes = given.optional_integer("max_boxes"),
          .single_class = given.flag("single_class")};
}

void read_operators(const Datum::Map& entries, Target& target) {
  std::set<std::string> seen;
  for (const Datum::Entry& entry : entries) {
    in_place(cat("'ops': ", quote(entry.key)), [&] {
      const std::string type = operator_key(entry.key);
      if (!seen.insert(type).second) throw InputError(type, " is listed twice");
      const std::optional<bool> is_allowed = as_flag(entry.value);
      if (!is_allowed && !entry.value.as<Datum::Map>()) {
        throw InputError("takes {} or its limits to allow it, or false to take it away, not ", excerpt(entry.value));
      }
      if (is_allowed == false) {
        target.ops.erase(type);
      } else {
        target.ops[type] = is_allowed ? OperatorLimits{} : read_limits(type, entry.value);
      }
    });
  }
}

/// "10.3" is {10, 3}, and so is "10.3.0".
Ints numbers_of(const std::string& release) {
  Ints numbers;
  for (const char *at = release.data(), *end = at + release.size(); at <= end; ++at) {
    const auto [next, error] = std::from_chars(at, end, numbers.emplace_back());
    if (error != std::errc() || (next != end && *next != '.'))
      throw InputError("a release is written like 10.3, not ", quote(release));
    at = next;
  }
  while (!numbers.empty() && numbers.back() == 0) numbers.pop_back();
  return numbers;
}

/// The keys that a release may change.
void read_release(const Arguments& given, Target& target) {
  if (given.has("max_opset")) target.max_opset = given.integer("max_opset");
  read_operators(given.entries("ops"), target);
}

void read_releases(Datum::Map releases, const std::string& wanted, Target& target) {
  target.has_releases |= !releases.empty();
  std::ranges::sort(releases, {}, [](const Datum::Entry& entry) { return numbers_of(entry.key); });
  Target later;  // takes the changes that do not hold, which are checked all the same
  for (const Datum::Entry& entry : releases) {
    const bool holds = numbers_of(entry.key) <= numbers_of(wanted.empty() ? "0" : wanted);
    in_place(cat("'releases': ", quote(entry.key)), [&] {
      read_release(read_object(entry.value, legalization::release_parameters()), holds ? target : later);
    });
  }
}

/// All of a target file but its name and what it extends.
void apply_definition(const Datum& document, const std::string& release, Target& target) {
  const Arguments given = read_object(document, target_parameters());
  target.description = given.has("description") ? given.text("description") : "";
  if (given.has("dynamic_batch")) target.dynamic_batch = given.flag("dynamic_batch");
  if (given.has("static_shapes")) target.static_shapes = given.flag("static_shapes");
  if (given.has("post_processing")) target.post_processing = given.flag("post_processing");
  if (given.has("narrows_int64")) target.narrows_int64 = given.flag("narrows_int64");
  if (given.has("max_rank")) target.max_rank = given.integer("max_rank");
  if (given.has("types")) target.types = read_types(given);
  read_release(given, target);
  read_releases(given.entries("releases"), release, target);
  for (const std::string& workaround : given.texts("workarounds")) {
    if (std::ranges::count(target.workarounds, workaround) == 0) target.workarounds.push_back(workaround);
  }
  Datum::Map kept = *document.as<Datum::Map>();
  // These may hold paths, which do not belong in a saved model.
  std::erase_if(kept, [](const Datum::Entry& entry) { return entry.key == "extends" || entry.key == "$schema"; });
  target.definitions.emplace_back(kept);
  target.release = release;
}

Target parse_target(std::string_view json, const std::string& name, const std::string& folder, const Reading& reading) {
  const Datum document = parse_json(json);
  check_version(document, target_version);
  if (document.find("steps")) throw InputError("this is a recipe, and not a target");
  const Arguments given = read_object(document, target_parameters());
  Target target;
  if (given.has("extends")) {
    target = in_place("'extends'",
                      [&] { return find_target(given.text("extends"), folder, {reading.release, reading.depth + 1}); });
  } else if (!given.has("ops")) {
    throw InputError("'ops' is missing: list the allowed operators, or name a target in 'extends'");
  }
  target.name = given.has("name") ? given.text("name") : name;
  apply_definition(document, reading.release, target);
  return target;
}

Target read_target(const std::filesystem::path& path, const Reading& reading) {
  std::string json;
  MappedFile(path).read([&json](std::string_view bytes) { json = bytes.substr(0, max_recipe_bytes + 1); });
  return in_place(printable(path.native()),
                  [&] { return parse_target(json, path.stem(), path.parent_path(), reading); });
}

Target find_target(const std::string& name_or_path, const std::string& folder, const Reading& reading) {
  if (reading.depth > max_extends_depth)
    throw InputError("more than ", max_extends_depth, " targets extend each other; does one extend itself?");
  std::vector<std::string> names;
  for (const auto& [name, json] : builtin_targets()) {
    names.push_back(name);
    if (name != lowercase(name_or_path)) continue;
    Target target = parse_target(json, name, {}, reading);
    target.definitions = {Datum(name)};
    return target;
  }
  const std::filesystem::path path = resolve_path(folder, name_or_path);
  if (std::error_code error; name_or_path.find_first_of("./") == std::string::npos && !is_regular_file(path, error)) {
    throw InputError("there is no target ", quote(name_or_path), suggest(name_or_path, names));
  }
  return read_target(path, reading);
}

}  // namespace

Target Target::read(const std::string& path, const std::string& release) { return read_target(path, {release}); }

Target Target::restore(const Datum::List& definitions, const std::string& release) {
  Target target;
  for (const Datum& definition : definitions) {
    const std::string* name = definition.as<std::string>();
    if (definition.as<Datum::Map>()) {
      apply_definition(definition, release, target);
    } else if (name && std::ranges::count(builtin_targets(), *name, &BuiltinTarget::name) > 0) {
      target = find(*name, release);
    } else {
      throw InputError("there is no built-in target ", excerpt(definition));
    }
  }
  return target;
}

Target Target::find(const std::string& name_or_path, const std::string& release) {
  if (is_json(name_or_path))
    return in_place("the target", [&] { return parse_target(name_or_path, "custom", {}, {release}); });
  return find_target(name_or_path, {}, {release});
}

}  // namespace onnxcut
