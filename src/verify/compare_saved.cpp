#include <algorithm>

#include "analysis/walks.h"
#include "onnxcut/base/remedy.h"
#include "verify/comparison_builder.h"
#include "verify/inputs/data_paths.h"
#include "verify/inputs/inputs.h"
#include "verify/outputs/row_tables.h"

namespace onnxcut {
namespace verify {
namespace {

using Kind = InterfaceChange::Kind;

/// Scores how well a saved tensor fits an output. Converters rename and reorder outputs, so names may not match.
int likeness(const Tensor& output, const Tensor& saved) {
  const int shape = output.shape() == saved.shape() ? 3
                    : output.size() == saved.size() ? 2
                    : output.rank() == saved.rank() ? 1
                                                    : 0;
  return 2 * shape + (is_float(output.dtype()) == is_float(saved.dtype()) ? 1 : 0);
}

/// Gives each saved tensor the name of the output that it stands for.
NamedTensors named_like(const NamedTensors& outputs, NamedTensors saved, const Model& model,
                        ComparisonBuilder& builder) {
  std::vector<const NamedTensor*> open;
  for (const NamedTensor& output : outputs) {
    if (!find_tensor(saved, output.name)) open.push_back(&output);
  }
  std::vector<NamedTensor*> unmatched;
  for (NamedTensor& tensor : saved) {
    const bool is_input = std::ranges::count(model.graph().inputs(), tensor.name, &Value::name) > 0;
    if (!is_input && !find_tensor(outputs, tensor.name) &&
        (!may_be_a_count(tensor.tensor) || saved.size() <= outputs.size()))
      unmatched.push_back(&tensor);
  }
  for (NamedTensor* candidate : unmatched) {
    if (open.empty()) {
      builder.note(cat("the saved tensor ", quote(candidate->name), " is no output of the model"));
      continue;
    }
    const auto best = std::ranges::max_element(
        open, {}, [&](const NamedTensor* output) { return likeness(output->tensor, candidate->tensor); });
    if (!candidate->name.empty()) builder.add({Kind::Renamed, false, (*best)->name, (*best)->name, candidate->name});
    candidate->name = (*best)->name;
    open.erase(best);
  }
  return saved;
}

}  // namespace
}  // namespace verify

Comparison compare_with_outputs(const Model& model, const std::vector<NamedTensors>& expected,
                                const CompareOptions& options) {
  using namespace verify;
  const Model known = inferred(model);
  std::vector<Sample> samples = given_samples(input_specs(known), options);
  if (samples.empty() && required_inputs(known).empty()) samples.push_back({"no inputs", {}});
  if (samples.size() != expected.size()) {
    throw InputError("there are ", samples.size(), " sets of inputs and ", expected.size(),
                     " of expected outputs; each needs the other");
  }
  const Criteria criteria{.traits = traits_of(known),
                          .tolerances = options.tolerances,
                          .saved = true,
                          .expected_roles = roles_of(known),
                          .actual_roles = roles_of(known)};
  ComparisonBuilder builder(known, criteria.traits, {"the model", "the saved outputs"}, true);
  builder.note(note_on_skipped_inputs(input_specs(known), options));
  try {
    const InstrumentedRunner runner(known, Shapes::Withheld);
    for (size_t i = 0; i < samples.size(); ++i) {
      const NamedTensors outputs = runner.run(samples[i].feeds);
      Trial trial{.findings = compare_outputs(outputs, named_like(outputs, expected[i], known, builder), criteria),
                  .reference_alterations = runner.alterations()};
      if (!trial.findings.fault.empty()) trial.result = Trial::Result::Differed;
      builder.comparison.samples.push_back(samples[i].description);
      builder.add(trial, samples[i].description);
    }
  } catch (const RequestError& error) {
    const std::string reason = cat("ONNX Runtime cannot run the model: ", error.what());
    builder.comparison.samples.empty() ? builder.explain_unchecked(reason) : builder.fail(reason);
  }
  return std::move(builder).finish();
}

Comparison compare_with_saved(const Model& model, const std::vector<std::string>& expected,
                              const CompareOptions& options) {
  const std::vector<NamedTensors> outputs = verify::read_outputs(model, expected);
  if (!options.data.empty() || !options.samples.empty() || required_inputs(model).empty()) {
    return compare_with_outputs(model, outputs, options);
  }
  // A model zoo's folder, or an archive, may hold the inputs beside the outputs.
  const auto is_saved = [&outputs](const Value* input) {
    return !outputs.empty() && find_tensor(outputs[0], input->name);
  };
  if (!std::ranges::all_of(expected, verify::is_zoo_folder) && !std::ranges::all_of(required_inputs(model), is_saved)) {
    throw Remediable<InputError>("the expected outputs come without the inputs that they were computed from",
                                 "Give those too", remedy::GiveData{});
  }
  CompareOptions with_inputs = options;
  with_inputs.data = expected;
  return compare_with_outputs(model, outputs, with_inputs);
}

}  // namespace onnxcut
