#pragma once

#include "onnxcut/rewrite/rewriter.h"

namespace onnxcut {

struct TargetOptions {
  /// For NMS without the operator: how many of the best boxes take part, and how long a chain of boxes that suppress
  /// each other may be. The output `overflow` says where either was too few.
  int64_t max_candidates = 4096;
  int64_t rounds = 32;
};

/// Something in a model that a target refuses or gets wrong.
struct Obstacle {
  std::string reason;
  std::vector<const Node*> nodes;
  bool is_lowered = false;  ///< Whether `--target` takes it away.
};

std::vector<std::string> target_names();

/// The model must be inferred. Throws InputError for an unknown target.
std::vector<Obstacle> find_obstacles(const Model& model, std::string_view target);

/// The opset that the model must be converted to first: its own, unless the cures need a newer one or the target an
/// older one.
int64_t opset_for_target(const Model& model, std::string_view target);

/// The rules that take the obstacles out of this static model. They throw RequestError where the target would be
/// wrong and they cannot help it. No simplifier may run after them, since it would put back much of what they undo.
Rules lowering_rules(const Model& model, std::string_view target, const TargetOptions& options);

}  // namespace onnxcut
