// What the commands do. Each returns its report as plain data and as text; _commands.py gives them their signatures.
#include "bindings.h"
#include "interface.h"
#include "job/listing.h"
#include "job/log.h"
#include "onnxcut/catalog.h"
#include "onnxcut/inspect/inspect.h"
#include "onnxcut/job/job.h"
#include "onnxcut/job/parts.h"
#include "onnxcut/job/split.h"
#include "onnxcut/verify/compare.h"

namespace onnxcut::python {
namespace {

using Texts = std::vector<std::string>;
using Paths = std::vector<Path>;
using Report = std::pair<nb::typed<nb::dict, nb::str, nb::any>, std::string>;
using Arrays = std::vector<std::pair<std::string, nb::object>>;

Report report_of(const Datum& datum, std::string text) {
  return {nb::borrow<nb::dict>(to_object(datum)), std::move(text)};
}

template <class OfJob>
Report report_of(const OfJob& report, const Job& job) {
  return report_of(to_datum(report), to_text(report, {}, job.rewrite.log != nullptr));
}

std::optional<std::string> text_of(const std::optional<Path>& path) {
  return path ? std::optional(path->string()) : std::nullopt;
}

Texts to_texts(const Paths& paths) { return {paths.begin(), paths.end()}; }

std::vector<NamedTensors> to_samples(const std::vector<Arrays>& samples) {
  std::vector<NamedTensors> converted;
  for (const Arrays& sample : samples) {
    NamedTensors& tensors = converted.emplace_back();
    for (const auto& [name, array] : sample) tensors.push_back({name, to_tensor(array)});
  }
  return converted;
}

Model named_snapshot(const ModelHandle& handle) {
  Model model = handle.document->snapshot();
  name_interface(model.graph());
  return model;
}

void bind_job(nb::module_& module) {
  nb::class_<Job>(module, "Job", "The command line's flags.")
      .def(nb::init<>())
      .def_rw("input_shapes", &Job::input_shapes)
      .def_rw("dims", &Job::dims)
      .def_rw("inputs", &Job::inputs)
      .def_rw("outputs", &Job::outputs)
      .def_rw("tensor_types", &Job::tensor_types)
      .def_rw("static", &Job::make_static)
      .def_rw("target", &Job::target)
      .def_rw("allow_unsupported", &Job::allow_unsupported)
      .def_rw("opset", &Job::opset, "opset"_a.none())
      .def_rw("ir_version", &Job::ir_version, "ir_version"_a.none())
      .def_rw("lower", &Job::lower)
      .def_rw("simplify", &Job::simplify)
      .def_rw("freeze_inputs", &Job::freeze_inputs)
      .def_rw("verify", &Job::verify, "verify"_a.none())
      .def(
          "set_rules",
          [](Job& job, const Texts& skip, bool exact) {
            job.rewrite.skip = {skip.begin(), skip.end()};
            job.rewrite.exact = exact;
          },
          "skip"_a, "exact"_a)
      .def(
          "set_logging",
          [](Job& job, bool verbose, bool print_steps) {
            if (verbose) job.rewrite.log = log_line;
            if (print_steps) job.after_step = print_step;
          },
          "verbose"_a, "print_steps"_a)
      .def(
          "set_data",
          [](Job& job, const Paths& paths, const std::vector<Arrays>& samples) {
            job.data = to_texts(paths);
            job.samples = to_samples(samples);
          },
          "paths"_a, "samples"_a)
      .def(
          "find_recipe",
          [](Job& job, const Path& name) { job.add_recipe(builtin_catalog().find_recipe(name.string())); }, "name"_a)
      .def(
          "add_recipe", [](Job& job, nb::handle document) { job.add_recipe({"recipe", {}, to_datum(document)}); },
          "document"_a)
      .def(
          "set",
          [](Job& job, const std::string& name, nb::handle value) { job.settings.push_back({name, to_datum(value)}); },
          "name"_a, "value"_a.none());
}

/// Changes the model, to which there must be no other handle.
Report run(const ModelHandle& handle, const Job& job, const std::optional<Path>& output) {
  Model model = std::exchange(handle.document->model(), {});
  name_interface(model.graph());
  JobReport report;
  without_gil([&] { report = run_job(model, job, builtin_catalog(), text_of(output)); });
  *handle.document = Document(std::move(model), true);
  return report_of(report, job);
}

Report split(const ModelHandle& handle, const Job& job, const std::string& name, const std::optional<Path>& folder,
             const std::string& emit, const std::string& chip_type, const std::string& chip_layout,
             std::optional<int64_t> parts, const std::vector<Texts>& cuts) {
  PartsOptions options = parse_parts_options(emit, chip_type, chip_layout);
  options.parts = parts;
  options.cuts = cuts;
  Model model = named_snapshot(handle);
  PartsReport report;
  without_gil(
      [&] { report = split_into_parts(std::move(model), name, text_of(folder), job, builtin_catalog(), options); });
  return report_of(report, job);
}

Report split_at(const ModelHandle& handle, const Job& job, const std::string& name, const std::optional<Path>& folder,
                const Texts& at) {
  Model model = named_snapshot(handle);
  SplitReport report;
  without_gil(
      [&] { report = split_model(std::move(model), name + ".onnx", at, text_of(folder), job, builtin_catalog()); });
  return report_of(report, job);
}

ModelHandle join_folder(const Path& folder) {
  Model model;
  without_gil([&] { model = join_parts(folder.string()); });
  return {std::make_shared<Document>(std::move(model), true)};
}

Texts network_nodes(const ModelHandle& handle) { return network_node_names(named_snapshot(handle)); }

Report inspect_model(const ModelHandle& handle, const std::optional<std::string>& find,
                     const std::optional<std::string>& target, bool suggest, const std::optional<Path>& draw) {
  const Model model = named_snapshot(handle);
  Inspection inspection;
  without_gil([&] {
    inspection = inspect(model, {.find = find, .draws = draw.has_value(), .target = target});
    if (suggest) inspection.recipe = suggest_recipe(model, inspection, builtin_catalog());
    if (draw) save_drawing(model, inspection, draw->string());
  });
  return report_of(to_datum(inspection), answer_text(inspection));
}

std::pair<bool, Report> compare_models(const ModelHandle& first, const std::optional<ModelHandle>& second,
                                       const Paths& data, const std::vector<Arrays>& samples, const Paths& saved,
                                       const std::vector<Arrays>& expected, std::optional<double> rtol,
                                       std::optional<double> atol, uint64_t seed) {
  const CompareOptions options{to_texts(data), to_samples(samples), {rtol, atol}, seed};
  const std::vector<NamedTensors> outputs = to_samples(expected);
  const Model model = named_snapshot(first);
  const std::optional<Model> other = second ? std::optional(named_snapshot(*second)) : std::nullopt;
  Comparison comparison;
  without_gil([&] {
    if (other) {
      comparison = compare(model, *other, options);
    } else {
      comparison = outputs.empty() ? compare_with_saved(model, to_texts(saved), options)
                                   : compare_with_outputs(model, outputs, options);
    }
  });
  return {comparison.agrees(), report_of(to_datum(comparison), to_text(comparison))};
}

}  // namespace

void bind_jobs(nb::module_& module) {
  bind_job(module);
  module.def("run", run, "model"_a, "job"_a, "output"_a.none());
  module.def("split", split, "model"_a, "job"_a, "name"_a, "folder"_a.none(), "emit"_a, "chip_type"_a, "chip_layout"_a,
             "parts"_a.none(), "cuts"_a);
  module.def(
      "list_tables",
      [](const std::optional<std::string>& table) {
        const Listing listing = list_tables(builtin_catalog(), table);
        return report_of(listing.data, listing.text);
      },
      "table"_a.none());
  module.def(
      "builtin",
      [](const std::string& table, const std::string& name) {
        return nb::borrow<nb::typed<nb::dict, nb::str, nb::any>>(
            to_object(parse_json(builtin_source(builtin_catalog(), table, name))));
      },
      "table"_a, "name"_a);
  module.def("dtype_name", [](nb::handle dtype) { return to_string(to_dtype(dtype)); }, "dtype"_a);
  module.def("split_at", split_at, "model"_a, "job"_a, "name"_a, "folder"_a.none(), "at"_a);
  module.def("join", join_folder, "folder"_a);
  module.def("network_nodes", network_nodes, "model"_a);
  module.def("inspect", inspect_model, "model"_a, "find"_a.none(), "target"_a.none(), "suggest"_a, "draw"_a.none());
  module.def("compare", compare_models, "first"_a, "second"_a.none(), "data"_a, "samples"_a, "saved"_a, "expected"_a,
             "rtol"_a.none(), "atol"_a.none(), "seed"_a);
}

}  // namespace onnxcut::python
