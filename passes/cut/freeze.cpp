#include "cut/freeze.h"

#include <utility>

#include "onnxcut/ops/views.h"

namespace onnxcut {

bool freeze_if_known(Value* value) {
  if (!value->producer() || value->constant() || !value->facts.elements || !value->sizes()) return false;
  const std::optional<Ints> numbers = known_ints(value);
  if (!numbers) return false;
  const Tensor tensor = Tensor::from_ints(value->dtype(), *value->sizes(), *numbers);
  value->replace_uses_with(value->graph().add_initializer(tensor, std::exchange(value->name, {})));
  return true;
}

}  // namespace onnxcut
