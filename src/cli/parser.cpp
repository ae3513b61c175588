#include "cli/parser.h"

#include <CLI/CLI.hpp>

#include "base/system.h"
#include "cli/foreign_flags.h"
#include "onnxcut/base/error.h"

namespace onnxcut::cli {
namespace {

using Words = std::vector<std::string>;

/// No word of a command line can hold this mark, which hides from CLI11 what a word would mean to it.
constexpr char mark = '\0';

/// The words from last to first, as CLI11 takes them. It reads "[a,b]" as a list, "{}" as an empty one, and "split" as
/// a subcommand wherever it stands, but all of these may be names of tensors.
Words marked(Words words, const Words& subcommands) {
  for (size_t i = 0; i < words.size(); ++i) {
    std::string& word = words[i];
    const bool is_special = word.ends_with(']') || word == "{}" || word == "%%" || word == "++";
    const bool ends_in_subcommand = std::ranges::count(subcommands, word.substr(word.rfind('.') + 1)) > 0;
    const bool is_subcommand = i == 0 && std::ranges::count(subcommands, word) > 0;
    if (is_special || (ends_in_subcommand && !is_subcommand)) word += mark;
  }
  std::ranges::reverse(words);
  return words;
}

std::string unmarked(std::string word) {
  std::erase(word, mark);
  return word;
}

std::string name_of(const Option& option) { return option.names.substr(option.names.rfind(',') + 1); }

template <class Number>
CLI::Option* add_number(CLI::App& app, const Option& option, std::string_view wanted, Invocation& call) {
  const std::string name = name_of(option);
  // CLI11 would drop separators, and so read "0,001" as 1. It would also read "013" as octal.
  const auto as_decimal = [name, wanted](std::string word) {
    if (word.find_first_of(",_'") == std::string::npos) {
      while (word.starts_with('0') && word.size() > 1 && word[1] != '.' && word[1] != 'e') word.erase(0, 1);
      if (!word.empty() && CLI::TypeValidator<Number>()(word).empty()) return word;
    }
    throw InputError(name, " takes ", wanted, ", not ", quote(unmarked(word)));
  };
  const auto store = [name, &call](const Number& number) { call.numbers[name] = number; };
  return app.add_option_function<Number>(option.names, store, option.help)->transform(as_decimal);
}

void add(CLI::App& app, const Option& option, Invocation& call) {
  const auto add_text = [&] { return app.add_option(option.names, CLI::callback_t(), option.help); };
  CLI::Option* added = nullptr;
  switch (option.takes) {
    case Takes::Nothing: added = app.add_flag(option.names, option.help)->disable_flag_override(); break;
    case Takes::One: added = add_text(); break;
    case Takes::Integer: added = add_number<int64_t>(app, option, "an integer", call); break;
    case Takes::Number: added = add_number<double>(app, option, "a number", call); break;
    case Takes::OneEachTime: added = add_text()->take_all(); break;
    case Takes::Several:
    case Takes::Groups: added = add_text()->take_all()->expected(1, -1)->allow_extra_args(); break;
  }
  if (option.takes == Takes::Groups) added->inject_separator();
  const bool takes_several = option.takes == Takes::Several || option.takes == Takes::Groups;
  added->required(option.required)->option_text(option.value_name + (takes_several ? "..." : ""));
}

/// A first word that names no file, and does not look like a path, was probably meant as a command.
void refuse_unknown_command(const Words& words, const Words& commands) {
  if (words.empty() || words[0].starts_with('-')) return;
  const bool is_file = os::status_of(words[0]).has_value();
  if (is_file && words.size() > 1 && std::ranges::count(commands, words[1]) > 0)
    throw InputError("the command comes first: onnxcut ", words[1], ' ', shell_word(words[0]));
  if (is_file || words[0].find_first_of("./") != std::string::npos) return;
  const std::string as_model = words[0] + ".onnx";
  const std::string near = did_you_mean(words[0], os::status_of(as_model) ? Words{as_model} : commands);
  throw InputError(
      "there is no command or file ", quote(words[0]),
      near.empty() ? "; to simplify or cut, start with the model, as in `onnxcut model.onnx`, or see --help" : near);
}

/// The way out, for a word that no option takes. Mostly it is a second value of the option before it.
std::string advice_on_extra(const std::string& word, const Words& words, const std::vector<Option>& options) {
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

/// The right spelling of an option that the command lacks, to follow the error's first words.
std::string advice_on_unknown(const std::string& flag, const std::vector<Option>& options,
                              const std::vector<const Command*>& commands) {
  Words names, owners;
  std::ranges::transform(options, std::back_inserter(names), name_of);
  for (const Command* command : commands) {
    if (flag == "--" + command->name) return cat("; the command comes first: onnxcut ", command->name, " ...");
    if (std::ranges::count(command->options, flag, name_of) > 0)
      owners.push_back(cat("`onnxcut ", command->name.empty() ? "MODEL" : command->name, '`'));
  }
  const std::string near = did_you_mean(flag, names);
  if (!owners.empty()) return cat("; it goes with ", join(owners, " or "), near);
  // The advice names options of the commands that write models.
  const std::string foreign = std::ranges::count(names, "--recipe") > 0 ? advice_on_foreign_flag(flag) : "";
  if (!foreign.empty()) return "; " + foreign;
  return near.empty() ? "; see --help" : near;
}

void refuse_extras(const CLI::App& app, const Words& words, const std::vector<Option>& options,
                   const std::vector<const Command*>& commands) {
  Words extras = app.remaining(true);
  std::erase(extras, "--");
  if (extras.empty()) return;
  // An unknown option's value is left over too, or is taken for a positional argument; the option is the cause.
  std::ranges::stable_partition(extras, [](const std::string& word) { return word.starts_with('-'); });
  const std::string word = unmarked(extras.front());
  if (!word.starts_with('-'))
    throw InputError("unexpected argument ", quote(word), "; ", advice_on_extra(word, words, options));
  throw InputError("unknown option ", quote(word),
                   advice_on_unknown(word.substr(0, word.find('=')), options, commands));
}

/// CLI11 speaks of numbers of arguments where an option lacks its value or is repeated.
std::string message_of(const CLI::ParseError& error, const std::vector<Option>& options) {
  const std::string_view message = error.what();
  for (const Option& option : options) {
    if (option.takes == Takes::Nothing || !message.starts_with(name_of(option) + ':')) continue;
    if (message.find("At most") != std::string_view::npos) return name_of(option) + " may be given only once";
    return cat(name_of(option), " needs its ", option.value_name, "; see --help");
  }
  return printable(message) + "; see --help";
}

}  // namespace

std::variant<Call, Help> parse(const Command& main, const std::vector<Command>& subcommands, const Words& words) {
  CLI::App program(main.summary, "onnxcut");
  program.allow_extras()->get_formatter()->column_width(36);
  Call call{.command = &main};
  CLI::App* app = &program;
  Words names;
  std::vector<const Command*> commands{&main};
  for (const Command& subcommand : subcommands) {
    commands.push_back(&subcommand);
    names.push_back(subcommand.name);
    CLI::App* added = program.add_subcommand(subcommand.name, subcommand.summary);
    if (words.empty() || !added->check_name(words.front())) continue;
    call.command = &subcommand;
    app = added;
  }
  program.usage("onnxcut MODEL [OPTIONS]\nonnxcut SUBCOMMAND ...");
  if (app == &program) refuse_unknown_command(words, names);

  // Declaring the options of the other commands too would only cost time.
  std::vector<Option> options = call.command->options;
  options.insert(options.end(), {{.names = "--json", .help = "Print the result as JSON"},
                                 {.names = "-q,--quiet", .help = "Print no summary and no progress"},
                                 {.names = "-v,--verbose", .help = "Print more"}});
  for (const Option& option : options) add(*app, option, call.invocation);
  try {
    program.parse(marked(words, names));
  } catch (const CLI::CallForHelp&) {
    return Help{cat(program.help(), "\nEXAMPLES:\n", call.command->examples)};
  } catch (const CLI::ParseError& error) {
    refuse_extras(program, words, options, commands);  // A required option may be missing because it is misspelled.
    throw InputError(message_of(error, options));
  }
  refuse_extras(program, words, options, commands);
  for (const Option& option : options) {
    const std::string name = name_of(option);
    for (const std::string& word : app->get_option(name)->results())
      call.invocation.values[name].push_back(unmarked(word));
  }
  return call;
}

}  // namespace onnxcut::cli
