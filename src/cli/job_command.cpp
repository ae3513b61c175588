// The commands that write models: the main one, split and join.
#include <filesystem>

#include "cli/command.h"
#include "cli/terminal.h"
#include "job/log.h"
#include "job/version.h"
#include "onnxcut/base/error.h"
#include "onnxcut/catalog.h"
#include "onnxcut/io/io.h"
#include "onnxcut/job/parts.h"
#include "onnxcut/job/split.h"

namespace onnxcut::cli {
namespace {

void append(std::vector<Option>& options, const std::vector<Option>& more) {
  options.insert(options.end(), more.begin(), more.end());
}

std::vector<Option> shape_options() {
  return {{"--input-shape", Takes::OneEachTime, "NAME:1,3,h,w", "Fix an input's shape; a word is a symbolic dimension"},
          {"--dim", Takes::OneEachTime, "NAME=SIZE", "Fix one symbolic dimension everywhere"},
          {"--tensor-type", Takes::OneEachTime, "NAME:float32:1,4", "Give a type that cannot be inferred"}};
}

std::vector<Option> finishing_options() {
  return {{"--no-simplify", Takes::Nothing, "", "Do not simplify at the end"},
          {"--skip", Takes::Several, "RULE", "Leave rules or lowerings out; see `onnxcut list rules`"},
          {"--exact", Takes::Nothing, "", "Run the bit-exact rules only"},
          {"--freeze-inputs", Takes::Nothing, "", "Make constants of the inputs that have a default"},
          {"--opset", Takes::Integer, "N", "Convert to this opset, and lower the IR version to match"},
          {"--ir-version", Takes::Integer, "N", "Write this IR version"},
          {"--verify", Takes::Nothing, "", "Compare with the original before writing"},
          {"--print-steps", Takes::Nothing, "", "Print the graph on standard error after each step"},
          {"--dry-run", Takes::Nothing, "", "Write nothing"}};
}

std::vector<Option> cut_options() {
  return {{"--outputs", Takes::Several, "NAME", "End the model at these tensors; NAME may be a node or re:PATTERN"},
          {"--inputs", Takes::Several, "NAME", "Start it at these"}};
}

std::vector<Option> change_options() {
  return {
      {"--static", Takes::Nothing, "", "Replace data-dependent post-processing by fixed shapes"},
      {"--target", Takes::One, "T", "A name from `onnxcut list targets`, or a JSON file; implies --static"},
      {"--allow-unsupported", Takes::Nothing, "", "Write the model even if the target cannot run some nodes"},
      {"--lower", Takes::Several, "OP", "Decompose these operators into simpler ones; OP may be re:PATTERN"},
      {"--recipe", Takes::OneEachTime, "FILE|NAME", "Run a JSON recipe, a built-in one, or one step; may be repeated"},
      {"--set", Takes::OneEachTime, "K=V", "Set a recipe's parameter"}};
}

std::vector<Option> data_options() {
  return {{"--no-verify", Takes::Nothing, "", "Do not compare, even where post-processing is replaced"},
          {"--data", Takes::OneEachTime, "PATH", "Inputs to verify with: .npy, .npz, an image or NAME=FILE"}};
}

std::vector<Option> c_options() {
  return {{"--emit", Takes::One, "c", "Also write the host parts as C99"},
          {"--chip-type", Takes::One, "TYPE", "The C takes the network's outputs as float32, int8 or uint8"},
          {"--chip-layout", Takes::One, "nchw|nhwc", "The C takes them with channels first, or last"}};
}

Job job_of(const Invocation& call) {
  Job job{.input_shapes = call.texts("--input-shape"),
          .dims = call.texts("--dim"),
          .inputs = call.texts("--inputs"),
          .outputs = call.texts("--outputs"),
          .tensor_types = call.texts("--tensor-type"),
          .make_static = call.has("--static"),
          .target = call.text("--target"),
          .allow_unsupported = call.has("--allow-unsupported"),
          .opset = call.integer("--opset"),
          .ir_version = call.integer("--ir-version"),
          .lower = call.texts("--lower"),
          .simplify = !call.has("--no-simplify"),
          .freeze_inputs = call.has("--freeze-inputs"),
          .rewrite = {.exact = call.has("--exact")},
          .data = call.texts("--data")};
  if (call.has("--target") && job.target.empty()) throw InputError("--target needs a name");
  for (const std::string& name : call.texts("--recipe")) job.add_recipe(builtin_catalog().find_recipe(name));
  for (const std::string& setting : call.texts("--set")) job.settings.push_back(parse_setting(setting));
  for (const std::string& rule : call.texts("--skip")) job.rewrite.skip.insert(rule);
  if (call.has("--verify") && call.has("--no-verify")) throw InputError("--verify and --no-verify exclude each other");
  if (call.has("--verify") || call.has("--no-verify")) job.verify = call.has("--verify");
  if (call.has("--verbose")) job.rewrite.log = log_line;
  if (call.has("--print-steps")) job.after_step = print_step;
  return job;
}

template <class Report>
Outcome outcome_of(const Report& report, const Invocation& call) {
  if (call.has("--json")) return {to_json(to_datum(report))};
  return {call.has("--quiet") ? "" : to_text(report, call.style, call.has("--verbose"))};
}

Outcome version_outcome(const Invocation& call) {
  const Versions of = versions();
  if (call.has("--json"))
    return {to_json(Datum::Map{{"onnxcut", of.onnxcut}, {"onnx", of.onnx}, {"onnxruntime", of.onnxruntime}})};
  return {cat("onnxcut ", of.onnxcut, " (ONNX ", of.onnx, ", ONNX Runtime ", of.onnxruntime, ')')};
}

Outcome run_job_command(const Invocation& call) {
  if (call.has("--version")) return version_outcome(call);
  if (!call.has("MODEL")) {
    const bool may_be_swallowed =
        call.has("--outputs") || call.has("--inputs") || call.has("--skip") || call.has("--lower");
    throw InputError("no model is given; ", may_be_swallowed ? "name it before the options" : "see --help");
  }
  const std::string input = call.text("MODEL");
  std::optional<std::string> output = call.has("--output") ? call.text("--output") : default_output_path(input);
  if (call.has("--dry-run")) output.reset();
  return outcome_of(run_job(input, output, job_of(call), builtin_catalog()), call);
}

Outcome split_at_tensors(const Invocation& call) {
  for (const auto& options : {cut_options(), change_options(), data_options(), c_options()}) {
    for (const Option& option : options) {
      if (call.has(option.names))
        throw InputError(option.names, " does not go with --at; leave --at out, or run it first");
    }
  }
  const auto folder = call.has("--dry-run") ? std::nullopt : std::optional(call.text("--output"));
  return outcome_of(split_model(call.text("MODEL"), call.texts("--at"), folder, job_of(call), builtin_catalog()), call);
}

Outcome split(const Invocation& call) {
  if (call.groups("--at").size() == 1 && !call.has("--parts")) return split_at_tensors(call);
  const std::filesystem::path input = call.text("MODEL");
  const std::filesystem::path stem = lowercase(input.extension().string()) == ".onnx" ? input.stem() : input.filename();
  std::optional<std::string> folder =
      call.has("--output") ? call.text("--output") : cat((input.parent_path() / stem).string(), ".parts");
  if (call.has("--dry-run")) folder.reset();
  const Job job = job_of(call);
  PartsOptions options = parse_parts_options(call.text("--emit"), call.text("--chip-type"), call.text("--chip-layout"));
  options.parts = call.integer("--parts");
  options.cuts = call.groups("--at");
  return outcome_of(split_into_parts(load(input), stem, folder, job, builtin_catalog(), options), call);
}

Outcome join_folder(const Invocation& call) {
  const std::filesystem::path given = call.text("FOLDER");
  Model model = join_parts(given);
  const std::filesystem::path folder = std::filesystem::is_directory(given) ? given : given.parent_path();
  const std::string output = call.has("--output") ? call.text("--output") : (folder / "joined.onnx").string();
  return outcome_of(run_job(model, {.simplify = false}, builtin_catalog(), output), call);
}

}  // namespace

Command job_command() {
  std::vector<Option> options{
      {"MODEL", Takes::One, "", "The ONNX file to read"},
      {"-o,--output", Takes::One, "OUT", "The file to write; by default MODEL's name ending in .cut.onnx"}};
  for (const auto& more : {cut_options(), shape_options(), change_options(), finishing_options(), data_options()})
    append(options, more);
  options.push_back({"--version", Takes::Nothing, "", "Print the versions of onnxcut, ONNX and ONNX Runtime"});
  return {.summary = "Cut, simplify and edit ONNX models, and make detectors static.",
          .options = options,
          .examples =
              "  onnxcut model.onnx                              simplify, into model.cut.onnx\n"
              "  onnxcut model.onnx --outputs boxes scores       cut off all that follows two tensors\n"
              "  onnxcut model.onnx --input-shape image:1,3,640,640\n"
              "  onnxcut detector.onnx --static -o static.onnx   fixed shapes, the same detections\n"
              "  onnxcut detector.onnx --target tflite\n"
              "  onnxcut model.onnx --lower Einsum GridSample    for a converter that lacks them\n"
              "  onnxcut model.onnx --recipe fix.json --set iou=0.6\n"
              "  onnxcut model.onnx --recipe set_batch --set size=4\n"
              "  onnxcut list recipes\n"
              "  onnxcut split detector.onnx --emit c            the network for an NPU, and the rest as C\n"
              "  onnxcut split --help                            each subcommand has its own help\n"
              "\nExit status: 0 done; 1 results differ, or the request cannot be met; 2 bad usage or bad input.\n",
          .run = run_job_command};
}

Command split_command() {
  std::vector<Option> options{
      {"MODEL", Takes::One, "", "The ONNX file to read", true},
      {"-o,--output", Takes::One, "FOLDER",
       "Where the files go; by default MODEL.parts, or beside MODEL with one --at"},
      {"--parts", Takes::Integer, "N", "Write N stages of equal weight instead, cut where the fewest bytes cross"},
      {"--at", Takes::Groups, "NAME", "Or cut at these tensors, into a head and a tail; repeat it for more cuts"}};
  for (const auto& more :
       {c_options(), cut_options(), shape_options(), change_options(), finishing_options(), data_options()})
    append(options, more);
  return {.name = "split",
          .summary = "Divide a model into network parts, for an NPU, and host parts; or into stages.",
          .options = options,
          .examples =
              "  onnxcut split detector.onnx -o parts              network and host parts, and parts/parts.json\n"
              "  onnxcut split yolov8n.onnx --recipe yolov8 --target rknn --emit c\n"
              "  onnxcut split decoder.onnx --parts 4              four stages, each with its layers' KV cache\n"
              "  onnxcut split model.onnx --at features -o parts   parts/model.head.onnx, parts/model.tail.onnx\n",
          .run = split};
}

Command join_command() {
  return {.name = "join",
          .summary = "Put the parts that split wrote together again, also after quantizing some.",
          .options = {{"FOLDER", Takes::One, "", "The folder that holds parts.json", true},
                      {"-o,--output", Takes::One, "OUT", "The file to write; by default FOLDER/joined.onnx"}},
          .examples = "  onnxcut join parts -o detector.int8.onnx\n",
          .run = join_folder};
}

}  // namespace onnxcut::cli
