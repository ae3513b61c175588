#include "onnxcut/base/text.h"
#include "onnxcut/ir/graph.h"

namespace onnxcut {

std::string to_string(const Type& type) {
  if (!type.other.empty()) return "non-tensor";
  return cat(type.dtype, type.shape ? to_string(*type.shape) : "[...]");
}

Node* Value::producer_if(Op op) const { return producer_ && producer_->op() == op ? producer_ : nullptr; }

void Value::set_initializer(std::optional<Tensor> tensor) {
  tensor_ = tensor ? std::make_unique<Tensor>(std::move(*tensor)) : nullptr;
  if (tensor_ && !is_input_) facts = {Type::of(*tensor_)};
}

const Tensor* Value::constant() const {
  if (producer_) return producer_->op() == Op::Constant ? producer_->find<Tensor>("value") : nullptr;
  return is_input_ ? nullptr : tensor_.get();
}

std::optional<int64_t> Value::rank() const { return shape() ? std::optional(std::ssize(*shape())) : std::nullopt; }

std::optional<Ints> Value::sizes() const { return shape() ? constants(*shape()) : std::nullopt; }

void Value::replace_uses_with(Value* other) {
  if (other == this) return;
  for (const Use use : std::vector(uses_)) use.node->set_input(use.index, other);
}

}  // namespace onnxcut
