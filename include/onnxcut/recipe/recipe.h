#pragma once

#include "onnxcut/recipe/step.h"

namespace onnxcut {

/// A recipe as it is written: "version", "description", "params" and "steps".
struct Recipe {
  std::string origin;  ///< Its file or name, for messages; empty where flags made it.
  std::string folder;  ///< Where its paths start; empty is the current folder.
  Datum document;
  std::string name;  ///< By which `Catalog::find_recipe` finds it; empty where it was parsed from text.

  /// Both throw InputError.
  static Recipe parse(std::string_view json, std::string origin = "recipe", std::string folder = {});
  static Recipe read(const std::string& path);
};

struct BuiltinRecipe {
  std::string name;
  std::string_view json;
};

/// All that recipes can name. Add to it to register your own steps, rules or recipes.
struct Catalog {
  Steps steps;
  Rules rules;  ///< Those that `simplify` runs.
  std::vector<BuiltinRecipe> recipes;
  std::vector<std::string> lowerings;  ///< Their names, which --skip takes too.

  /// A built-in recipe by its name, or else a file, relative to `folder`, or else the step of that name, with a
  /// parameter for each of its keys. Throws InputError.
  Recipe find_recipe(const std::string& name_or_path, const std::string& folder = {}) const;
};

/// The step that stands for another recipe's steps. Planning expands it, where a catalog lists it.
Step include_step();

/// One step, ready to run.
struct PlannedStep {
  const Step* step = nullptr;
  Arguments arguments;
  std::string place;  ///< For messages: "fix.json, step 2 (cut)".
  std::string folder;
};
using Plan = std::vector<PlannedStep>;

inline constexpr size_t max_plan_steps = 10'000;
inline constexpr size_t max_include_depth = 16;

/// Fills in parameters, expands includes and validates everything; throws InputError with the file, the step and the
/// key. Each setting overrides the parameter of its name in every recipe that has one. The catalog must outlive it.
Plan make_plan(const std::vector<Recipe>& recipes, const Catalog& catalog, const Datum::Map& settings = {});

/// The rules that the steps before `last` add to the simplifier; see `Step::added_rule`.
Rules added_rules(const Plan& plan, size_t last = SIZE_MAX);

struct StepReport {
  std::string name;
  Effect effect = Effect::KeepsResults;
  double seconds = 0;
};

struct RunReport {
  std::vector<StepReport> steps;
  RewriteReport rewrites;  ///< Of all steps together.
  std::vector<std::string> notes;
};

void add_to(RewriteReport& sum, const RewriteReport& more);

/// Sees the model as each step has left it. May be empty.
using AfterStep = std::function<void(const PlannedStep& step, const Model& model)>;

struct RunOptions {
  RewriteOptions rewrite;  ///< Its limit counts over all steps.
  /// Runs only the steps from `first` up to, but not including, `last`.
  size_t first = 0, last = SIZE_MAX;
  AfterStep after_step;
  GivenInputs given_inputs;
  /// Unlike `after_step`, it may see a model that is in the middle of a series of edits. May be empty.
  AfterStep before_step;
};

/// Leaves the model inferred. After an error it is in no useful state.
RunReport run_plan(Model& model, const Plan& plan, const Catalog& catalog, const RunOptions& options = {});

}  // namespace onnxcut
