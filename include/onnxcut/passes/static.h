#pragma once

#include "onnxcut/rewrite/rewriter.h"

namespace onnxcut {

/// Capacities below the proven ones. One that can drop rows adds the output `overflow`.
struct StaticOptions {
  std::optional<int64_t> max_detections;  ///< Rows out of the last NMS.
  std::optional<int64_t> max_proposals;   ///< Rows out of each NMS that feeds another.
  std::optional<int64_t> max_candidates;  ///< Rows into each NMS.
  std::optional<int64_t> max_iterations;  ///< Of each loop that may stop early.
};

struct StaticReport {
  /// An output whose axis of n rows now has `capacity`, with n in the output `count`.
  struct PaddedOutput {
    std::string name, count;
    int64_t axis, capacity;
  };
  std::vector<PaddedOutput> outputs;
  std::string overflow;  ///< The name of that output, if it was added.
  bool changed = false;
  std::vector<std::string> notes;  ///< For the summary.
};

/// The other passes that `make_static` calls, run with the caller's options.
struct PassRunner {
  std::function<void()> simplify;
  std::function<void(const Rules&)> rewrite;
};

/// Replaces every data-dependent shape by a fixed capacity and a count; simplify the result afterwards. Throws
/// RequestError with the node, the reason and a remedy (base/remedy.h), and the model is then in no useful state.
StaticReport make_static(Model& model, const StaticOptions& options, const PassRunner& passes);

}  // namespace onnxcut
