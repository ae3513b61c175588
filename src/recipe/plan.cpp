#include <algorithm>

#include "base/messages.h"
#include "onnxcut/recipe/recipe.h"
#include "recipe/params.h"
#include "recipe/validate.h"

namespace onnxcut {
namespace {

constexpr int64_t recipe_version = 1;
constexpr std::string_view include_name = "include";

/// Checks all but the steps themselves, and returns them.
const Datum::List& check_document(const Datum& document) {
  check_version(document, recipe_version);
  if (!document.as<Datum::Map>()) throw InputError(R"(a recipe is an object, such as {"version": 1, "steps": [...]})");
  check_keys(document, {"version", "description", "params", "steps", "$schema"});
  if (const Datum* description = document.find("description");
      description && !description->is_null() && !description->as<std::string>()) {
    throw InputError("'description' takes text, not ", excerpt(*description));
  }
  const Datum* steps = document.find("steps");
  if (!steps) throw InputError("'steps' is missing");
  if (!steps->as<Datum::List>()) throw InputError("'steps' takes a list, not ", excerpt(*steps));
  return *steps->as<Datum::List>();
}

class Planner {
 public:
  Plan plan;

  explicit Planner(const Catalog& catalog) : catalog_(catalog), skippable_{.lowerings = catalog.lowerings} {
    for (const Rule& rule : catalog.rules) skippable_.rules.push_back({.name = rule.name});
  }

  Params params_of(const Recipe& recipe) {
    return in_place(recipe.origin, [&] {
      check_document(recipe.document);
      Params params(recipe.document.find("params"), recipe.folder, budget_);
      params.spend_on(recipe.document);
      return params;
    });
  }

  /// `route` tells through which includes the recipe was reached.
  void add(const Recipe& recipe, const Params& params, const std::string& route = {}, size_t depth = 0) {
    size_t number = 0;
    for (const Datum& written : check_document(recipe.document)) {
      std::string place = recipe.origin.empty() ? "" : cat(route, recipe.origin, ", step ", ++number);
      const Step& step = in_place(place, [&]() -> const Step& { return find_step(written); });
      if (!place.empty()) place += cat(" (", step.name, ')');
      std::optional<Arguments> arguments = in_place(place, [&] { return read_arguments(step, written, params); });
      if (!arguments) continue;
      if (step.added_rule) in_place(place, [&] { add_rule(step.added_rule(*arguments).name); });
      if (step.name != include_name) {
        plan.push_back({&step, std::move(*arguments), place, recipe.folder});
        continue;
      }
      if (depth == max_include_depth) {
        throw InputError(recipe.origin, ", step ", number, ": includes nest more than ", max_include_depth,
                         " deep; does a recipe include itself?");
      }
      const Recipe inner = in_place(place, [&] {
        return catalog_.find_recipe(arguments->text("recipe"), params.provenance_of(*written.find("recipe")).folder);
      });
      const Params given = in_place(place, [&] { return pass_params(inner, *arguments, written, params); });
      add(inner, given, place.empty() ? "" : place + ": ", depth + 1);
    }
  }

 private:
  const Step& find_step(const Datum& written) {
    if (++steps_seen_ > max_plan_steps) throw InputError("more than the limit of ", max_plan_steps, " steps");
    const Datum* name = written.find("step");
    if (!name || !name->as<std::string>()) {
      throw InputError(R"(a step is an object with the key "step", such as {"step": "simplify"}, not )",
                       excerpt(written));
    }
    std::vector<std::string> names;
    for (const Step& step : catalog_.steps) {
      if (lowercase(step.name) == lowercase(*name->as<std::string>())) return step;
      names.push_back(step.name);
    }
    throw InputError("unknown step ", quote(*name->as<std::string>()), suggest(*name->as<std::string>(), names));
  }

  void add_rule(const std::string& name) {
    if (std::ranges::count(skippable_.rules, name, &Rule::name) + std::ranges::count(skippable_.lowerings, name) > 0)
      throw InputError("there is a rule ", quote(name), " already");
    skippable_.rules.push_back({.name = name});
  }

  static bool is_wanted(const Datum& written, const Params& params) {
    const Datum* condition = written.find("if");
    if (!condition) return true;
    const Datum value = in_place("'if'", [&] { return params.expand(*condition); });
    return !value.is_null() && as_flag(value) != false && value.number() != 0;
  }

  /// Nothing where the step's "if" leaves it out.
  std::optional<Arguments> read_arguments(const Step& step, const Datum& written, const Params& params) const {
    std::vector<std::string> keys;
    for (const Parameter& parameter : step.parameters) keys.push_back(parameter.name);
    keys.insert(keys.end(), {"step", "if", "comment"});
    check_keys(written, keys);
    if (!is_wanted(written, params)) return std::nullopt;

    Datum::Map entries;
    for (const Parameter& parameter : step.parameters) {
      const Datum* given = written.find(parameter.name);
      Datum value = in_place(quote(parameter.name), [&] {
        const Datum expanded = given ? params.expand(*given) : Datum();
        if (!expanded.is_null()) {
          const Provenance& provenance = params.provenance_of(*given);
          return validate(parameter, provenance.is_setting ? split_list(parameter, expanded) : expanded, skippable_,
                          provenance.folder);
        }
        return parameter.fallback.is_null() ? Datum() : validate(parameter, parameter.fallback, catalog_, {});
      });
      if (parameter.required && (value.is_null() || value == Datum(Datum::List{}))) {
        const std::string missing = cat(quote(parameter.name), " is missing");
        const std::optional<std::string> name = given ? sole_reference(*given) : std::nullopt;
        if (name) throw unset_parameter(cat(missing, ": ${", printable(*name), "} has no value"), *name);
        throw InputError(missing);
      }
      entries.push_back({parameter.name, std::move(value)});
    }
    Arguments arguments(std::move(entries));
    if (step.check) step.check(arguments);
    return arguments;
  }

  Params pass_params(const Recipe& inner, const Arguments& arguments, const Datum& written, const Params& outer) {
    Params params = params_of(inner);
    for (const auto& [name, value] : arguments.entries("params")) {
      const Datum* as_written = written.find("params")->find(name);
      if (value.is_null() || params.set(name, value, outer.provenance_of(as_written ? *as_written : Datum()))) continue;
      throw InputError(inner.origin, " has no parameter ", quote(name), suggest(name, params.names()));
    }
    return params;
  }

  const Catalog& catalog_;
  Catalog skippable_;  // only the names of rules and lowerings, with those that earlier steps add
  size_t steps_seen_ = 0;
  size_t budget_ = max_expanded_bytes;
};

}  // namespace

Step include_step() {
  return {.name = std::string(include_name),
          .summary = "Run the steps of another recipe",
          .details = "The other recipe sees only the parameters that are handed to it. A null leaves its default.",
          .parameters = {{.name = "recipe",
                          .description = "A built-in recipe's name, or a path relative to this recipe.",
                          .required = true},
                         {.name = "params", .kind = Kind::Any, .description = "Its parameters.", .by_name = true}},
          .example = R"({"step": "include", "recipe": "static", "params": {"max_detections": 50}})",
          .effect = Effect::KeepsResults};
}

Plan make_plan(const std::vector<Recipe>& recipes, const Catalog& catalog, const Datum::Map& settings) {
  Planner planner(catalog);
  std::vector<Params> params;
  std::set<std::string> known;
  for (const Recipe& recipe : recipes) {
    params.push_back(planner.params_of(recipe));
    for (const std::string& name : params.back().names()) known.insert(name);
  }
  for (const auto& [name, value] : settings) {
    if (!known.contains(name)) {
      throw InputError("no recipe in this run has the parameter ", quote(name),
                       suggest(name, {known.begin(), known.end()}));
    }
    for (Params& each : params) each.set(name, value, {.is_setting = true});
  }
  for (size_t i = 0; i < recipes.size(); ++i) planner.add(recipes[i], params[i]);
  return std::move(planner.plan);
}

}  // namespace onnxcut
