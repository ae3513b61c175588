#include "job/earlier_target.h"

#include <algorithm>

#include "base/messages.h"
#include "ir/print.h"
#include "job/syntax.h"
#include "legalize/target_record.h"
#include "onnxcut/base/error.h"

namespace onnxcut {
namespace {

bool is_target(const PlannedStep& planned) { return planned.step->name == "target"; }
bool simplifies(const PlannedStep& planned) { return planned.step->phase == Phase::Simplify; }
bool is_own_simplify(const PlannedStep& planned) { return simplifies(planned) && planned.place.empty(); }
bool is_requested_simplify(const PlannedStep& planned) { return simplifies(planned) && !planned.place.empty(); }

/// An entry that this release cannot read must not stop a run, and still tells that there was a target.
std::optional<std::string> recorded_name(const Model& model) try {
  const std::optional<Target> target = recorded_target(model);
  return target ? std::optional(target->name) : std::nullopt;
} catch (const InputError&) {
  return "unknown";
}

/// Empty where the recorded target supports every node.
std::string on_unsupported_nodes(const Model& model) try {
  const std::optional<Target> target = recorded_target(model);
  const std::vector<Obstacle> obstacles = target ? find_obstacles(model, *target) : std::vector<Obstacle>{};
  if (obstacles.empty()) return {};
  return cat("The model was written for the target ", quote(target->name), ", but is not right for it now, because of ",
             describe(*obstacles[0].nodes[0]), obstacles.size() + obstacles[0].nodes.size() > 2 ? " and more" : "",
             ": ", obstacles[0].reason, ". Give ", syntax().option("--target"), " again before you convert it.");
} catch (const InputError& error) {
  return cat("The model may not be right for its target now, since onnxcut cannot read ", error.what(), '.');
}

}  // namespace

EarlierTarget::EarlierTarget(const Model& model, const Plan& plan)
    : name_(recorded_name(model)),
      has_target_step_(std::ranges::any_of(plan, is_target)),
      ends_with_target_step_(!plan.empty() && is_target(plan.back())),
      simplifies_on_request_(std::ranges::any_of(plan, is_requested_simplify)) {}

void EarlierTarget::spare(Plan& plan) { skipped_simplifying_ = is_kept() && std::erase_if(plan, is_own_simplify) > 0; }

std::vector<std::string> EarlierTarget::check(Model& model) const {
  std::vector<std::string> notes;
  if (skipped_simplifying_ && !simplifies_on_request_) {
    notes.push_back(cat("Not simplified, since that would undo the lowerings for the target ", quote(*name_),
                        "; the step simplify runs if you name it."));
  }
  if (const std::optional<std::string> name = recorded_name(model); name_ && name && name != name_) {
    notes.push_back(
        cat("The model is now written for the target ", quote(*name), ", and no longer for ", quote(*name_), '.'));
  }
  // The step `target` reports unsupported nodes itself.
  const std::string unsupported = ends_with_target_step_ ? "" : on_unsupported_nodes(model);
  if (unsupported.empty()) return notes;
  notes.push_back(unsupported);
  if (simplifies_on_request_ && !has_target_step_) forget_target(model);
  return notes;
}

}  // namespace onnxcut
