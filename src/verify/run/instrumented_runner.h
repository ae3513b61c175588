#pragma once

#include "verify/run/branches.h"
#include "verify/run/runner.h"

namespace onnxcut::verify {

/// See branches.h and semantics.h.
struct RunnerOptions {
  bool traces_branches = false;
  bool rounds_float16 = true;
  bool suppresses_at_iou_threshold = false;
};

/// Runs a copy of an inferred model, edited as the options say. Throws RequestError like Session.
class InstrumentedRunner {
 public:
  InstrumentedRunner(const Model& model, Shapes shapes, const RunnerOptions& options = {});
  /// Where branches are traced, those that ran join `entered`.
  NamedTensors run(const Feeds& feeds, BranchPaths* entered = nullptr) const;
  const Alterations& alterations() const { return alterations_; }

 private:
  Alterations alterations_;
  std::vector<std::string> branch_paths_;
  Runner runner_;
};

}  // namespace onnxcut::verify
