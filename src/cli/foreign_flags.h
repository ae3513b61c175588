#pragma once

#include <string>
#include <string_view>

namespace onnxcut::cli {

/// How to say here what a flag of another tool says, or a flag that is named after a recipe or a step. Empty for any
/// other flag. Underscores count as dashes.
std::string advice_on_foreign_flag(std::string_view flag);

}  // namespace onnxcut::cli
