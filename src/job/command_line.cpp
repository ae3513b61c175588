// From a job back to its flags, for messages that offer a command.
#include "job/command_line.h"

#include <algorithm>

#include "job/flags.h"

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
  for (const Recipe& recipe : given_recipes(job))
    text += repeated("--recipe", {recipe.name.empty() ? "RECIPE" : recipe.name});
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

class CommandLineSyntax final : public Syntax {
 public:
  std::string option(std::string_view flag) const override { return std::string(flag); }
  std::string options(const Job& job) const override { return flags_of(job).erase(0, 1); }

  std::string retry(const JobRequest& request, const Job& changed) const override {
    return command_line(request.path, changed, request.subcommand);
  }

  std::string output(const std::string& path) const override { return "-o " + path_word(path); }
  std::string split(const std::string& path, const Job& job) const override { return command_line(path, job, "split"); }

  std::string inspect(const std::string& path, const std::optional<std::string>& find) const override {
    return cat("onnxcut inspect ", path_word(path), find ? repeated("--find", {*find}) : "");
  }

  std::string list_rules() const override { return "onnxcut list rules"; }
};

}  // namespace

std::string command_line(const std::string& path, const Job& job, std::string_view subcommand) {
  // A subcommand's own flags come last, where they cannot swallow the path.
  const std::string_view name = subcommand.substr(0, subcommand.find(' '));
  return cat("onnxcut ", name, name.empty() ? "" : " ", path_word(path), flags_of(job), subcommand.substr(name.size()));
}

std::string split_subcommand(const PartsOptions& options) {
  std::string text = "split";
  if (options.emit_c) text += " --emit c";
  if (options.chip_type != DType::Float32) text += cat(" --chip-type ", options.chip_type);
  if (options.chip_channels_last) text += " --chip-layout nhwc";
  if (options.parts) text += cat(" --parts ", *options.parts);
  for (const Words& selectors : options.cuts) text += listed("--at", selectors);
  return text;
}

const Syntax& command_line_syntax() {
  static const CommandLineSyntax instance;
  return instance;
}

}  // namespace onnxcut
