#include "verify/run/instrumented_runner.h"

#include "verify/run/semantics.h"

namespace onnxcut::verify {
namespace {

std::vector<std::string> traced_paths(const Model& model, const RunnerOptions& options) {
  if (!options.traces_branches) return {};
  std::vector<std::string> paths;
  for (const Branch& branch : branches_of(model)) paths.push_back(branch.path);
  return paths;
}

Model instrumented(const Model& model, const RunnerOptions& options, bool has_traced_branches,
                   Alterations& alterations) {
  Model copy = model.clone();
  if (has_traced_branches) add_branch_counters(copy);
  if (options.rounds_float16 && round_after_each_float16_node(copy)) alterations.insert(Alteration::RoundedFloat16);
  if (options.suppresses_at_iou_threshold) suppress_at_iou_threshold(copy);
  return copy;
}

}  // namespace

InstrumentedRunner::InstrumentedRunner(const Model& model, Shapes shapes, const RunnerOptions& options)
    : branch_paths_(traced_paths(model, options)),
      runner_(instrumented(model, options, !branch_paths_.empty(), alterations_), shapes) {
  alterations_.insert(runner_.alterations().begin(), runner_.alterations().end());
}

NamedTensors InstrumentedRunner::run(const Feeds& feeds, BranchPaths* entered) const {
  NamedTensors outputs = runner_.run(feeds);
  if (branch_paths_.empty()) return outputs;
  const std::vector<double> counters = outputs.back().tensor.doubles();
  outputs.pop_back();
  for (size_t i = 0; entered && i < branch_paths_.size(); ++i) {
    if (counters.at(i) > 0) entered->insert(branch_paths_[i]);
  }
  return outputs;
}

}  // namespace onnxcut::verify
