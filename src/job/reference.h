#pragma once

#include "onnxcut/base/style.h"
#include "onnxcut/recipe/recipe.h"

/// A catalog's tables, for people and for editors.
namespace onnxcut {

enum class Table : uint8_t { Steps, Rules, Recipes };

/// What `onnxcut list` prints.
std::string to_text(const Catalog& catalog, Table table, Style style = {});
Datum to_datum(const Catalog& catalog, Table table);

/// docs/steps.md
std::string reference_page(const Steps& steps);

}  // namespace onnxcut
