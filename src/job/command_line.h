#pragma once

#include "job/run_tracker.h"
#include "onnxcut/job/job.h"
#include "onnxcut/verify/compare.h"

namespace onnxcut {

/// The command that runs the job on that file, with every word quoted for a shell. An empty path reads "MODEL".
/// The subcommand may have flags of its own, as in "split --parts 2".
std::string command_line(const std::string& path, const Job& job, std::string_view subcommand = {});

/// Runs `work`, which carries the job out on the model. Where that throws an error with remedies, this throws one of
/// the same kind, whose message spells them as flags or as a whole command.
void spell_remedies_of(const std::function<void()>& work, const Model& model, const Job& job,
                       std::string_view subcommand = {}, const RunTracker& tracker = {});
/// For work that has no model yet, or no job.
void spell_remedies_of(const std::function<void()>& work);

/// What to put after the comparison's conclusion: the flag that would let it check more, or nothing.
std::string advice_on(const Comparison& comparison);

}  // namespace onnxcut
