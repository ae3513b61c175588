#pragma once

#include "onnxcut/job/job.h"

/// The parts of a job's summary that other reports share.
namespace onnxcut {

/// Writes labelled sections, one below the other.
class SummaryWriter {
 public:
  std::string text;

  SummaryWriter(Style style, bool detailed) : style_(style), detailed_(detailed) {}

  /// The label stands before the first line only.
  void section(std::string_view label, std::vector<std::string> lines, size_t most = SIZE_MAX);
  void ports(std::string_view label, const std::vector<ModelSummary::Port>& ports);
  /// The total, then the types whose counts changed most.
  void operators(const ModelSummary& before, const ModelSummary& after);
  /// What was run, the verdict and the notes.
  void findings(const JobReport& report);
  /// A line for each file that was written, and the time.
  void closing(std::vector<std::string> files, double seconds);

 private:
  void details(const RunReport& run);

  Style style_;
  bool detailed_;
};

size_t size_of_files(const std::vector<std::string>& paths);
/// Such as "1.2 GB".
std::string size_text(size_t bytes);

Datum counts_datum(const std::map<std::string, size_t>& counts);
Datum ports_datum(const std::vector<ModelSummary::Port>& ports);
Datum summary_datum(const ModelSummary& summary);

}  // namespace onnxcut
