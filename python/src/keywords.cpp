#include "keywords.h"

#include <algorithm>
#include <map>

#include "job/flags.h"

namespace onnxcut::python {
namespace {

using Texts = std::vector<std::string>;
/// The Python literal for each keyword.
using Keywords = std::map<std::string, std::string>;

std::string string_literal(std::string_view text) {
  std::string escaped;
  for (const char letter : text) escaped += cat(letter == '"' || letter == '\\' ? "\\" : "", letter);
  return cat('"', printable(escaped), '"');
}

std::string literal_of(const Datum& datum) {
  if (datum.is_null()) return "None";
  if (const auto* flag = datum.as<bool>()) return *flag ? "True" : "False";
  if (const auto* text = datum.as<std::string>()) return string_literal(*text);
  Texts parts;
  if (const auto* items = datum.as<Datum::List>()) {
    std::ranges::transform(*items, std::back_inserter(parts), literal_of);
    return cat('[', join(parts), ']');
  }
  if (const auto* entries = datum.as<Datum::Map>()) {
    for (const auto& [key, value] : *entries) parts.push_back(cat(string_literal(key), ": ", literal_of(value)));
    return cat('{', join(parts), '}');
  }
  return to_json(datum, -1);
}

/// A list where all sizes are numbers. The functions take any other shape as text.
Datum shape_of(const std::string& sizes) {
  const Datum parsed = parse_setting("sizes=[" + sizes + ']').value;
  return parsed.as<Datum::List>() ? parsed : sizes;
}

Datum::Entry input_shape_of(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos) return {"", shape_of(text)};
  return {text.substr(0, colon), shape_of(text.substr(colon + 1))};
}

Datum::Entry dim_of(const std::string& text) {
  const size_t equals = text.rfind('=');
  return {text.substr(0, equals), parse_setting(text.substr(equals)).value};
}

Datum::Entry tensor_type_of(const std::string& text) {
  const size_t name_end = end_of_tensor_name(text);
  const size_t type_end = std::min(text.find(':', name_end + 1), text.size());
  const std::string type = text.substr(name_end + 1, type_end - name_end - 1);
  return {text.substr(0, name_end), Datum::List{type, shape_of(text.substr(std::min(type_end + 1, text.size())))}};
}

Datum dict_of(const Texts& texts, Datum::Entry (*entry_of)(const std::string&)) {
  Datum::Map entries;
  std::ranges::transform(texts, std::back_inserter(entries), entry_of);
  return entries;
}

/// A recipe that was given as a dict has no name, and stands as a placeholder.
std::string recipes_of(const Job& job) {
  Texts names;
  for (const Recipe& recipe : given_recipes(job))
    names.push_back(recipe.name.empty() ? "RECIPE" : string_literal(recipe.name));
  return names.size() == 1 ? names.front() : cat('[', join(names), ']');
}

/// The options that a remedy may set. The others stay as the user gave them.
Keywords keywords_of(const Job& job) {
  Keywords keywords;
  if (!job.input_shapes.empty()) keywords["input_shapes"] = literal_of(dict_of(job.input_shapes, input_shape_of));
  if (!job.dims.empty()) keywords["dims"] = literal_of(dict_of(job.dims, dim_of));
  if (!job.tensor_types.empty()) keywords["tensor_types"] = literal_of(dict_of(job.tensor_types, tensor_type_of));
  if (!job.outputs.empty()) keywords["outputs"] = literal_of(Datum::list_of(job.outputs));
  if (job.freeze_inputs) keywords["freeze_inputs"] = "True";
  if (job.opset) keywords["opset"] = cat(*job.opset);
  if (!given_recipes(job).empty()) keywords["recipe"] = recipes_of(job);
  if (!job.settings.empty()) keywords["params"] = literal_of(job.settings);
  if (job.make_static) keywords["static"] = "True";
  if (!job.target.empty()) keywords["target"] = string_literal(job.target);
  if (job.allow_unsupported) keywords["allow_unsupported"] = "True";
  if (job.verify) keywords["verify"] = literal_of(*job.verify);
  if (!job.data.empty()) keywords["data"] = literal_of(Datum::list_of(job.data));
  return keywords;
}

/// The arguments that turn the job `before` into `after`. None stands for an option's default.
std::string changed_arguments(const Job& before, const Job& after) {
  const Keywords old = keywords_of(before);
  Keywords changed = keywords_of(after);
  for (const auto& [keyword, value] : old) {
    if (changed.try_emplace(keyword, "None").first->second == value) changed.erase(keyword);
  }
  Texts arguments;
  for (const auto& [keyword, value] : changed) arguments.push_back(cat(keyword, '=', value));
  return join(arguments);
}

std::string model_argument(const std::string& path) { return path.empty() ? "model" : string_literal(path); }

class KeywordSyntax final : public Syntax {
 public:
  std::string option(std::string_view flag) const override {
    if (flag == "--set") return "params=";
    flag.remove_prefix(flag.find_first_not_of('-'));
    const size_t space = flag.find(' ');
    std::string keyword(flag.substr(0, space));
    std::ranges::replace(keyword, '-', '_');
    return cat(keyword, '=', space == std::string_view::npos ? "" : string_literal(flag.substr(space + 1)));
  }

  std::string options(const Job& job) const override { return changed_arguments({}, job); }

  std::string retry(const JobRequest& request, const Job& changed) const override {
    return changed_arguments(request.job, changed);
  }

  std::string output(const std::string& path) const override { return "output=" + string_literal(path); }

  std::string split(const std::string& path, const Job& job) const override {
    return cat("onnxcut.split(", model_argument(path), ", folder, target=", string_literal(job.target),
               "), with this call's other options");
  }

  std::string inspect(const std::string& path, const std::optional<std::string>& find) const override {
    return cat("print(onnxcut.inspect(", model_argument(path), find ? ", find=" + string_literal(*find) : "", "))");
  }

  std::string list_rules() const override { return R"(print(onnxcut.catalog("rules")))"; }
};

}  // namespace

const Syntax& keyword_syntax() {
  // Never destroyed, since other threads may still run at exit.
  static const Syntax* const instance = new KeywordSyntax();
  return *instance;
}

}  // namespace onnxcut::python
