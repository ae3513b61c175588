#pragma once

#include "static/padded.h"

namespace onnxcut {

/// Chooses between pairs of padded tensors by one condition. The two may differ in their sizes.
class Chooser {
 public:
  Chooser(PaddedBuilder& build, Value* condition) : build_(build), condition_(build.reshape(condition, {})) {}

  Padded choose(Padded yes, Padded no);

 private:
  /// The Axis of a result that is `yes` or `no` by the condition. Results with the same pair share it.
  Axis either_axis(const Axis& yes, const Axis& no);

  PaddedBuilder& build_;
  Value* condition_;
  std::vector<std::pair<Axes, Axis>> made_;
};

}  // namespace onnxcut
