#pragma once

#include "job/run_tracker.h"
#include "onnxcut/job/job.h"
#include "onnxcut/verify/compare.h"

namespace onnxcut {

/// Runs `work`, which carries the job out on the model. Where `work` throws an error with remedies, this throws one of
/// the same kind, whose message spells them in the front end's `syntax()`.
void spell_remedies_of(const std::function<void()>& work, const Model& model, const Job& job,
                       std::string_view subcommand = {}, const RunTracker& tracker = {});
/// For work that has no model yet, or no job.
void spell_remedies_of(const std::function<void()>& work);

/// What to put after the comparison's conclusion: the option that would let it check more, or nothing.
std::string advice_on(const Comparison& comparison);

}  // namespace onnxcut
