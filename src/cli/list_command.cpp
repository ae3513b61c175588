#include <algorithm>

#include "cli/command.h"
#include "onnxcut/base/messages.h"
#include "onnxcut/catalog.h"
#include "onnxcut/recipe/reference.h"

namespace onnxcut::cli {
namespace {

std::string source_of(const std::string& name, const Catalog& catalog) {
  std::vector<std::string> names;
  for (const BuiltinRecipe& recipe : catalog.recipes) {
    if (recipe.name == name) return std::string(recipe.json);
    names.push_back(recipe.name);
  }
  throw InputError("there is no built-in recipe ", quote(name), suggest(name, names));
}

Outcome run(const Invocation& call) {
  const Catalog& catalog = builtin_catalog();
  if (call.has("--markdown")) return {reference_page(catalog.steps)};
  if (call.has("--schema")) return {to_json(recipe_schema(catalog.steps), 1)};
  if (call.has("--show")) return {source_of(call.text("--show"), catalog)};

  const std::vector<std::string> names{"steps", "rules", "recipes"};
  const std::string wanted = call.text("WHAT");
  if (call.has("WHAT") && std::ranges::count(names, wanted) == 0)
    throw InputError("cannot list ", quote(wanted), suggest(wanted, names));
  Datum::Map data;
  std::vector<std::string> texts;
  for (const Table table : {Table::Steps, Table::Rules, Table::Recipes}) {
    const std::string& name = names[static_cast<size_t>(table)];
    if (call.has("WHAT") && name != wanted) continue;
    data.push_back({name, to_datum(catalog, table)});
    texts.push_back((call.has("WHAT") ? "" : cat("== ", name, '\n')) + to_text(catalog, table, call.style));
  }
  return {call.has("--json") ? to_json(data) : join(texts, "\n")};
}

}  // namespace

Command list_command() {
  return {.name = "list",
          .summary = "List the steps, the simplifier's rules and the built-in recipes.",
          .options = {{"WHAT", Takes::One, "", "steps, rules or recipes; by default all three"},
                      {"--show", Takes::One, "RECIPE", "Print a built-in recipe, to start your own from"},
                      {"--schema", Takes::Nothing, "", "Print the JSON Schema of recipes"},
                      {"--markdown", Takes::Nothing, "", "Print the reference page of the steps"}},
          .examples = "  onnxcut list rules\n  onnxcut list recipes --show static > mine.json\n",
          .run = run};
}

}  // namespace onnxcut::cli
