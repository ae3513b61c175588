#pragma once

#include "onnxcut/job/job.h"

/// The parts of a job's summary that other reports share.
namespace onnxcut {

size_t size_of_files(const std::vector<std::string>& paths);
/// Such as "1.2 GB".
std::string size_text(size_t bytes);

Datum counts_datum(const std::map<std::string, size_t>& counts);
Datum ports_datum(const std::vector<ModelSummary::Port>& ports);
Datum summary_datum(const ModelSummary& summary);

}  // namespace onnxcut
