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

/// Only tensors can be outputs. A model that is rounded to float16 records nothing, so that a recorded tensor always
/// equals what `record` gives.
Values recordable(const Model& model, Values values) {
  if (!values.empty() && computes_in_float16(model)) return {};
  std::erase_if(values, [](const Value* value) { return !is_plain(value->dtype()); });
  return values;
}

Model instrumented(const Model& model, const RunnerOptions& options, const Values& recorded, bool has_traced_branches,
                   Alterations& alterations) {
  auto [copy, recorded_copies] = clone_with(model, recorded);
  add_recorded_outputs(recorded_copies);
  if (has_traced_branches) add_branch_counters(copy);
  if (options.rounds_float16 && round_after_each_float16_node(copy)) alterations.insert(Alteration::RoundedFloat16);
  if (options.suppresses_at_iou_threshold) suppress_at_iou_threshold(copy);
  return std::move(copy);
}

}  // namespace

InstrumentedRunner::InstrumentedRunner(const Model& model, Shapes shapes, const RunnerOptions& options)
    : branch_paths_(traced_paths(model, options)),
      recorded_(recordable(model, options.recorded)),
      runner_(instrumented(model, options, recorded_, !branch_paths_.empty(), alterations_), shapes) {
  alterations_.insert(runner_.alterations().begin(), runner_.alterations().end());
}

NamedTensors InstrumentedRunner::run(const Feeds& feeds, Trace* trace) const {
  NamedTensors outputs = runner_.run(feeds);
  const auto take_last = [&outputs] {
    Tensor last = std::move(outputs.back().tensor);
    outputs.pop_back();
    return last;
  };
  Trace seen;
  const std::vector<double> counters = branch_paths_.empty() ? std::vector<double>{} : take_last().doubles();
  for (size_t i = 0; i < branch_paths_.size(); ++i) {
    if (counters.at(i) > 0) seen.entered.insert(branch_paths_[i]);
  }
  for (size_t i = recorded_.size(); i-- > 0;) seen.recorded[recorded_[i]] = take_last();
  if (trace) *trace = std::move(seen);
  return outputs;
}

}  // namespace onnxcut::verify
