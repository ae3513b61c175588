#include <algorithm>

#include "base/messages.h"
#include "base/table.h"
#include "cli/command.h"
#include "job/reference.h"
#include "legalize/legalize.h"
#include "onnxcut/catalog.h"
#include "recipe/schema.h"

namespace onnxcut::cli {
namespace {

template <class Builtins>
std::string source_of(const std::string& name, const Builtins& builtins, std::string_view what) {
  std::vector<std::string> names;
  for (const auto& builtin : builtins) {
    if (builtin.name == lowercase(name)) return std::string(builtin.json);
    names.push_back(builtin.name);
  }
  throw InputError("there is no built-in ", what, ' ', quote(name), suggest(name, names));
}

/// A line for each row, with a column for each of its texts.
std::string text_of(const Datum& table, Style style) {
  TextRows rows;
  for (const Datum& row : table.items()) {
    std::vector<std::string>& cells = rows.emplace_back();
    for (const char* key : {"name", "class", "description"}) {
      if (const Datum* cell = row.find(key)) cells.push_back(*cell->as<std::string>());
    }
    cells[0] = style.bold(cells[0]);
  }
  return aligned(rows, "");
}

struct Listing {
  std::string name;
  Datum data;
  std::string text;
};

std::vector<Listing> listings(const Catalog& catalog, Style style) {
  const auto of_catalog = [&](std::string name, Table table) {
    return Listing{std::move(name), to_datum(catalog, table), to_text(catalog, table, style)};
  };
  const auto of_table = [&](std::string name, const Datum& table) {
    return Listing{std::move(name), table, text_of(table, style)};
  };
  return {of_catalog("steps", Table::Steps),        of_catalog("rules", Table::Rules),
          of_catalog("recipes", Table::Recipes),    of_table("targets", targets_table()),
          of_table("lowerings", lowerings_table()), of_table("workarounds", workarounds_table())};
}

Outcome run(const Invocation& call) {
  const Catalog& catalog = builtin_catalog();
  const std::string wanted = call.text("WHAT");
  const bool of_targets = wanted == "targets";
  if (call.has("--markdown")) return {reference_page(catalog.steps)};
  if (call.has("--schema")) return {to_json(of_targets ? target_schema() : recipe_schema(catalog.steps), 1)};
  if (call.has("--show")) {
    const std::string name = call.text("--show");
    return {of_targets ? source_of(name, builtin_targets(), "target") : source_of(name, catalog.recipes, "recipe")};
  }

  Datum::Map data;
  std::vector<std::string> names, texts;
  for (const Listing& listing : listings(catalog, call.style)) {
    names.push_back(listing.name);
    if (call.has("WHAT") && listing.name != wanted) continue;
    data.push_back({listing.name, listing.data});
    texts.push_back((call.has("WHAT") ? "" : cat("== ", listing.name, '\n')) + listing.text);
  }
  if (data.empty()) throw InputError("cannot list ", quote(wanted), suggest(wanted, names));
  return {call.has("--json") ? to_json(data) : join(texts, "\n")};
}

}  // namespace

Command list_command() {
  return {
      .name = "list",
      .summary = "List the steps, the simplifier's rules, and the built-in recipes, targets and lowerings.",
      .options = {{"WHAT", Takes::One, "", "steps, rules, recipes, targets, lowerings or workarounds; by default all"},
                  {"--show", Takes::One, "NAME", "Print a built-in recipe or target, to start your own from"},
                  {"--schema", Takes::Nothing, "", "Print the JSON Schema of recipes or targets"},
                  {"--markdown", Takes::Nothing, "", "Print the reference page of the steps"}},
      .examples =
          "  onnxcut list rules\n  onnxcut list recipes --show static > mine.json\n  onnxcut list targets --show npu\n",
      .run = run};
}

}  // namespace onnxcut::cli
