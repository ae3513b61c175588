#pragma once

#include "onnxcut/job/job.h"

/// What a model holds, why its shapes are dynamic, and where to cut it. No large weight is read whole.
namespace onnxcut {

struct NodeLabel {
  std::string name, op_type;
};

/// A size that is not a number. Types and shapes in an Inspection spell it by its `name`.
struct DynamicDimension {
  std::string name;
  Origin cause = Origin::Unknown;
  std::string tensor;             ///< The first tensor whose shape has this size.
  std::optional<NodeLabel> node;  ///< That tensor's producer.
  std::optional<int64_t> bound;
  std::vector<std::string> reaches;  ///< The outputs that are computed from that tensor.
  std::vector<std::string> sizes;    ///< The outputs whose shape has it.
};

/// A threshold or a limit of a detector's post-processing.
struct Setting {
  enum class Kind : uint8_t { ScoreThreshold, SizeThreshold, Threshold, IouThreshold, LimitPerClass, Limit };
  Kind kind = Kind::Threshold;
  double value = 0;
  std::string meaning;  ///< Such as "score > 0.05".
  NodeLabel node;       ///< The first node that applies it.
  size_t count = 1;     ///< How many consecutive nodes apply it, as for each class or level.
};

/// A stretch of the model that is all network, or all pre- or post-processing for the host.
struct StageSummary {
  bool is_network = true;
  std::vector<NodeLabel> nodes;  ///< Of the main graph, without Constants.
  size_t layers = 0;
  std::vector<std::string> inputs, outputs;  ///< The tensors that enter and leave, but for constants and sizes.
};

struct Matches {
  struct FoundTensor {
    std::string name;
    Type type;
    std::string role;  ///< "input", "weight", "output" or nothing.
    std::optional<NodeLabel> producer;
    std::vector<NodeLabel> readers;
  };
  struct FoundNode {
    NodeLabel label;
    std::optional<NodeLabel> inside;  ///< The node whose subgraph holds it.
    std::vector<ModelSummary::Port> inputs, outputs;
  };
  std::vector<FoundTensor> tensors;
  std::vector<FoundNode> nodes;
};

/// What in a model a converter or runtime refuses or gets wrong.
struct Obstacles {
  struct Item {
    std::string reason;
    std::vector<NodeLabel> nodes;
    bool is_lowered = false;  ///< Whether --target has a lowering for it.
  };
  std::string target;
  std::vector<Item> items;
};

/// A suggested next step for this model.
struct Advice {
  std::string text;     ///< A sentence without its full stop.
  std::string command;  ///< Empty where the text says it all.
};

struct Inspection {
  ModelSummary summary;
  int64_t ir_version = 0;
  std::vector<std::pair<std::string, int64_t>> opsets;
  size_t weight_tensors = 0, weight_bytes = 0;
  size_t functions = 0;
  std::map<std::string, size_t> custom_operators;  ///< Those that are neither standard nor local functions.
  std::string conflict;                            ///< Why the model cannot run on its inputs' shapes, if so.

  std::vector<StageSummary> stages;  ///< In the order in which they run.
  std::string split_command;         ///< Where there are both network and host stages.
  std::vector<DynamicDimension> dimensions;
  /// The last static tensors before the region whose shapes depend on the data, and the outputs outside that region.
  std::vector<ModelSummary::Port> cut;
  std::string cut_command;
  std::vector<Setting> settings;
  std::vector<Advice> advice;

  std::optional<Matches> matches;
  std::optional<Obstacles> obstacles;
  std::string drawing;  ///< In Graphviz's DOT language.
  Datum recipe;         ///< See `suggest_recipe`.
};

struct InspectOptions {
  std::optional<std::string> find;  ///< A regular expression, in RE2's syntax.
  bool draws = false;
  std::optional<std::string> target;
};

/// Throws InputError for a bad pattern or an unknown target.
Inspection inspect(const Model& model, const InspectOptions& options = {});

/// A recipe that makes the model as static as it can be. It has been tried on the model, and runs.
Datum suggest_recipe(const Model& model, const Inspection& inspection, const Catalog& catalog);

/// Writes the drawing in the format that the path's ending names. SVG and PNG need Graphviz's `dot` on the PATH, and
/// throw RequestError without it.
void save_drawing(const Model& model, const Inspection& inspection, const std::string& path);

/// Without `detailed`, long lists are shortened.
std::string to_text(const Inspection& inspection, Style style = {}, bool detailed = false);
/// Only the matches and the obstacles, where either was asked for; or else the same.
std::string answer_text(const Inspection& inspection, Style style = {}, bool detailed = false);
std::string to_text(const Matches& matches, Style style = {});
std::string to_text(const Obstacles& obstacles, Style style = {}, bool detailed = false);
Datum to_datum(const Inspection& inspection);

}  // namespace onnxcut
