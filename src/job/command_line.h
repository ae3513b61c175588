#pragma once

#include "onnxcut/job/job.h"

namespace onnxcut {

/// The command that runs the job on that file, with every word quoted for a shell. An empty path reads "MODEL".
std::string command_line(const std::string& path, const Job& job, std::string_view subcommand = {});

/// Runs `work`, which carries the job out on the model. Where that throws an error with remedies, this throws one of
/// the same kind, whose message spells them as flags or as a whole command.
void spell_remedies_of(const std::function<void()>& work, const Model& model, const Job& job,
                       std::string_view subcommand = {});

}  // namespace onnxcut
