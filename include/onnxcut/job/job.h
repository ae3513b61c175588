#pragma once

#include "onnxcut/base/style.h"
#include "onnxcut/data/files.h"
#include "onnxcut/recipe/recipe.h"

/// The whole of what `onnxcut MODEL` does, as a library call.
namespace onnxcut {

/// The command line's flags, spelled as there. Each is shorthand for a step.
struct Job {
  std::vector<std::string> input_shapes;  ///< NAME:1,3,640,640
  std::vector<std::string> dims;          ///< batch=1
  std::vector<std::string> inputs, outputs;
  std::vector<std::string> tensor_types;  ///< NAME:float32:1,100,4
  std::optional<Recipe> recipe;           ///< See `Catalog::find_recipe` and `Recipe::parse`.
  std::vector<Recipe> more_recipes;       ///< Those of a repeated --recipe, which run after `recipe`.
  Datum::Map settings;                    ///< See `parse_setting`.
  bool make_static = false;
  std::string target;  ///< A built-in one, or a file.
  bool allow_unsupported = false;
  std::optional<int64_t> opset;
  std::optional<int64_t> ir_version;
  std::vector<std::string> lower;  ///< Operators: TYPE, DOMAIN.TYPE or re:PATTERN.
  bool simplify = true;
  bool freeze_inputs = false;
  RewriteOptions rewrite;
  std::optional<bool> verify;         ///< By default, where post-processing is replaced or data is given.
  std::vector<std::string> data;      ///< Inputs to verify with.
  std::vector<NamedTensors> samples;  ///< More of them, in memory.
  AfterStep after_step;               ///< For --print-steps.

  bool has_data() const { return !data.empty() || !samples.empty(); }
  /// Appends a recipe, which runs after the earlier ones.
  void add_recipe(Recipe next) {
    if (recipe) {
      more_recipes.push_back(std::move(next));
    } else {
      recipe = std::move(next);
    }
  }
};

/// K=V, where V is JSON or else text.
Datum::Entry parse_setting(std::string_view setting);

/// The steps that the job stands for, validated.
Plan make_plan(const Job& job, const Catalog& catalog);

struct ModelSummary {
  struct Port {
    std::string name;
    Type type;
  };
  std::string path;             ///< Empty for a model in memory.
  std::optional<size_t> bytes;  ///< Of its files.
  size_t operators = 0;         ///< Without Constants, with subgraphs.
  std::map<std::string, size_t> operators_by_type;
  std::vector<Port> inputs, outputs;
};

ModelSummary summarize(const Model& model);

struct Verification {
  bool verified = false;           ///< False where nothing could be compared. A difference is an error instead.
  std::vector<std::string> lines;  ///< For the summary: what was compared, and what was not.
  Datum details;                   ///< For --json.
};

struct JobReport {
  ModelSummary before, after;
  RunReport run;
  std::optional<Verification> verification;
  double seconds = 0;
};

/// Runs and verifies the job on a model in memory. Throws RequestError where the results differ.
/// With an `output`, it also saves the model.
JobReport run_job(Model& model, const Job& job, const Catalog& catalog, const std::optional<std::string>& output = {});

/// Loads, runs, verifies and saves. Without an `output` it is a dry run.
JobReport run_job(const std::string& input, const std::optional<std::string>& output, const Job& job,
                  const Catalog& catalog);

/// "model.onnx" gives "model.cut.onnx", beside it.
std::string default_output_path(const std::string& input, std::string_view part = "cut");

/// The summary; `detailed` adds the steps and the rules that fired.
std::string to_text(const JobReport& report, Style style = {}, bool detailed = false);
Datum to_datum(const JobReport& report);

}  // namespace onnxcut
