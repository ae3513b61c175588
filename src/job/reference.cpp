#include "job/reference.h"

#include "recipe/validate.h"

namespace onnxcut {
namespace {

std::string_view class_of(const Rule& rule) {
  return rule.exactness == Exactness::BitExact ? "bit-exact" : "changes rounding";
}

std::string padded(std::string text, size_t width) {
  text.resize(std::max(text.size() + 1, width), ' ');
  return text;
}

/// The kind, or the choices; `mark` goes around literal values.
std::string takes(const Parameter& parameter, std::string_view mark) {
  std::vector<std::string> choices;
  for (const std::string& choice : parameter.choices) choices.push_back(cat(mark, choice, mark));
  std::string text = choices.empty() ? describe(parameter) : join(choices);
  if (parameter.minimum) text += cat(" from ", *parameter.minimum);
  if (parameter.maximum) text += cat(" up to ", *parameter.maximum);
  return text;
}

std::string default_of(const Parameter& parameter, std::string_view mark) {
  if (parameter.required) return "required";
  return parameter.fallback.is_null() ? "" : cat(mark, to_json(parameter.fallback, -1), mark);
}

Datum step_datum(const Step& step) {
  Datum::List parameters;
  for (const Parameter& parameter : step.parameters) {
    parameters.emplace_back(Datum::Map{{"name", parameter.name},
                                       {"takes", describe(parameter)},
                                       {"description", parameter.description},
                                       {"required", parameter.required},
                                       {"default", parameter.fallback},
                                       {"choices", Datum::list_of(parameter.choices)}});
  }
  return Datum::Map{{"name", step.name},
                    {"summary", step.summary},
                    {"effect", std::string(to_string(step.effect))},
                    {"parameters", parameters},
                    {"example", step.example.empty() ? Datum() : parse_json(step.example)}};
}

Datum recipe_datum(const BuiltinRecipe& recipe) {
  const Datum document = parse_json(recipe.json);
  const Datum* description = document.find("description");
  const Datum* params = document.find("params");
  return Datum::Map{{"name", recipe.name},
                    {"description", description ? *description : Datum("")},
                    {"params", params ? *params : Datum(Datum::Map{})}};
}

std::string steps_text(const Steps& steps, Style style) {
  std::string text;
  for (const Step& step : steps) {
    text += cat(style.bold(padded(step.name, 20)), step.summary, '\n');
    for (const Parameter& parameter : step.parameters) {
      const std::string fallback = default_of(parameter, "");
      const std::string kind = cat(takes(parameter, ""), fallback.empty() ? "" : "; " + fallback);
      text += cat("  ", padded(parameter.name, 18), parameter.description, ' ', style.faint('(' + kind + ')'), '\n');
    }
  }
  return text;
}

std::string rules_text(const Rules& rules, Style style) {
  size_t width = 0;
  for (const Rule& rule : rules) width = std::max(width, rule.name.size() + 2);
  std::string text;
  for (const Rule& rule : rules) {
    text += cat(style.bold(padded(rule.name, width)), padded(cat(class_of(rule)), 18), rule.equation, '\n');
  }
  return text;
}

std::string recipes_text(const std::vector<BuiltinRecipe>& recipes, Style style) {
  std::string text;
  for (const BuiltinRecipe& recipe : recipes) {
    const Datum datum = recipe_datum(recipe);
    text += cat(style.bold(padded(recipe.name, 14)), *datum.find("description")->as<std::string>(), '\n');
    std::vector<std::string> params;
    for (const auto& [name, value] : *datum.find("params")->as<Datum::Map>()) {
      params.push_back(value.is_null() ? name : cat(name, '=', to_json(value, -1)));
    }
    if (!params.empty()) text += cat(padded("", 14), style.faint("--set " + join(params)), '\n');
  }
  return text;
}

std::string table_cell(std::string_view text) {
  std::string cell;
  for (const char letter : text) cell += letter == '|' ? "\\|" : cat(letter);
  return cell;
}

}  // namespace

std::string to_text(const Catalog& catalog, Table table, Style style) {
  if (table == Table::Steps) return steps_text(catalog.steps, style);
  return table == Table::Rules ? rules_text(catalog.rules, style) : recipes_text(catalog.recipes, style);
}

Datum to_datum(const Catalog& catalog, Table table) {
  Datum::List rows;
  if (table == Table::Steps) {
    for (const Step& step : catalog.steps) rows.push_back(step_datum(step));
  } else if (table == Table::Rules) {
    for (const Rule& rule : catalog.rules) {
      rows.emplace_back(Datum::Map{{"name", rule.name}, {"equation", rule.equation}, {"class", cat(class_of(rule))}});
    }
  } else {
    for (const BuiltinRecipe& recipe : catalog.recipes) rows.push_back(recipe_datum(recipe));
  }
  return rows;
}

std::string reference_page(const Steps& steps) {
  std::string page =
      "# Steps\n\n<!-- Made by scripts/generate_reference.sh from the table in passes/steps. -->\n\n"
      "[Recipes](recipes.md) explains the format, and how tensors and nodes are selected. Where a key takes several\n"
      "values, give a list or just one.\n\n| Step | What it does |\n| --- | --- |\n";
  for (const Step& step : steps) page += cat("| [`", step.name, "`](#", step.name, ") | ", step.summary, " |\n");
  for (const Step& step : steps) {
    page += cat("\n## ", step.name, "\n\n", step.summary, '.', step.details.empty() ? "" : "\n\n", step.details, '\n');
    if (!step.parameters.empty()) page += "\n| Key | Takes | Default | Meaning |\n| --- | --- | --- | --- |\n";
    for (const Parameter& parameter : step.parameters) {
      page += cat("| `", parameter.name, "` | ", takes(parameter, "`"), " | ", default_of(parameter, "`"), " | ",
                  table_cell(parameter.description), " |\n");
    }
    if (!step.example.empty()) page += cat("\n```json\n", step.example, "\n```\n");
  }
  return page;
}

}  // namespace onnxcut
