#include "job/summary.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "analysis/walks.h"
#include "base/system.h"
#include "io/saved_types.h"
#include "onnxcut/job/job.h"

namespace onnxcut {
namespace {

using Map = Datum::Map;

std::string fixed(double number, int decimals) {
  std::array<char, 64> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), number, std::chars_format::fixed, decimals).ptr};
}

std::string spaces(size_t width, size_t used) { return std::string(width - std::min(width, used), ' '); }

}  // namespace

void SummaryWriter::section(std::string_view label, std::vector<std::string> lines, size_t most) {
  if (!detailed_ && lines.size() - 1 > most && !lines.empty()) {
    lines[most] = style_.faint(cat("and ", lines.size() - most, " more; -v lists all"));
    lines.resize(most + 1);
  }
  for (const std::string& line : lines) {
    text += cat(label.empty() ? "" : style_.bold(label), spaces(11, label.size()), line, '\n');
    label = {};
  }
}

void SummaryWriter::ports(std::string_view label, const std::vector<ModelSummary::Port>& ports) {
  size_t width = 0;
  for (const auto& port : ports) width = std::max(width, std::min<size_t>(printable(port.name).size(), 40));
  std::vector<std::string> lines;
  for (const auto& port : ports) {
    const std::string name = printable(port.name);
    lines.push_back(cat(name, spaces(width, name.size()), "  ", printable(to_string(port.type))));
  }
  section(label, lines, 12);
}

void SummaryWriter::operators(const ModelSummary& before, const ModelSummary& after) {
  std::map<std::string, std::pair<int64_t, int64_t>> counts;
  for (const auto& [type, count] : before.operators_by_type) counts[type].first = static_cast<int64_t>(count);
  for (const auto& [type, count] : after.operators_by_type) counts[type].second = static_cast<int64_t>(count);
  std::vector<std::pair<int64_t, std::string>> changes;
  for (const auto& [type, count] : counts) {
    if (count.first == count.second) continue;
    changes.emplace_back(-std::abs(count.first - count.second),
                         cat(printable(type), ' ', count.first, " -> ", count.second));
  }
  std::ranges::sort(changes);
  constexpr size_t in_a_line = 4;
  std::vector<std::string> lines{cat(before.operators, " -> ", style_.green(cat(after.operators)))};
  for (size_t first = 0; first < changes.size() && (detailed_ || first < 2 * in_a_line); first += in_a_line) {
    std::vector<std::string> line;
    for (size_t i = first; i < std::min(first + in_a_line, changes.size()); ++i) line.push_back(changes[i].second);
    lines.push_back(style_.faint(join(line)));
  }
  section("operators", lines);
}

void SummaryWriter::details(const RunReport& run) {
  std::vector<std::string> lines;
  for (const StepReport& step : run.steps) lines.push_back(cat(step.name, ", ", fixed(step.seconds, 3), " s"));
  section("steps", lines);
  lines.clear();
  for (const auto& [rule, count] : run.rewrites.applied) lines.push_back(cat(rule, " x", count));
  section("rules", lines);
}

void SummaryWriter::findings(const JobReport& report) {
  if (detailed_) details(report.run);
  if (report.verification) section("check", report.verification->lines);
  for (const std::string& note : report.run.notes) section("note", {style_.yellow(note)});
}

void SummaryWriter::closing(std::vector<std::string> files, double seconds) {
  const std::string time = cat("in ", fixed(seconds, 2), " s");
  if (files.empty()) return section("done", {cat(time, "; no file was written")});
  files.back() += ", " + time;
  section("wrote", std::move(files));
}

size_t size_of_files(const std::vector<std::string>& paths) {
  size_t bytes = 0;
  for (const std::string& path : paths) {
    if (const auto status = os::status_of(path)) bytes += status->size;
  }
  return bytes;
}

std::string size_text(size_t bytes) {
  if (bytes < 1000) return cat(bytes, " B");
  auto size = static_cast<double>(bytes) / 1000;
  std::string_view units = "kMGT";
  for (; size >= 999.95 && units.size() > 1; units.remove_prefix(1)) size /= 1000;
  return cat(fixed(size, 1), ' ', units.front(), 'B');
}

Datum counts_datum(const std::map<std::string, size_t>& counts) {
  Map entries;
  for (const auto& [name, count] : counts) entries.push_back({name, count});
  return entries;
}

Datum ports_datum(const std::vector<ModelSummary::Port>& ports) {
  Datum::List list;
  for (const auto& [name, type] : ports) {
    Datum::List sizes;
    for (const Dim& dim : type.shape.value_or(Shape{}))
      sizes.push_back(dim.is_constant() ? Datum(*dim.constant()) : Datum(to_string(dim)));
    list.emplace_back(Map{{"name", name},
                          {"type", type.dtype == DType::Undefined ? Datum() : Datum(to_string(type.dtype))},
                          {"shape", type.shape ? Datum(sizes) : Datum()}});
  }
  return list;
}

Datum summary_datum(const ModelSummary& summary) {
  return Map{{"path", summary.path.empty() ? Datum() : Datum(summary.path)},
             {"bytes", summary.bytes ? Datum(*summary.bytes) : Datum()},
             {"operators", summary.operators},
             {"operators_by_type", counts_datum(summary.operators_by_type)},
             {"inputs", ports_datum(summary.inputs)},
             {"outputs", ports_datum(summary.outputs)}};
}

ModelSummary summarize(const Model& model) {
  ModelSummary summary{.operators_by_type = count_operators(model)};
  for (const auto& [type, count] : summary.operators_by_type) summary.operators += count;
  const Graph& main = model.graph();
  for (const Value* input : main.inputs()) {
    if (!input->initializer()) summary.inputs.push_back({input->name, input->declared});
  }
  const SavedTypes types(main);
  for (size_t i = 0; i < main.ports().size(); ++i) {
    summary.outputs.push_back({main.ports()[i].name, types.output(main, i)});
  }
  return summary;
}

std::string to_text(const JobReport& report, Style style, bool detailed) {
  const ModelSummary& before = report.before;
  const ModelSummary& after = report.after;
  SummaryWriter writer(style, detailed);
  writer.operators(before, after);
  writer.ports("inputs", after.inputs);
  writer.ports("outputs", after.outputs);
  writer.findings(report);
  std::vector<std::string> files;
  if (after.bytes) {
    const std::string was = before.bytes ? cat(" (was ", size_text(*before.bytes), ')') : "";
    files.push_back(cat(printable(after.path), ", ", size_text(*after.bytes), was));
  }
  writer.closing(files, report.seconds);
  return writer.text;
}

Datum to_datum(const JobReport& report) {
  Datum::List steps;
  for (const StepReport& step : report.run.steps) {
    steps.emplace_back(Map{{"step", step.name}, {"effect", cat(to_string(step.effect))}, {"seconds", step.seconds}});
  }
  Datum verification;
  if (const auto& checked = report.verification) {
    verification =
        Map{{"verified", checked->verified}, {"lines", Datum::list_of(checked->lines)}, {"details", checked->details}};
  }
  return Map{{"before", summary_datum(report.before)},
             {"after", summary_datum(report.after)},
             {"steps", steps},
             {"rules", counts_datum(report.run.rewrites.applied)},
             {"verification", verification},
             {"notes", Datum::list_of(report.run.notes)},
             {"seconds", report.seconds}};
}

}  // namespace onnxcut
