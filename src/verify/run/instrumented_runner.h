#pragma once

#include "verify/run/branches.h"
#include "verify/run/runner.h"

namespace onnxcut::verify {

/// See branches.h and semantics.h.
struct RunnerOptions {
  bool traces_branches = false;
  bool rounds_float16 = true;
  bool suppresses_at_iou_threshold = false;
  Values recorded;  ///< Values of the main graph that each run should hand back beside the outputs, where it can.
};

using RecordedTensors = std::map<const Value*, Tensor>;

/// What a run showed of the inside of a model.
struct Trace {
  BranchPaths entered;
  RecordedTensors recorded;
};

/// Runs a copy of an inferred model, edited as the options say. Throws RequestError like Session.
class InstrumentedRunner {
 public:
  InstrumentedRunner(const Model& model, Shapes shapes, const RunnerOptions& options = {});
  NamedTensors run(const Feeds& feeds, Trace* trace = nullptr) const;
  const Alterations& alterations() const { return alterations_; }

 private:
  Alterations alterations_;
  std::vector<std::string> branch_paths_;
  Values recorded_;
  Runner runner_;
};

}  // namespace onnxcut::verify
