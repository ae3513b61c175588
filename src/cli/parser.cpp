#include "cli/parser.h"

#include <CLI/CLI.hpp>

#include "onnxcut/base/error.h"

namespace onnxcut::cli {
namespace {

/// CLI11 reads "[a,b]" as a list and "{}" as an empty one, but they may be names. No word of a command line can hold
/// this mark, which hides them.
constexpr char mark = '\0';

std::string unmarked(std::string word) {
  std::erase(word, mark);
  return word;
}

CLI::Option* add(CLI::App& app, const Option& option) {
  if (option.takes == Takes::Nothing) return app.add_flag(option.names, option.help)->disable_flag_override();
  CLI::Option* added = app.add_option(option.names, CLI::callback_t(), option.help)->required(option.required);
  if (option.takes != Takes::One) added->take_all();
  if (option.takes == Takes::Several) added->expected(1, -1)->allow_extra_args();
  return added->option_text(option.value_name + (option.takes == Takes::Several ? "..." : ""));
}

[[noreturn]] void refuse_extra(const std::string& word, const std::vector<Option>& options) {
  if (!word.starts_with('-')) {
    const bool writes = std::ranges::count(options, "-o,--output", &Option::names) > 0;
    throw InputError("unexpected argument ", quote(word),
                     writes ? "; give one model, and the output after -o" : "; see --help");
  }
  std::vector<std::string> names;
  for (const Option& option : options) names.push_back(option.names.substr(option.names.rfind(',') + 1));
  const std::string near = did_you_mean(word.substr(0, word.find('=')), names);
  throw InputError("unknown option ", quote(word), near.empty() ? "; see --help" : near);
}

}  // namespace

std::variant<Invocation, Help> parse(const Command& command, std::vector<std::string> words) {
  std::vector<Option> options = command.options;
  options.insert(options.end(), {{.names = "--json", .help = "Print the result as JSON"},
                                 {.names = "-q,--quiet", .help = "Print no summary and no progress"},
                                 {.names = "-v,--verbose", .help = "Print more"}});
  CLI::App app(command.summary, command.name.empty() ? "onnxcut" : "onnxcut " + command.name);
  app.allow_extras();
  app.get_formatter()->column_width(36);
  std::vector<CLI::Option*> added;
  for (const Option& option : options) added.push_back(add(app, option));

  for (std::string& word : words) {
    if (word.ends_with(']') || word == "{}" || word == "%%" || word == "++") word += mark;
  }
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    return Help{cat(app.help(), "\nEXAMPLES:\n", command.examples, command.examples.ends_with('\n') ? "" : "\n")};
  } catch (const CLI::ParseError& error) {
    throw InputError(printable(error.what()), "; see --help");
  }
  std::vector<std::string> extras = app.remaining();
  std::erase(extras, "--");
  // An unknown option's value is left over too, or is taken for a positional argument; the option is the cause.
  std::ranges::stable_partition(extras, [](const std::string& word) { return word.starts_with('-'); });
  if (!extras.empty()) refuse_extra(unmarked(extras.front()), options);

  Invocation call;
  for (size_t i = 0; i < options.size(); ++i) {
    if (added[i]->count() == 0) continue;
    const std::string name = options[i].names.substr(options[i].names.rfind(',') + 1);
    if (options[i].takes == Takes::One && added[i]->count() > 1) throw InputError(name, " may be given only once");
    std::ranges::transform(added[i]->results(), std::back_inserter(call.values[name]), unmarked);
  }
  return call;
}

}  // namespace onnxcut::cli
