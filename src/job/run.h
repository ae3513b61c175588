#pragma once

#include "onnxcut/job/job.h"

namespace onnxcut {

/// Runs a job's plan and then `last_step`, if there is one, and verifies them together as the job asks.
/// `subcommand` is for the commands that errors offer, as for `command_line`.
JobReport run_and_check(Model& model, const Plan& plan, const Job& job, const Catalog& catalog,
                        const Step* last_step = nullptr, std::string_view subcommand = {});

}  // namespace onnxcut
