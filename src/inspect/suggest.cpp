#include <algorithm>

#include "analysis/switches.h"
#include "inspect/analysis.h"
#include "job/flags.h"
#include "onnxcut/base/error.h"
#include "onnxcut/inspect/inspect.h"
#include "verify/inputs/sizes.h"
#include "verify/run/runner.h"

namespace onnxcut {
namespace {

using Map = Datum::Map;

/// A step that may be part of the recipe, and what it does in words.
struct Choice {
  Datum step;
  std::string words;
};

bool has_cause(const Inspection& inspection, Origin cause) {
  return std::ranges::count(inspection.dimensions, cause, &DynamicDimension::cause) > 0;
}

std::vector<Choice> shape_choices(const Model& original, const Inspection& inspection) {
  std::vector<Choice> choices;
  if (has_cause(inspection, Origin::Input)) {
    const Model model = verify::inferred(original);
    const verify::InputSpecs specs = verify::input_specs(model);
    for (const int64_t side : {inspection.settings.empty() ? 224 : 640, 512}) {
      const std::vector<Ints> sizes = verify::usual_sizes(specs, side);
      Map inputs;
      for (size_t i = 0; i < specs.size(); ++i) {
        const bool is_free = specs[i].shape && !constants(*specs[i].shape);
        if (is_free) inputs.push_back({literal(specs[i].value->name), Datum::list_of(sizes[i])});
      }
      choices.push_back(
          {Map{{"step", "set_shape"}, {"comment", "These sizes are guesses: put in your own."}, {"inputs", inputs}},
           "fix the input shapes"});
    }
  }
  choices.emplace_back();
  return choices;
}

std::vector<Choice> switch_choices(const Model& model) {
  std::vector<Choice> choices;
  for (const auto& [input, node, value] : find_switches(model)) {
    choices.push_back({Map{{"step", "set_constant"},
                           {"comment", "This keeps one branch: another value keeps the other."},
                           {"tensor", literal(input->name)},
                           {"value", parse_json(value)}},
                       cat("set ", quote(input->name), " to ", value)});
  }
  return choices;
}

std::vector<Choice> tail_choices(const Inspection& inspection, bool is_detector) {
  const std::string tail = is_detector ? "the post-processing" : "what depends on the data";
  std::vector<Choice> choices;
  if (has_cause(inspection, Origin::Data)) {
    choices.push_back({Map{{"step", "include"}, {"recipe", "static"}}, cat("make ", tail, " static")});
  }
  if (!inspection.cut.empty()) {
    Datum::List names;
    for (const auto& port : inspection.cut) names.emplace_back(literal(port.name));
    choices.push_back({Map{{"step", "cut"}, {"outputs", names}}, "cut off " + tail});
  }
  choices.emplace_back();
  return choices;
}

Datum recipe_of(const std::vector<Choice>& choices) {
  Datum::List steps;
  std::vector<std::string> words;
  for (const Choice& choice : choices) {
    if (choice.step.is_null()) continue;
    steps.push_back(choice.step);
    words.push_back(choice.words);
  }
  std::string description = join(words, ", then ");
  description[0] = static_cast<char>(std::toupper(description[0]));
  return Map{{"version", 1}, {"description", description}, {"steps", steps}};
}

}  // namespace

Datum suggest_recipe(const Model& model, const Inspection& inspection, const Catalog& catalog) {
  const Choice simplify{Map{{"step", "simplify"}}, "simplify"};
  const std::vector<Choice> shapes = shape_choices(model, inspection);
  std::string refusal;
  for (const Choice& tail : tail_choices(inspection, inspection::is_detector(model))) {
    for (const Choice& shape : shapes) {
      std::vector<Choice> choices = switch_choices(model);
      choices.insert(choices.end(), {shape, tail, simplify});
      const Datum recipe = recipe_of(choices);
      try {
        Model trial = model.clone();
        // As it will be read back: JSON cannot spell a name that is not UTF-8.
        run_job(trial, {.recipe = Recipe::parse(to_json(recipe), "the suggestion"), .verify = false}, catalog);
        return recipe;
      } catch (const Error& error) {
        refusal = error.what();
      }
    }
  }
  throw RequestError("no recipe runs on this model: ", refusal);
}

}  // namespace onnxcut
