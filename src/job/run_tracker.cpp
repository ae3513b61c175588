#include "job/run_tracker.h"

#include <algorithm>

namespace onnxcut {

void RunTracker::before_step(const PlannedStep& step, const Model& model) {
  place_ = step.place;
  if (inputs_ || place_.empty()) return;
  inputs_.emplace();
  for (const Value* input : model.graph().inputs()) inputs_->emplace(input->name, input->declared.shape);
}

bool RunTracker::is_shaped_by_recipe(const Value& input) const {
  if (!inputs_) return false;
  const auto found = inputs_->find(input.name);
  if (found == inputs_->end()) return true;
  const auto is_kept_or_fixed = [](const Dim& old, const Dim& now) {
    return old == now || (!old.is_constant() && now.is_constant());
  };
  return found->second && input.declared.shape &&
         !std::ranges::equal(*found->second, *input.declared.shape, is_kept_or_fixed);
}

}  // namespace onnxcut
