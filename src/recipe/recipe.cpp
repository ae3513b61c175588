#include "onnxcut/recipe/recipe.h"

#include <algorithm>

#include "base/mapped_file.h"
#include "base/messages.h"
#include "base/system.h"
#include "recipe/validate.h"

namespace onnxcut {
namespace {

/// The step alone, with a parameter for each of its keys.
Recipe recipe_of(const Step& step) {
  Datum::Map params, call{{"step", step.name}};
  for (const Parameter& parameter : step.parameters) {
    params.push_back({parameter.name, Datum()});
    call.push_back({parameter.name, cat("${", parameter.name, '}')});
  }
  return {"recipe " + step.name, {}, Datum::Map{{"params", params}, {"steps", Datum::List{Datum(call)}}}, step.name};
}

}  // namespace

Recipe Recipe::parse(std::string_view json, std::string origin, std::string folder) {
  Datum document = in_place(origin, [json] { return parse_json(json); });
  return {std::move(origin), std::move(folder), std::move(document)};
}

Recipe Recipe::read(const std::string& path) {
  Recipe recipe;
  MappedFile(path).read(
      [&](std::string_view json) { recipe = parse(json, printable(path), path.substr(0, path.rfind('/') + 1)); });
  recipe.name = path;
  return recipe;
}

Recipe Catalog::find_recipe(const std::string& name_or_path, const std::string& folder) const {
  std::vector<std::string> names;
  for (const BuiltinRecipe& recipe : recipes) {
    if (recipe.name == name_or_path) {
      Recipe found = Recipe::parse(recipe.json, "recipe " + recipe.name);
      found.name = recipe.name;
      return found;
    }
    names.push_back(recipe.name);
  }
  const std::string path = resolve_path(folder, name_or_path);
  if (name_or_path.find_first_of("./") == std::string::npos && !os::status_of(path)) {
    for (const Step& step : steps) {
      if (step.name == name_or_path) return recipe_of(step);
      if (std::ranges::count(names, step.name) == 0) names.push_back(step.name);
    }
    if (os::status_of(path + ".json")) names = {name_or_path + ".json"};
    throw InputError(quote(name_or_path), " is not a file, step or built-in recipe", suggest(name_or_path, names));
  }
  return Recipe::read(path);
}

}  // namespace onnxcut
