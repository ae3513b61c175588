// From a job back to its flags, for messages that offer a command.
#include "job/command_line.h"

#include <algorithm>

#include "edit/interface/input_shapes.h"
#include "onnxcut/base/remedy.h"

namespace onnxcut {
namespace {

using Words = std::vector<std::string>;

std::string path_word(const std::string& path) {
  return path.empty() ? "MODEL" : shell_word(path.starts_with('-') ? "./" + path : path);
}

bool looks_like_flag(const std::string& word) { return word.starts_with('-'); }

/// The flag once for each value.
std::string repeated(std::string_view flag, const Words& values) {
  std::string text;
  for (const std::string& value : values) text += cat(' ', flag, looks_like_flag(value) ? '=' : ' ', shell_word(value));
  return text;
}

/// The flag once, before all the values.
std::string listed(std::string_view flag, const Words& values) {
  if (values.empty() || std::ranges::any_of(values, looks_like_flag)) return repeated(flag, values);
  std::string text = cat(' ', flag);
  for (const std::string& value : values) text += ' ' + shell_word(value);
  return text;
}

/// The inverse of `parse_setting`.
std::string spelled(const Datum::Entry& setting) {
  if (const auto* text = setting.value.as<std::string>()) {
    std::string plain = cat(setting.key, '=', *text);
    if (parse_setting(plain).value == setting.value) return plain;
  }
  return cat(setting.key, '=', to_json(setting.value, -1));
}

std::string flags_of(const Job& job) {
  std::string text =
      cat(repeated("--input-shape", job.input_shapes), repeated("--dim", job.dims), listed("--inputs", job.inputs),
          listed("--outputs", job.outputs), repeated("--tensor-type", job.tensor_types));
  if (job.freeze_inputs) text += " --freeze-inputs";
  if (job.opset) text += cat(" --opset ", *job.opset);
  if (job.ir_version) text += cat(" --ir-version ", *job.ir_version);
  const auto add_recipe = [&text](const Recipe& recipe) {
    text += repeated("--recipe", {recipe.name.empty() ? "RECIPE" : recipe.name});
  };
  if (job.recipe) add_recipe(*job.recipe);
  std::ranges::for_each(job.more_recipes, add_recipe);
  text += listed("--lower", job.lower);
  if (job.make_static) text += " --static";
  if (!job.target.empty()) text += repeated("--target", {job.target});
  if (job.allow_unsupported) text += " --allow-unsupported";
  for (const Datum::Entry& setting : job.settings) text += repeated("--set", {spelled(setting)});
  if (!job.simplify) text += " --no-simplify";
  if (job.rewrite.exact) text += " --exact";
  text += listed("--skip", {job.rewrite.skip.begin(), job.rewrite.skip.end()});
  if (job.verify) text += *job.verify ? " --verify" : " --no-verify";
  return text + repeated("--data", job.data);
}

/// Spells each remedy as what follows its advice: the user's whole command, changed, where the remedy leaves nothing to
/// fill in and only adds to the job, and else the flags alone.
class RemedySpeller {
 public:
  /// The model is as the job finds it. It and the tracker are looked at again when a remedy is spelled.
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
    if (fix.examples.empty()) return cat(" --input-shape NAME:SIZES", has_named_dims_ ? " or --dim NAME=SIZE" : "");
    Job job = job_;
    for (const remedy::TensorType& input : fix.examples) set_sizes(job, input);
    return command(job);
  }

  std::string operator()(const remedy::CutAt& cut) const {
    Job job = job_;
    job.outputs = cut.tensors;
    if (job.recipe) {
      // The recipe may name what is cut off, so flags take over what it did to the inputs.
      job.recipe.reset();
      job.more_recipes.clear();
      job.settings.clear();
      job.make_static = true;
      for (const remedy::TensorType& input : cut.inputs) {
        if (!is_stored_with_sizes(input)) set_sizes(job, input);
      }
    }
    return command(job);
  }

  std::string operator()(const remedy::ConvertOpset& convert) const {
    Job job = job_;
    job.opset = convert.version;
    return command(job);
  }

  std::string operator()(const remedy::FreezeInputs& /*freeze*/) const {
    Job job = job_;
    job.freeze_inputs = true;
    return command(job);
  }

  std::string operator()(const remedy::Split& split) const {
    Job job = job_;
    if (job.target.empty()) job.target = split.target;
    return cat(job_.target.empty() ? " take the step 'target' out of the recipe, and run" : "", "\n    ",
               command_line(path_, job, "split"));
  }

  std::string operator()(const remedy::DeclareType& type) const {
    return repeated("--tensor-type", {cat(type.tensor, ':', type.dtype, ":1,n,4")});
  }

  std::string operator()(const remedy::SetParameter& parameter) const {
    return cat(parameter.step.empty() ? "" : " --recipe " + shell_word(parameter.step),
               repeated("--set", {cat(parameter.name, '=', parameter.value)}));
  }

  std::string operator()(const remedy::SeparateNames& separate) const { return listed("--outputs", separate.names); }
  std::string operator()(const remedy::WriteTo& output) const { return " -o " + path_word(output.path); }
  std::string operator()(const remedy::FindNames& /*remedy*/) const {
    return cat(" onnxcut inspect ", path_word(path_), " --find REGEX");
  }
  std::string operator()(const remedy::ListRules& /*remedy*/) const { return " onnxcut list rules"; }
  std::string operator()(const remedy::MakeStatic& /*remedy*/) const { return " --static"; }
  std::string operator()(const remedy::GiveData& /*remedy*/) const { return " --data PATH"; }
  std::string operator()(const remedy::AllowUnsupported& /*remedy*/) const { return " --allow-unsupported"; }
  std::string operator()(const remedy::Inspect& /*remedy*/) const {
    return "\n    onnxcut inspect " + path_word(path_);
  }

 private:
  std::string command(const Job& job) const { return "\n    " + command_line(path_, job, subcommand_); }

  /// --input-shape runs before the recipes, so this puts the step `set_shape` just before the one that has failed.
  std::string fix_by_step(const remedy::FixInputShapes& fix, const Value& free_input) const {
    Datum::Map inputs;
    for (const remedy::TensorType& input : fix.examples) inputs.push_back({input.name, join(input.sizes, ",")});
    if (inputs.empty()) inputs.push_back({free_input.name, "SIZES"});

    Job job = job_;
    std::vector<Recipe> recipes = job.more_recipes;
    if (job.recipe) recipes.insert(recipes.begin(), *job.recipe);
    const auto fails_at_once = [this](const Recipe& recipe) {
      return tracker_.place().starts_with(recipe.origin + ", step 1 (");
    };
    const auto takes_the_setting = [](const Recipe& recipe) {
      const Datum* params = recipe.document.find("params");
      return params && params->find("inputs");
    };
    const auto place = std::ranges::find_if(recipes, fails_at_once);
    if (fix.examples.empty() || (place == recipes.end() && !tracker_.place().empty()) ||
        std::ranges::any_of(recipes, takes_the_setting)) {
      return cat(" put this step after the one that changes the input:\n    ",
                 to_json(Datum::Map{{"step", "set_shape"}, {"inputs", inputs}}, -1));
    }
    recipes.insert(place, Recipe{.name = "set_shape"});
    job.recipe.reset();
    job.more_recipes = std::move(recipes);
    job.settings.push_back({"inputs", inputs});
    return command(job);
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

std::string command_line(const std::string& path, const Job& job, std::string_view subcommand) {
  // A subcommand's own flags come last, where they cannot swallow the path.
  const std::string_view name = subcommand.substr(0, subcommand.find(' '));
  return cat("onnxcut ", name, name.empty() ? "" : " ", path_word(path), flags_of(job), subcommand.substr(name.size()));
}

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

std::string advice_on(const Comparison& comparison) { return comparison.needs_data ? "; give --data" : ""; }

}  // namespace onnxcut
