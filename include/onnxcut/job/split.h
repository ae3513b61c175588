#pragma once

#include "onnxcut/job/job.h"

namespace onnxcut {

struct SplitReport {
  JobReport head, tail;
  std::vector<std::string> also_crossing;  ///< What the tail reads from the head beyond the tensors asked for.
};

/// Writes NAME.head.onnx and NAME.tail.onnx into `folder`, or beside the model where that is empty; without a folder
/// it is a dry run. `at` are selectors. The job's shapes and types apply before, and its simplifying to each part.
SplitReport split_model(const std::string& input, const std::vector<std::string>& at,
                        const std::optional<std::string>& folder, const Job& job, const Catalog& catalog);
/// The same for a model in memory, which the files are named after as if `input` were its path.
SplitReport split_model(Model head, const std::string& input, const std::vector<std::string>& at,
                        const std::optional<std::string>& folder, const Job& job, const Catalog& catalog);

std::string to_text(const SplitReport& report, Style style = {}, bool detailed = false);
Datum to_datum(const SplitReport& report);

}  // namespace onnxcut
