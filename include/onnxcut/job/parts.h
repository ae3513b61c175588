#pragma once

#include "onnxcut/job/job.h"

/// `onnxcut split` and `onnxcut join`; job/split.h has a single --at. docs/split.md describes the files.
namespace onnxcut {

struct PartsOptions {
  bool emit_c = false;
  /// How the generated C takes the network parts' outputs: float32, or int8 or uint8 with a scale and a zero point.
  DType chip_type = DType::Float32;
  bool chip_channels_last = false;  ///< Of those outputs that have four axes.
  /// Either of these two asks for the stages of a pipeline, whose shapes stay as they are, in place of network and
  /// host.
  std::optional<int64_t> parts;                ///< This many stages, of about equal weight.
  std::vector<std::vector<std::string>> cuts;  ///< Or cuts, each at the tensors that these selectors name.
};

/// From the values of --emit, --chip-type and --chip-layout, in any letter case; an empty one is not given. Throws
/// InputError.
PartsOptions parse_parts_options(std::string_view emit, std::string_view chip_type, std::string_view chip_layout);

struct PartsReport {
  struct Part {
    bool is_network = true;
    ModelSummary summary;
    std::string c_function;  ///< Empty where there is none.
    size_t workspace_bytes = 0;
  };
  JobReport whole;  ///< Of the parts together, which is what was verified.
  std::vector<Part> parts;
  std::vector<std::string> other_files;  ///< parts.json and the C; none after a dry run.
};

/// Runs the job, makes the model static, and writes its network and host parts into `folder`, under names that start
/// with `name`. The job's target applies to the network parts alone. Without a folder it is a dry run.
/// The stages of a pipeline are all network parts, and are not made static unless the job says so.
PartsReport split_into_parts(Model model, const std::string& name, const std::optional<std::string>& folder,
                             const Job& job, const Catalog& catalog, const PartsOptions& options = {});

/// The parts that the folder's parts.json lists, as one model. `path` may also be that file.
Model join_parts(const std::string& path);

/// The names of the nodes that are in the network, for a quantizer that takes such a list. Throws RequestError for a
/// layer that has no name of its own.
std::vector<std::string> network_node_names(Model model);

std::string to_text(const PartsReport& report, Style style = {}, bool detailed = false);
Datum to_datum(const PartsReport& report);

}  // namespace onnxcut
