#pragma once

#include <span>

#include "onnxcut/recipe/recipe.h"

namespace onnxcut {

/// Shields from the rules the tensors and nodes that later steps name.
///
/// Making a tensor an output would keep it, but its consumers could still be rewired to what it came from, or have its
/// value folded into them, and a later edit of it would then change nothing. So they read it through an operator that
/// no rule knows, and a named node poses as such an operator.
class Pins {
 public:
  Pins(Model& model, std::span<const PlannedStep> later);

  /// Takes the shields away and infers the model again.
  void release();

 private:
  void pin(Value* tensor);
  void pin(Node& node);
  void keep_alive(Value* value);
  void release_tensor(Node& shield);

  Model& model_;
  size_t output_count_;
  bool any_ = false;
  Values trusted_;
};

}  // namespace onnxcut
