#include "onnxcut/job/parts.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <filesystem>

#include "analysis/regions.h"
#include "base/messages.h"
#include "batch/operators.h"
#include "fold/fold.h"
#include "io/pending_model.h"
#include "job/command_line.h"
#include "job/earlier_target.h"
#include "job/manifest.h"
#include "job/run.h"
#include "job/summary.h"
#include "legalize/target_record.h"
#include "lowering/plugins/plugins.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/recipe/select.h"
#include "partition/pipeline/pipeline.h"
#include "tail/standard.h"

namespace onnxcut {
namespace {

namespace fs = std::filesystem;

/// Targets and lowerings, except those that may change the types at a part's ends: they must see the whole model.
bool runs_on_each_part(const PlannedStep& planned) {
  return planned.step->phase == Phase::Legalize && planned.step->effect != Effect::ChangesResults;
}

/// The steps that each part goes through on its own.
struct PartPlans {
  Plan network, host;
};

/// Takes the targets out of the whole model's plan, since they are for the network alone.
PartPlans take_part_plans(Plan& whole, bool simplifies, const Job& job, const Catalog& catalog) {
  const Plan simplify = make_plan(Job{.simplify = simplifies}, catalog);
  PartPlans plans{simplify, simplify};
  std::ranges::copy_if(whole, std::back_inserter(plans.network), runs_on_each_part);
  if (job.ir_version) plans.host.push_back(whole.back());
  std::erase_if(whole, runs_on_each_part);
  return plans;
}

std::string kind_of(bool is_network) { return is_network ? "network" : "host"; }

/// Neither a chip nor a host has TensorRT's plugins.
void replace_plugins(StepContext& context, bool simplifies) {
  Model& model = context.model();
  if (lowering::plugin_nodes(model).empty()) return;
  lowering::lower_plugins(model);
  for (const Node* node : lowering::plugin_nodes(model))
    throw RequestError("cannot lower ", describe(*node), ": ",
                       lowering::why_plugin_stays(*node, model.opset()).value());
  context.rewrite(simplifies ? context.rules() : folding_rules());
}

Partition network_and_host_parts(StepContext& context, bool simplifies) {
  if (!batch::batched_inputs(context.model()).empty())
    batch::refuse_symbolic_batch(context.model(), "the parts have fixed shapes");
  replace_plugins(context, simplifies);
  return partition(context.model());
}

void finish_parts(Partition& partition, const PartPlans& plans, const Catalog& catalog, StepContext& context) {
  for (size_t index = 0; index < partition.parts.size(); ++index) {
    auto& [is_network, model] = partition.parts[index];
    tail::lower_to_standard_operators(model);
    const std::string label = cat("Part ", index, " (", kind_of(is_network), ')');
    const RunReport run = in_place(lowercase(label), [&] {
      return run_plan(model, is_network ? plans.network : plans.host, catalog, {context.rewrite_options()});
    });
    for (const std::string& note : run.notes) context.note(cat(label, ": ", note));
  }
}

/// All files are written before any gets its name, and parts.json gets its name last.
void write_files(const Partition& partition, const CProgram& program, const std::string& name, const fs::path& folder,
                 PartsReport& report) {
  make_folder(folder);
  std::vector<std::string> files;
  std::deque<PendingModel> models;
  for (size_t index = 0; index < partition.parts.size(); ++index) {
    const Part& part = partition.parts[index];
    files.push_back(cat(name, '.', index, '.', kind_of(part.is_network), ".onnx"));
    report.parts[index].summary.path = folder / files.back();
    models.emplace_back(part.model, report.parts[index].summary.path);
  }
  std::deque<PendingFile> texts;
  const auto add_text = [&](std::string_view file, const std::string& text) {
    report.other_files.push_back(folder / file);
    texts.emplace_back(report.other_files.back()).write(0, text);
  };
  if (!program.source.empty()) {
    add_text(program.header_name, program.header);
    add_text(program.source_name, program.source);
  }
  add_text(manifest_file_name, to_json(manifest_of(partition, files, program)) + '\n');
  for (size_t index = 0; index < models.size(); ++index) report.parts[index].summary.bytes = models[index].commit();
  for (PendingFile& text : texts) text.commit();
}

/// Whether the options ask for the stages of a pipeline. Throws InputError where they contradict each other.
bool asks_for_pipeline(const PartsOptions& options) {
  if (!options.parts && options.cuts.empty()) return false;
  const std::string parts = syntax().option("--parts"), at = syntax().option("--at");
  if (options.parts && !options.cuts.empty()) throw InputError(parts, " chooses the cuts, so it does not go with ", at);
  if (options.parts.value_or(1) < 1) throw InputError(parts, " takes 1 or more, not ", *options.parts);
  if (options.emit_c)
    throw InputError(syntax().option("--emit"), " is for host parts, and ", parts, " and ", at, " give none");
  return true;
}

Partition pipeline_of(Model& model, const PartsOptions& options) {
  if (options.parts) return pipeline::divide_evenly(model, *options.parts);
  std::vector<Values> cuts;
  for (const auto& selectors : options.cuts)
    cuts.push_back(Selection(model.graph()).tensors(Datum::list_of(selectors)));
  return pipeline::divide_at(model, cuts);
}

/// The first choice is the default.
std::string choice_of(std::string_view flag, std::string_view given, const std::vector<std::string>& choices) {
  std::string choice = given.empty() ? choices.front() : lowercase(given);
  if (std::ranges::count(choices, choice) == 0)
    throw InputError(syntax().option(flag), " cannot be ", quote(given), "; it takes ", join(choices));
  return choice;
}

}  // namespace

PartsOptions parse_parts_options(std::string_view emit, std::string_view chip_type, std::string_view chip_layout) {
  if (emit.empty() && !(chip_type.empty() && chip_layout.empty())) {
    throw InputError(syntax().option("--chip-type"), " and ", syntax().option("--chip-layout"),
                     " are for the generated C, so they need ", syntax().option("--emit c"));
  }
  return {.emit_c = !emit.empty() && choice_of("--emit", emit, {"c"}) == "c",
          .chip_type = parse_dtype(choice_of("--chip-type", chip_type, {"float32", "int8", "uint8"})).value(),
          .chip_channels_last = choice_of("--chip-layout", chip_layout, {"nchw", "nhwc"}) == "nhwc"};
}

PartsReport split_into_parts(Model model, const std::string& name, const std::optional<std::string>& folder,
                             const Job& job, const Catalog& catalog, const PartsOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  const bool is_pipeline = asks_for_pipeline(options);
  Job whole_job = job;
  whole_job.make_static = job.make_static || !is_pipeline;
  whole_job.simplify = job.simplify && options.cuts.empty();  // Simplifying might remove the tensors of a cut.
  whole_job.freeze_inputs = true;  // neither a chip nor the C has inputs that may be left out
  Plan plan = make_plan(whole_job, catalog);
  const bool keeps_target = EarlierTarget(model, plan).is_kept();
  if (!keeps_target) forget_target(model);
  const bool simplifies = job.simplify && !keeps_target;
  const PartPlans plans = take_part_plans(plan, simplifies, job, catalog);

  // The step leaves the joined parts in the model's place, so that what is verified is what is written.
  Partition parts;
  CProgram program;
  const auto divide = [&](const Arguments& /*arguments*/, StepContext& context) {
    parts = is_pipeline ? pipeline_of(context.model(), options) : network_and_host_parts(context, simplifies);
    if (options.emit_c) program = emit_c(parts, name, {options.chip_type, options.chip_channels_last});
    finish_parts(parts, plans, catalog, context);
    context.model() = join(parts);
  };
  const Step step{.name = "split",
                  .effect = is_pipeline ? Effect::KeepsResults : Effect::ReplacesPostProcessing,
                  .run = divide,
                  .infers = true,
                  .takes_tail_operators = !is_pipeline};
  PartsReport report{run_and_check(model, plan, job, catalog, &step, split_subcommand(options))};
  for (const Part& part : parts.parts) report.parts.push_back({part.is_network, summarize(part.model)});
  for (const auto& [part, function] : program.functions) {
    report.parts[part].c_function = function.name;
    report.parts[part].workspace_bytes = function.workspace_bytes;
  }
  if (folder) write_files(parts, program, name, *folder, report);
  report.whole.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return report;
}

Model join_parts(const std::string& path) {
  std::error_code ignored;
  return join(read_manifest(fs::is_directory(path, ignored) ? (fs::path(path) / manifest_file_name).string() : path));
}

std::vector<std::string> network_node_names(Model model) {
  infer_shapes(model);
  const Regions regions(model);
  std::map<std::string_view, size_t> name_counts;
  for (const Node* node : model.graph().nodes()) ++name_counts[node->name];
  std::vector<std::string> names;
  for (const Node* node : model.graph().nodes()) {
    if (regions.role_of(*node) == NodeRole::Host) continue;
    if (!node->name.empty() && name_counts.at(node->name) == 1) {
      names.push_back(node->name);
    } else if (regions.is_layer(*node)) {
      throw RequestError(describe(*node), " has no name of its own, so no list can hold it; split the model instead");
    }
  }
  return names;
}

std::string to_text(const PartsReport& report, Style style, bool detailed) {
  SummaryWriter writer(style, detailed);
  writer.ports("inputs", report.whole.after.inputs);
  for (size_t index = 0; index < report.parts.size(); ++index) {
    const PartsReport::Part& part = report.parts[index];
    std::vector<std::string> facts{kind_of(part.is_network), count_of(part.summary.operators, "operator"),
                                   count_of(part.summary.inputs.size(), "input"),
                                   count_of(part.summary.outputs.size(), "output")};
    if (part.summary.bytes) facts.push_back(size_text(*part.summary.bytes));
    if (!part.c_function.empty())
      facts.push_back(cat(part.c_function, "() with a workspace of ", size_text(part.workspace_bytes)));
    writer.section(cat("part ", index), {join(facts)});
  }
  writer.ports("outputs", report.whole.after.outputs);
  writer.findings(report.whole);
  std::vector<std::string> files;
  for (const PartsReport::Part& part : report.parts) files.push_back(printable(part.summary.path));
  std::ranges::transform(report.other_files, std::back_inserter(files), printable);
  writer.closing(report.other_files.empty() ? std::vector<std::string>{} : files, report.whole.seconds);
  return writer.text;
}

Datum to_datum(const PartsReport& report) {
  Datum::List parts;
  for (const PartsReport::Part& part : report.parts) {
    Datum::Map entry = *summary_datum(part.summary).as<Datum::Map>();
    entry.push_back({"kind", kind_of(part.is_network)});
    if (!part.c_function.empty())
      entry.insert(entry.end(), {{"c_function", part.c_function}, {"workspace_bytes", part.workspace_bytes}});
    parts.emplace_back(entry);
  }
  return Datum::Map{
      {"whole", to_datum(report.whole)}, {"parts", parts}, {"other_files", Datum::list_of(report.other_files)}};
}

}  // namespace onnxcut
