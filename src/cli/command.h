#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <variant>

#include "onnxcut/base/style.h"

namespace onnxcut::cli {

enum class Takes : uint8_t {
  Nothing,
  One,
  Integer,
  Number,
  OneEachTime,  ///< One value, and the option may be repeated.
  Several,      ///< Every word up to the next option; it may be repeated too.
  Groups,       ///< The same, and each time is a group of its own; see `Invocation::groups`.
};

struct Option {
  std::string names;  ///< "-o,--output", or "MODEL" for a positional argument.
  Takes takes = Takes::Nothing;
  std::string value_name;
  std::string help;
  bool required = false;
};

/// A parsed command line. An option goes by the last of its names. Every command has --json, --quiet and --verbose.
struct Invocation {
  std::map<std::string, std::vector<std::string>, std::less<>> values;
  std::map<std::string, std::variant<int64_t, double>, std::less<>> numbers;
  Style style;  ///< For standard output.

  bool has(std::string_view option) const;
  /// Empty where it was not given.
  std::string text(std::string_view option) const;
  std::vector<std::string> texts(std::string_view option) const;
  std::vector<std::vector<std::string>> groups(std::string_view option) const;
  /// For an option that takes this kind of number.
  std::optional<int64_t> integer(std::string_view option) const;
  std::optional<double> number(std::string_view option) const;
};

/// What a command prints on standard output, and its exit status.
struct Outcome {
  std::string text;
  int status = 0;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  std::string examples;  ///< Lines for --help.
  /// The caller prints errors, as JSON too under --json, and turns them into exit statuses.
  std::function<Outcome(const Invocation&)> run;
};

Command job_command();
Command inspect_command();
Command compare_command();
Command split_command();
Command join_command();
Command list_command();

}  // namespace onnxcut::cli
