#include "onnxcut/recipe/recipe.h"

#include <unistd.h>

#include "onnxcut/base/mapped_file.h"
#include "onnxcut/base/messages.h"
#include "recipe/validate.h"

namespace onnxcut {

Recipe Recipe::parse(std::string_view json, std::string origin, std::string folder) {
  Datum document = in_place(origin, [json] { return parse_json(json); });
  return {std::move(origin), std::move(folder), std::move(document)};
}

Recipe Recipe::read(const std::string& path) {
  return parse(MappedFile(path).bytes(), printable(path), path.substr(0, path.rfind('/') + 1));
}

Recipe Catalog::find_recipe(const std::string& name_or_path, const std::string& folder) const {
  std::vector<std::string> names;
  for (const BuiltinRecipe& recipe : recipes) {
    if (recipe.name == name_or_path) return Recipe::parse(recipe.json, "recipe " + recipe.name);
    names.push_back(recipe.name);
  }
  const std::string path = resolve_path(folder, name_or_path);
  if (name_or_path.find_first_of("./") == std::string::npos && access(path.c_str(), F_OK) != 0) {
    if (access((path + ".json").c_str(), F_OK) == 0) names = {name_or_path + ".json"};
    throw InputError(quote(name_or_path), " is neither a file nor a built-in recipe", suggest(name_or_path, names));
  }
  return Recipe::read(path);
}

}  // namespace onnxcut
