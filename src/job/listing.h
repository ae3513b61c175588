#pragma once

#include "onnxcut/base/style.h"
#include "onnxcut/recipe/recipe.h"

/// What `onnxcut list` shows.
namespace onnxcut {

struct Listing {
  Datum data;  ///< An object with an entry for each table.
  std::string text;
};

/// One table, such as "rules", or all. Throws InputError.
Listing list_tables(const Catalog& catalog, const std::optional<std::string>& wanted, Style style = {});

/// The JSON of a built-in target where `table` is "targets", and else of a built-in recipe. Throws InputError.
std::string builtin_source(const Catalog& catalog, std::string_view table, const std::string& name);

}  // namespace onnxcut
