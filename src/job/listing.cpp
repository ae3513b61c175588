#include "job/listing.h"

#include "base/messages.h"
#include "base/table.h"
#include "job/reference.h"
#include "legalize/legalize.h"

namespace onnxcut {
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

struct NamedTable {
  std::string name;
  Datum data;
  std::string text;
};

std::vector<NamedTable> tables_of(const Catalog& catalog, Style style) {
  const auto of_catalog = [&](std::string name, Table table) {
    return NamedTable{std::move(name), to_datum(catalog, table), to_text(catalog, table, style)};
  };
  const auto of_table = [&](std::string name, const Datum& table) {
    return NamedTable{std::move(name), table, text_of(table, style)};
  };
  return {of_catalog("steps", Table::Steps),        of_catalog("rules", Table::Rules),
          of_catalog("recipes", Table::Recipes),    of_table("targets", targets_table()),
          of_table("lowerings", lowerings_table()), of_table("workarounds", workarounds_table())};
}

}  // namespace

Listing list_tables(const Catalog& catalog, const std::optional<std::string>& wanted, Style style) {
  Datum::Map data;
  std::vector<std::string> names, texts;
  for (const NamedTable& table : tables_of(catalog, style)) {
    names.push_back(table.name);
    if (wanted && table.name != *wanted) continue;
    data.push_back({table.name, table.data});
    texts.push_back((wanted ? "" : cat("== ", table.name, '\n')) + table.text);
  }
  if (wanted && data.empty()) throw InputError("cannot list ", quote(*wanted), suggest(*wanted, names));
  return {data, join(texts, "\n")};
}

std::string builtin_source(const Catalog& catalog, std::string_view table, const std::string& name) {
  return table == "targets" ? source_of(name, builtin_targets(), "target") : source_of(name, catalog.recipes, "recipe");
}

}  // namespace onnxcut
