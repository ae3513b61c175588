// What each flag is shorthand for.
#include "job/flags.h"

#include <algorithm>

#include "base/messages.h"
#include "job/remedies.h"
#include "job/syntax.h"
#include "legalize/legalize.h"
#include "onnxcut/job/job.h"
#include "onnxcut/recipe/select.h"

namespace onnxcut {
namespace {

using Map = Datum::Map;

/// Errors in these steps cite no file and step number, since the user wrote no recipe.
Recipe recipe_of(Datum::List steps) { return {{}, {}, Map{{"steps", std::move(steps)}}}; }

Datum literals(const std::vector<std::string>& names) {
  Datum::List list;
  for (const std::string& name : names) list.emplace_back(literal(name));
  return list;
}

Datum::Entry split_at(const std::string& text, size_t place) {
  return {literal(text.substr(0, place)), literal(text.substr(place + 1))};
}

/// In "image=1,3" or "image[1,3]", all before the comma would pass for the name of a dimension.
bool has_name_before_sizes(const std::string& text) {
  return NamePattern::parse(R"(re:^[^\[( ,][^,]*(=|\[|\w[ (]\d+,))")->matches(text);
}

Datum set_shape_step(const Job& job) {
  Map inputs;
  for (const std::string& text : job.input_shapes) {
    const size_t colon = text.rfind(':');

    if (colon == std::string::npos && has_name_before_sizes(text))
      throw InputError("--input-shape takes NAME:SIZES, with a colon, such as image:1,3,640,640, not ", quote(text));
    inputs.push_back(colon == std::string::npos ? Datum::Entry{"", literal(text)} : split_at(text, colon));
  }
  Map dims;
  for (const std::string& text : job.dims) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos) throw InputError("--dim takes NAME=SIZE, such as batch=1, not ", quote(text));
    dims.push_back(split_at(text, equals));
  }
  return Map{{"step", "set_shape"}, {"inputs", inputs}, {"dims", dims}};
}

Datum cut_step(const Job& job) {
  Map step{{"step", "cut"}, {"inputs", literals(job.inputs)}, {"outputs", literals(job.outputs)}};
  Map types;
  for (const std::string& text : job.tensor_types) types.push_back(split_at(text, end_of_tensor_name(text)));
  if (!types.empty()) step.push_back({"types", types});
  return step;
}

Recipe without_origin(Recipe recipe) {
  recipe.origin.clear();
  return recipe;
}

/// The recipe `static`, with `allow_free_inputs` set on its one step.
Recipe allowing_free_inputs(Recipe recipe) {
  Map step = *recipe.document.find("steps")->items().front().as<Map>();
  step.push_back({"allow_free_inputs", true});
  recipe.document = Map{{"params", *recipe.document.find("params")}, {"steps", Datum::List{Datum(step)}}};
  return recipe;
}

Recipe target_recipe(const std::string& target) {
  Target::find(target);  // Throws for an unknown name, and lists the known ones.
  const bool is_builtin = std::ranges::count(builtin_targets(), lowercase(target), &BuiltinTarget::name) > 0;
  const Datum::Entry source = Target::is_json(target) ? Datum::Entry{"definition", parse_json(literal(target))}
                                                      : Datum::Entry{is_builtin ? "name" : "file", literal(target)};
  const Map step{{"step", "target"},        source,
                 {"version", "${version}"}, {"max_candidates", "${max_candidates}"},
                 {"rounds", "${rounds}"},   {"plugin", "${plugin}"}};
  return {
      {},
      {},
      Map{{"params", Map{{"version", Datum()}, {"max_candidates", Datum()}, {"rounds", Datum()}, {"plugin", Datum()}}},
          {"steps", Datum::List{Datum(step)}}}};
}

std::vector<Recipe> recipes_of(const Job& job, const Catalog& catalog) {
  Datum::List first;
  if (job.freeze_inputs) first.emplace_back(Map{{"step", "freeze_inputs"}});
  if (!job.input_shapes.empty() || !job.dims.empty()) first.push_back(set_shape_step(job));
  if (!job.inputs.empty() || !job.outputs.empty() || !job.tensor_types.empty()) first.push_back(cut_step(job));
  if (job.opset) first.emplace_back(Map{{"step", "opset"}, {"version", *job.opset}});

  std::vector<Recipe> recipes{recipe_of(first)};
  std::ranges::copy(given_recipes(job), std::back_inserter(recipes));
  if (job.make_static || !job.target.empty()) {
    const bool may_stay_dynamic = !job.make_static && !Target::find(job.target).static_shapes;
    const Recipe recipe = without_origin(catalog.find_recipe("static"));
    recipes.push_back(may_stay_dynamic ? allowing_free_inputs(recipe) : recipe);
  }
  if (!job.lower.empty()) recipes.push_back(recipe_of({Datum(Map{{"step", "lower"}, {"ops", literals(job.lower)}})}));
  if (!job.target.empty()) recipes.push_back(target_recipe(job.target));
  // Planned even where it will not run, so that the names given to --skip are checked.
  const Datum simplify =
      Map{{"step", "simplify"}, {"skip", literals({job.rewrite.skip.begin(), job.rewrite.skip.end()})}};
  recipes.push_back(recipe_of({simplify}));
  return recipes;
}

/// The plan ends with the job's own step that simplifies. This drops that step, or moves it to its place.
void place_simplifying(Plan& plan, bool is_wanted) {
  // A recipe that ends by simplifying has chosen the options for that, so the job does not simplify again.
  const auto last_of_recipes = std::ranges::find_if(
      plan.rbegin() + 1, plan.rend(), [](const PlannedStep& planned) { return planned.step->phase != Phase::Assert; });
  const bool is_done = last_of_recipes != plan.rend() && last_of_recipes->step->phase == Phase::Simplify;
  const PlannedStep simplify = plan.back();
  plan.pop_back();
  if (!is_wanted || is_done) return;
  // The simplifier would undo what a target or a lowering asks for, so it goes first.
  const auto legalizes = [](const PlannedStep& planned) { return planned.step->phase == Phase::Legalize; };
  const auto first = plan.insert(std::ranges::find_if(plan, legalizes), simplify);
  // Post-processing that a later step builds has not been simplified yet.
  const auto builds_tail = [](const PlannedStep& planned) {
    return planned.step->phase == Phase::Edit && planned.step->effect == Effect::ReplacesPostProcessing;
  };
  const auto last = std::find_if(plan.rbegin(), std::reverse_iterator(first), builds_tail).base();
  if (last != first) plan.insert(last, simplify);
}

}  // namespace

std::string literal(std::string text) {
  for (size_t at = text.find("${"); at != std::string::npos; at = text.find("${", at + 3)) text.insert(at, "$");
  return text;
}

std::vector<Recipe> given_recipes(const Job& job) {
  std::vector<Recipe> recipes = job.more_recipes;
  if (job.recipe) recipes.insert(recipes.begin(), *job.recipe);
  return recipes;
}

size_t end_of_tensor_name(const std::string& tensor_type) {
  size_t colon = tensor_type.rfind(':');
  if (colon != std::string::npos && colon > 0 && !parse_dtype(tensor_type.substr(colon + 1)))
    colon = tensor_type.rfind(':', colon - 1);
  if (colon == std::string::npos || colon == 0)
    throw InputError("--tensor-type takes NAME:TYPE:SIZES, such as boxes:float32:1,100,4, not ", quote(tensor_type));
  return colon;
}

Datum::Entry parse_setting(std::string_view setting) {
  const size_t equals = setting.find('=');
  if (equals == std::string_view::npos) throw InputError("--set takes NAME=VALUE, not ", quote(setting));
  const std::string name(setting.substr(0, equals));
  const std::string value(setting.substr(equals + 1));
  for (const std::string& json : {value, value.find(',') == std::string::npos ? value : '[' + value + ']'}) {
    try {
      const Datum parsed = parse_json(json);
      // A toolchain's release only looks like a fraction: 10.10 is not 10.1.
      return {name, name == "version" && parsed.as<double>() ? value : parsed};
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): then it is text
    }
  }
  return {name, value};
}

Plan make_plan(const Job& job, const Catalog& catalog) {
  if (!job.settings.empty() && given_recipes(job).empty() && !job.make_static && job.target.empty()) {
    throw InputError("no recipe in this run has the parameter ", quote(job.settings.front().key), "; ",
                     syntax().option("--set"), " goes with ", syntax().option("--recipe"), ", ",
                     syntax().option("--static"), " or ", syntax().option("--target"));
  }
  Plan plan;
  spell_remedies_of([&] { plan = make_plan(recipes_of(job, catalog), catalog, job.settings); });
  if (job.allow_unsupported) {
    for (PlannedStep& planned : plan) planned.arguments.replace("allow_unsupported", true);
  }
  place_simplifying(plan, job.simplify);
  if (job.ir_version) {
    const Datum step = Map{{"step", "ir_version"}, {"version", *job.ir_version}};
    plan.push_back(make_plan({recipe_of({step})}, catalog).front());
  }
  return plan;
}

}  // namespace onnxcut
