#include "onnxcut/job/split.h"

#include <algorithm>
#include <filesystem>

#include "onnxcut/base/messages.h"
#include "onnxcut/io/io.h"
#include "onnxcut/passes/cut.h"
#include "onnxcut/recipe/select.h"

namespace onnxcut {
namespace {

std::vector<std::string> names_of(const Values& values) {
  std::vector<std::string> names;
  for (const Value* value : values) names.push_back(value->name);
  return names;
}

void save_part(const Model& part, const std::string& beside, std::string_view name, JobReport& report) {
  report.after.path = default_output_path(beside, name);
  report.after.bytes = save(part, report.after.path);
}

}  // namespace

SplitReport split_model(const std::string& input, const std::vector<std::string>& at,
                        const std::optional<std::string>& folder, const Job& job, const Catalog& catalog) {
  Job head_job{.simplify = job.simplify, .rewrite = job.rewrite, .verify = job.verify};
  Job tail_job = head_job;
  Job preparation = job;
  preparation.simplify = false;
  preparation.verify = false;
  Model head = load(input);
  run_job(head, preparation, catalog);

  const Values asked = Selection(head.graph()).tensors(Datum::list_of(at));
  const SplitPoints points = prepare_split(head, asked);
  head_job.outputs = names_of(points.head_outputs);
  tail_job.inputs = names_of(points.tail_inputs);
  tail_job.outputs = names_of(points.tail_outputs);
  SplitReport report;
  for (const Value* tensor : points.tail_inputs) {
    if (!tensor->is_input() && std::ranges::count(asked, tensor) == 0) report.also_crossing.push_back(tensor->name);
  }

  Model tail = head.clone();
  report.head = run_job(head, head_job, catalog);
  report.tail = run_job(tail, tail_job, catalog);
  if (!folder) return report;

  std::string beside = input;
  if (!folder->empty()) {
    std::error_code error;
    std::filesystem::create_directories(*folder, error);
    if (error) throw InputError("cannot make the folder ", quote(*folder), ": ", error.message());
    beside = *folder / std::filesystem::path(input).filename();
  }
  save_part(head, beside, "head", report.head);
  save_part(tail, beside, "tail", report.tail);
  return report;
}

std::string to_text(const SplitReport& report, Style style, bool detailed) {
  std::string text = cat(style.bold("The head"), '\n', to_text(report.head, style, detailed), '\n',
                         style.bold("The tail"), '\n', to_text(report.tail, style, detailed));
  if (report.also_crossing.empty()) return text;
  return cat(text, '\n', style.yellow(cat("Also crossing the cut: ", quote_some(report.also_crossing, 20), '.')), '\n');
}

Datum to_datum(const SplitReport& report) {
  return Datum::Map{{"head", to_datum(report.head)},
                    {"tail", to_datum(report.tail)},
                    {"also_crossing", Datum::list_of(report.also_crossing)}};
}

}  // namespace onnxcut
