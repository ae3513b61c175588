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

bool is_positional(const Option& option) { return !option.names.starts_with('-'); }
std::string name_of(const Option& option) { return option.names.substr(option.names.rfind(',') + 1); }

CLI::Option* add(CLI::App& app, const Option& option) {
  if (option.takes == Takes::Nothing) return app.add_flag(option.names, option.help)->disable_flag_override();
  CLI::Option* added = app.add_option(option.names, CLI::callback_t(), option.help);
  if (!is_positional(option)) added->take_all();
  if (option.takes == Takes::Several) added->expected(1, -1)->allow_extra_args();
  return added->option_text(option.value_name + (option.takes == Takes::Several ? "..." : ""));
}

/// The way out, for a word that no option takes. Mostly it is a second value of the option before it.
std::string advice_on_extra(const std::string& word, const std::vector<std::string>& words,
                            const std::vector<Option>& options) {
  const auto place = std::ranges::find(words, word) - words.begin();
  const auto before = place < 2 ? options.end() : std::ranges::find(options, words[place - 2], name_of);
  if (before != options.end() && before->takes != Takes::Nothing && !word.ends_with(".onnx")) {
    const bool has_plural = std::ranges::count(options, name_of(*before) + 's', name_of) > 0;
    return cat(name_of(*before), " takes one ", before->value_name, ", without spaces",
               before->takes == Takes::OneEachTime ? ", and may be repeated" : "",
               has_plural ? cat("; did you mean '", name_of(*before), "s'?") : "");
  }
  return std::ranges::count(options, "--output", name_of) > 0 ? "give one model, and the output after -o"
                                                              : "see --help";
}

[[noreturn]] void refuse_extra(const std::string& word, const std::vector<std::string>& words,
                               const std::vector<Option>& options) {
  if (!word.starts_with('-'))
    throw InputError("unexpected argument ", quote(word), "; ", advice_on_extra(word, words, options));
  std::vector<std::string> names;
  for (const Option& option : options) names.push_back(name_of(option));
  const std::string near = did_you_mean(word.substr(0, word.find('=')), names);
  throw InputError("unknown option ", quote(word), near.empty() ? "; see --help" : near);
}

}  // namespace

std::variant<Invocation, Help> parse(const Command& command, const std::vector<std::string>& words) {
  std::vector<Option> options = command.options;
  options.insert(options.end(), {{.names = "--json", .help = "Print the result as JSON"},
                                 {.names = "-q,--quiet", .help = "Print no summary and no progress"},
                                 {.names = "-v,--verbose", .help = "Print more"}});
  CLI::App app(command.summary, command.name.empty() ? "onnxcut" : "onnxcut " + command.name);
  app.allow_extras();
  app.get_formatter()->column_width(36);
  std::vector<CLI::Option*> added;
  for (const Option& option : options) added.push_back(add(app, option));

  std::vector<std::string> marked(words.rbegin(), words.rend());
  for (std::string& word : marked) {
    if (word.ends_with(']') || word == "{}" || word == "%%" || word == "++") word += mark;
  }

  try {
    app.parse(marked);
  } catch (const CLI::CallForHelp&) {
    return Help{cat(app.help(), "\nEXAMPLES:\n", command.examples, command.examples.ends_with('\n') ? "" : "\n")};
  } catch (const CLI::ParseError& error) {
    for (const Option& option : options) {
      if (std::string_view(error.what()).starts_with(name_of(option) + ':') && !option.value_name.empty())
        throw InputError(name_of(option), " needs its ", option.value_name, "; see --help");
    }
    throw InputError(printable(error.what()), "; see --help");
  }
  std::vector<std::string> extras = app.remaining();
  std::erase(extras, "--");
  // An unknown option's value is left over too, or is taken for a positional argument; the option is the cause.
  std::ranges::stable_partition(extras, [](const std::string& word) { return word.starts_with('-'); });
  if (!extras.empty()) refuse_extra(unmarked(extras.front()), words, options);

  Invocation call;
  for (size_t i = 0; i < options.size(); ++i) {
    const std::string name = name_of(options[i]);
    if (added[i]->count() == 0 && options[i].required) throw InputError(name, " is required; see --help");
    if (added[i]->count() == 0) continue;
    if (options[i].takes == Takes::One && added[i]->count() > 1) throw InputError(name, " may be given only once");
    std::ranges::transform(added[i]->results(), std::back_inserter(call.values[name]), unmarked);
  }
  return call;
}

}  // namespace onnxcut::cli
