#pragma once

#include "onnxcut/recipe/recipe.h"

namespace onnxcut {

/// Protects a model that an earlier run wrote for a target, since simplifying would undo the target's lowerings.
class EarlierTarget {
 public:
  /// Takes the model and the plan before the run.
  EarlierTarget(const Model& model, const Plan& plan);

  /// Whether the model was written for a target, and the plan gives it no new one.
  bool is_kept() const { return name_ && !has_target_step_; }
  /// Takes the job's own simplifying out of the plan, where the target is kept.
  void spare(Plan& plan);
  /// After the run: says what became of the target, and names the nodes that it no longer supports.
  std::vector<std::string> check(Model& model) const;

 private:
  std::optional<std::string> name_;
  bool has_target_step_, ends_with_target_step_, simplifies_on_request_;
  bool skipped_simplifying_ = false;
};

}  // namespace onnxcut
