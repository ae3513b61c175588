#include "job/remedies.h"

#include <algorithm>

#include "edit/interface/input_shapes.h"
#include "job/flags.h"
#include "job/syntax.h"
#include "onnxcut/base/remedy.h"

namespace onnxcut {
namespace {

std::string on_same_line(const std::string& text) { return ' ' + text; }
std::string on_own_line(const std::string& text) { return "\n    " + text; }
std::string options(const Job& job) { return on_same_line(syntax().options(job)); }

/// Spells each remedy as what follows its advice. A remedy that leaves nothing to fill in becomes a changed request;
/// any other becomes the options to add.
class RemedySpeller {
 public:
  /// Call before the job runs: this records the inputs as they are then, and reads them again after an error.
  RemedySpeller(const Model& model, const Job& job, std::string_view subcommand, const RunTracker& tracker)
      : model_(model),
        tracker_(tracker),
        job_(job),
        subcommand_(subcommand),
        path_(model.source_files.empty() ? "" : model.source_files.front()),
        has_named_dims_(!input_symbol_names(model).empty()) {
    for (const Value* input : model.graph().inputs()) inputs_.emplace(input->name, input->declared);
  }

  std::string message(const Error& error, const std::vector<Remedy>& remedies) const {
    std::string text = error.what();
    for (const Remedy& remedy : remedies) text += cat("\n  ", remedy.advice, ':', std::visit(*this, remedy.action));
    return text;
  }

  /// Bad usage is reported in one line.
  std::string line(const Error& error, const std::vector<Remedy>& remedies) const {
    std::string text = error.what();
    for (const auto& [advice, action] : remedies)
      text += cat("; ", lowercase(advice.substr(0, 1)), advice.substr(1), ':', std::visit(*this, action));
    return text;
  }

  std::string operator()(const remedy::FixInputShapes& fix) const {
    for (const Value* input : model_.graph().inputs()) {
      if (!input->declared.is_static() && tracker_.is_shaped_by_recipe(*input)) return fix_by_step(fix, *input);
    }
    if (fix.examples.empty()) {
      return options({.input_shapes = {"NAME:SIZES"}}) +
             (has_named_dims_ ? " or" + options({.dims = {"NAME=SIZE"}}) : "");
    }
    Job job = job_;
    for (const remedy::TensorType& input : fix.examples) set_sizes(job, input);
    return retry(job);
  }

  std::string operator()(const remedy::CutAt& cut) const {
    Job job = job_;
    job.outputs = cut.tensors;
    if (job.recipe) {
      // The recipe may name what is cut off, so options repeat what the recipe did to the inputs.
      job.recipe.reset();
      job.more_recipes.clear();
      job.settings.clear();
      job.make_static = true;
      for (const remedy::TensorType& input : cut.inputs) {
        if (!is_stored_with_sizes(input)) set_sizes(job, input);
      }
    }
    return retry(job);
  }

  std::string operator()(const remedy::ConvertOpset& convert) const {
    Job job = job_;
    job.opset = convert.version;
    return retry(job);
  }

  std::string operator()(const remedy::FreezeInputs& /*freeze*/) const {
    Job job = job_;
    job.freeze_inputs = true;
    return retry(job);
  }

  std::string operator()(const remedy::Split& split) const {
    Job job = job_;
    if (job.target.empty()) job.target = split.target;
    return cat(job_.target.empty() ? " take the step 'target' out of the recipe, and run" : "",
               on_own_line(syntax().split(path_, job)));
  }

  std::string operator()(const remedy::DeclareType& type) const {
    return options({.tensor_types = {cat(type.tensor, ':', type.dtype, ":1,n,4")}});
  }

  std::string operator()(const remedy::SetParameter& parameter) const {
    Job job{.settings = {parse_setting(cat(parameter.name, '=', parameter.value))}};
    if (!parameter.step.empty()) job.recipe = Recipe{.name = parameter.step};
    return options(job);
  }

  std::string operator()(const remedy::SeparateNames& separate) const { return options({.outputs = separate.names}); }
  std::string operator()(const remedy::WriteTo& output) const { return on_same_line(syntax().output(output.path)); }
  std::string operator()(const remedy::FindNames& /*remedy*/) const {
    return on_same_line(syntax().inspect(path_, "REGEX"));
  }
  std::string operator()(const remedy::ListRules& /*remedy*/) const { return on_same_line(syntax().list_rules()); }
  std::string operator()(const remedy::MakeStatic& /*remedy*/) const { return options({.make_static = true}); }
  std::string operator()(const remedy::GiveData& /*remedy*/) const { return options({.data = {"PATH"}}); }
  std::string operator()(const remedy::AllowUnsupported& /*remedy*/) const {
    return options({.allow_unsupported = true});
  }
  std::string operator()(const remedy::Inspect& /*remedy*/) const {
    return on_own_line(syntax().inspect(path_, std::nullopt));
  }

 private:
  std::string retry(const Job& job) const { return on_own_line(syntax().retry({path_, job_, subcommand_}, job)); }

  /// --input-shape runs before the recipes, so this puts the step `set_shape` just before the one that has failed.
  std::string fix_by_step(const remedy::FixInputShapes& fix, const Value& free_input) const {
    Datum::Map inputs;
    for (const remedy::TensorType& input : fix.examples) inputs.push_back({input.name, join(input.sizes, ",")});
    if (inputs.empty()) inputs.push_back({free_input.name, "SIZES"});

    Job job = job_;
    std::vector<Recipe> recipes = given_recipes(job);
    const auto fails_in_first_step = [this](const Recipe& recipe) {
      return tracker_.place().starts_with(recipe.origin + ", step 1 (");
    };
    const auto has_inputs_parameter = [](const Recipe& recipe) {
      const Datum* params = recipe.document.find("params");
      return params && params->find("inputs");
    };
    const auto place = std::ranges::find_if(recipes, fails_in_first_step);
    if (fix.examples.empty() || (place == recipes.end() && !tracker_.place().empty()) ||
        std::ranges::any_of(recipes, has_inputs_parameter)) {
      return cat(" put this step after the one that changes the input:\n    ",
                 to_json(Datum::Map{{"step", "set_shape"}, {"inputs", inputs}}, -1));
    }
    recipes.insert(place, Recipe{.name = "set_shape"});
    job.recipe.reset();
    job.more_recipes = std::move(recipes);
    job.settings.push_back({"inputs", inputs});
    return retry(job);
  }

  bool is_stored_with_sizes(const remedy::TensorType& input) const {
    const auto stored = inputs_.find(input.name);
    return stored != inputs_.end() && stored->second.shape == Shape(input.sizes.begin(), input.sizes.end());
  }

  /// Replaces what the job says of this input. --input-shape comes before the cut, so it misses the cut's new inputs.
  void set_sizes(Job& job, const remedy::TensorType& input) const {
    const std::string prefix = input.name + ':', sizes = join(input.sizes, ",");
    if (!job.inputs.empty() && !inputs_.contains(input.name)) {
      std::erase_if(job.tensor_types,
                    [&](const std::string& given) { return given.starts_with(prefix + input.dtype); });
      job.tensor_types.push_back(cat(prefix, input.dtype, ':', sizes));
      return;
    }
    std::erase_if(job.input_shapes, [&](const std::string& given) {
      const size_t colon = given.rfind(':');
      return colon == std::string::npos || given.substr(0, colon) == input.name;  // The only input needs no name.
    });
    job.input_shapes.push_back(prefix + sizes);
  }

  const Model& model_;
  const RunTracker& tracker_;
  const Job& job_;
  std::string_view subcommand_;
  std::string path_;
  bool has_named_dims_;
  std::map<std::string, Type> inputs_;
};

}  // namespace

void spell_remedies_of(const std::function<void()>& work, const Model& model, const Job& job,
                       std::string_view subcommand, const RunTracker& tracker) {
  const RemedySpeller speller(model, job, subcommand, tracker);
  try {
    work();
  } catch (const Remediable<InputError>& error) {
    throw InputError(speller.line(error, error.remedies()));
  } catch (const Remediable<RequestError>& error) {
    throw RequestError(speller.message(error, error.remedies()));
  }
}

void spell_remedies_of(const std::function<void()>& work) { spell_remedies_of(work, Model(), Job()); }

std::string advice_on(const Comparison& comparison) {
  return comparison.needs_data ? "; give " + syntax().option("--data") : "";
}

}  // namespace onnxcut
