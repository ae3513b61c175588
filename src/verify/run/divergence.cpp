#include "verify/run/divergence.h"

#include <algorithm>

#include "flow/flow.h"
#include "verify/outputs/tensor_comparator.h"

namespace onnxcut::verify {
namespace {

/// In words; empty where they agree.
std::string difference(const Twin& twin, const Criteria& criteria) {
  if (twin.expected.shape() != twin.actual.shape())
    return cat(to_dims(twin.expected.shape()), " became ", to_dims(twin.actual.shape()));
  const double rounding = std::max(rounding_of(twin.expected.dtype()), criteria.largest_rounding());
  const Errors errors = TensorComparator(twin.expected, twin.actual, criteria.tolerances, rounding).measure_all();
  return errors.differing > 0 ? explain(errors) : "";
}

}  // namespace

std::optional<Divergence> first_divergence(const TwinModels& models, const std::vector<std::string>& outputs,
                                           const Criteria& criteria) {
  const ValueSet varying = downstream_of(models.other.graph(), models.other.graph().inputs());
  ValueSet agreeing;
  std::optional<Divergence> first;
  models.visit_twins(outputs, [&](const Twin& twin) {
    if (twin.is_padded()) return true;
    const std::string explanation = difference(twin, criteria);
    if (explanation.empty()) {
      agreeing.insert(&twin.other);
      return true;
    }
    const Node& node = *twin.other.producer();
    const bool inputs_agree = std::ranges::all_of(operands_of(node), [&](const Value* operand) {
      return operand->is_input() || !varying.contains(operand) || agreeing.contains(operand);
    });
    first = {twin.other.name.empty() ? twin.value.name : twin.other.name, node.name, std::string(node.op_type()),
             inputs_agree, explanation};
    return false;
  });
  return first;
}

}  // namespace onnxcut::verify
