#pragma once

#include "verify/inputs/inputs.h"

/// Inputs that random ones would miss.
namespace onnxcut::verify {

/// A kind of input on which the models should be compared at least once.
struct InputGoal {
  std::string description;  ///< Such as "input 'rate' at 16000".
  std::function<bool(const Feeds&)> is_met_by;
  /// Makes such an input out of a generated sample that the reference took.
  std::function<Sample(const Sample& base)> make_sample;
  bool is_met = false;
};

/// The goals: odd sizes, and values below, at and above each constant that either model compares an input or a size
/// with. The models must be inferred, and `specs` must outlive the goals.
std::vector<InputGoal> input_goals(const InputSpecs& specs, const Interface& interface, const Model& reference,
                                   const Model& other);

/// Variants of the sample that are likely to give no rows: all zeros, far below the thresholds, and far above them.
std::vector<Sample> extreme_samples(const InputSpecs& specs, const Interface& interface, const Sample& base);

}  // namespace onnxcut::verify
