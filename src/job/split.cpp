#include "onnxcut/job/split.h"

#include <algorithm>
#include <filesystem>

#include "analysis/walks.h"
#include "base/messages.h"
#include "cut/cut.h"
#include "io/pending_model.h"
#include "job/remedies.h"
#include "onnxcut/io/io.h"
#include "onnxcut/recipe/select.h"

namespace onnxcut {

SplitReport split_model(const std::string& input, const std::vector<std::string>& at,
                        const std::optional<std::string>& folder, const Job& job, const Catalog& catalog) {
  return split_model(load(input), input, at, folder, job, catalog);
}

SplitReport split_model(Model head, const std::string& input, const std::vector<std::string>& at,
                        const std::optional<std::string>& folder, const Job& job, const Catalog& catalog) {
  Job head_job{.ir_version = job.ir_version,
               .simplify = job.simplify,
               .rewrite = job.rewrite,
               .verify = job.verify,
               .after_step = job.after_step};
  Job tail_job = head_job;
  Job preparation = job;
  preparation.simplify = false;
  preparation.ir_version.reset();
  if (!job.opset) preparation.verify = false;  // The other preparing steps change no node.
  run_job(head, preparation, catalog);

  Values asked;
  SplitPoints points;
  spell_remedies_of(
      [&] {
        asked = Selection(head.graph()).tensors(Datum::list_of(at));
        points = prepare_split(head, asked);
      },
      head, job);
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
    make_folder(*folder);
    beside = *folder / std::filesystem::path(input).filename();
  }
  report.head.after.path = default_output_path(beside, "head");
  report.tail.after.path = default_output_path(beside, "tail");
  // Both are written before either gets its name, so that a new head never stands beside an old tail.
  PendingModel head_file(head, report.head.after.path);
  PendingModel tail_file(tail, report.tail.after.path);
  report.tail.after.bytes = tail_file.commit();
  report.head.after.bytes = head_file.commit();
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
