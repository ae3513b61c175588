#pragma once

#include "job/remedies.h"
#include "job/syntax.h"
#include "onnxcut/job/parts.h"

namespace onnxcut {

/// The command that runs the job on that file, with every word quoted for a shell. An empty path reads "MODEL".
/// The subcommand may have flags of its own, as in "split --parts 2".
std::string command_line(const std::string& path, const Job& job, std::string_view subcommand = {});
/// "split", with the flags for these options.
std::string split_subcommand(const PartsOptions& options);

const Syntax& command_line_syntax();

}  // namespace onnxcut
