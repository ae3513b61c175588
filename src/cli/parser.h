#pragma once

#include <variant>

#include "cli/command.h"

namespace onnxcut::cli {

struct Help {
  std::string text;
};

/// Reads the words after the command's name. Throws InputError.
std::variant<Invocation, Help> parse(const Command& command, const std::vector<std::string>& words);

}  // namespace onnxcut::cli
