#pragma once

#include "batch/vectorize.h"
#include "onnxcut/recipe/step.h"
#include "tail/standard.h"

namespace onnxcut {

/// The end of every step that emits or takes tail and batch operators: they stay only for a next step that takes them
/// too. `after_lowering` runs after each kind has been lowered.
inline void hand_on_tail_operators(StepContext& context, const std::function<void()>& after_lowering = [] {}) {
  if (context.next_step_takes_tail_operators()) return;
  if (tail::lower_to_standard_operators(context.model())) after_lowering();
  if (batch::vectorize(context.model())) after_lowering();
}

}  // namespace onnxcut
