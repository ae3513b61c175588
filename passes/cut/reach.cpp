#include "cut/reach.h"

#include <algorithm>
#include <utility>

#include "onnxcut/ops/views.h"

namespace onnxcut {

ValueSet upstream_of(const Values& ends, const ValueSet& stops) {
  ValueSet reached;
  std::unordered_set<const Node*> visited{nullptr};
  for (Values pending = ends; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!reached.insert(value).second || stops.contains(value) || !visited.insert(value->producer()).second) continue;
    std::ranges::copy(operands_of(*value->producer()), std::back_inserter(pending));
  }
  return reached;
}

bool freeze_if_known(Value* value) {
  if (!value->producer() || value->constant() || !value->facts.elements || !value->sizes()) return false;
  const std::optional<Ints> numbers = known_ints(value);
  if (!numbers) return false;
  const Tensor tensor = Tensor::from_ints(value->dtype(), *value->sizes(), *numbers);
  value->replace_uses_with(value->graph().add_initializer(tensor, std::exchange(value->name, {})));
  return true;
}

}  // namespace onnxcut
