#pragma once

#include <map>

#include "onnxcut/recipe/recipe.h"

namespace onnxcut {

/// Follows a run, so that advice can tell whether a flag would help, or only a step after the user's recipe.
class RunTracker {
 public:
  void before_step(const PlannedStep& step, const Model& model);

  /// The place of the latest step, as `PlannedStep::place`.
  const std::string& place() const { return place_; }
  /// Whether a recipe has made this input, or moved or freed its axes. Flags run earlier, so they cannot fix its sizes.
  bool is_shaped_by_recipe(const Value& input) const;

 private:
  std::string place_;
  std::optional<std::map<std::string, std::optional<Shape>>> inputs_;  // as the first recipe found them
};

}  // namespace onnxcut
