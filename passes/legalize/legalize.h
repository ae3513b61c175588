#pragma once

#include <map>

#include "legalize/form.h"
#include "onnxcut/datum/datum.h"
#include "onnxcut/rewrite/rewriter.h"

/// Targets, and rewriting a model until a target accepts every node. docs/target-files.md describes the file format.
namespace onnxcut {

/// The conditions on which a target takes an operator.
struct OperatorLimits {
  bool network_only = false;  ///< Not in a detector's pre- or post-processing.
  std::optional<int64_t> max_rank;
  std::vector<DType> types;          ///< None means the target's.
  std::vector<OperatorForm> forms;   ///< None means every form.
  std::optional<int64_t> max_k;      ///< TopK
  bool stable = true;                ///< TopK: of equal values, the lower index comes first.
  std::optional<int64_t> max_boxes;  ///< NonMaxSuppression
  bool single_class = false;         ///< NonMaxSuppression: one image and one class at a time.
};

/// What a chip or a converter accepts. All that it does not list is illegal.
struct Target {
  std::string name, description;
  bool static_shapes = true;
  bool dynamic_batch = false;   ///< The batch size may be symbolic even so.
  bool post_processing = true;  ///< False where it takes networks only, so that a detector must be split.
  std::optional<int64_t> max_rank, max_opset;
  std::vector<DType> types;  ///< Of computed tensors; none means any.
  /// By type, or by "domain.Type" outside the standard, where either part may be "*".
  std::map<std::string, OperatorLimits, std::less<>> ops;
  std::vector<std::string> workarounds;
  bool has_releases = false;   ///< Whether what it allows depends on its toolchain's release.
  bool narrows_int64 = false;  ///< It computes 64-bit integers in 32 bits.
  /// What `restore` needs: the built-in target's name or the file's contents, after those of the targets it extends.
  Datum::List definitions;
  std::string release;

  // Both throw InputError. `release` is the toolchain's, such as "10.3"; without one, the result holds for all.
  static Target read(const std::string& path, const std::string& release = {});
  /// A built-in target by its name in any letter case, or else a file, or what such a file holds.
  static Target find(const std::string& name_or_path, const std::string& release = {});
  /// Opens no file.
  static Target restore(const Datum::List& definitions, const std::string& release);
  static bool is_json(std::string_view text) { return text.starts_with('{') && text.ends_with('}'); }
};

struct BuiltinTarget {
  std::string name;
  std::string_view json;
};
/// The files of recipes/targets/, which the build compiles in.
std::vector<BuiltinTarget> builtin_targets();

/// Nodes that are illegal for one reason.
struct Obstacle {
  std::string reason;
  std::vector<const Node*> nodes;
  bool is_lowered = false;  ///< Whether `--static` or a lowering is meant for such nodes.

  /// The reason of nodes that start a dynamic shape, where the target needs static ones.
  static constexpr std::string_view dynamic_shape = "a shape is known only at run time";
  /// The reason of a detector's post-processing, where the target takes networks only.
  static constexpr std::string_view post_processing =
      "the target takes networks only, so a split must leave post-processing to the host";
  /// The reason of nodes whose result may not fit, where the target narrows int64.
  static constexpr std::string_view overflow = "the target computes int64 in 32 bits, and the result may not fit";
};

/// The model must be inferred.
std::vector<Obstacle> find_obstacles(const Model& model, const Target& target);

struct LegalizeOptions {
  /// For NMS without the operator: how many of the best boxes take part, and how long a chain of boxes that suppress
  /// each other may be. The output `overflow` says where either was too few.
  std::optional<int64_t> max_candidates, rounds;
  /// Runs rules on the model. By default that is `rewrite`.
  std::function<void(const Rules&)> run_rules;
};

/// Lowers the illegal nodes of a static, inferred model, and returns those that are left. It raises an opset below 11
/// where a lowering is needed, and lowers one above 27 or the target's. No simplifier may run afterwards, since it
/// would put back much of what was lowered.
std::vector<Obstacle> legalize(Model& model, const Target& target, const LegalizeOptions& options = {});

/// For `onnxcut list`: each a list of objects.
Datum targets_table();
Datum workarounds_table();
Datum lowerings_table();
/// recipes/target.schema.json
Datum target_schema();

}  // namespace onnxcut
