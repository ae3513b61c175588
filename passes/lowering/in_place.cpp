// LiteRT lets a Reshape share its input's buffer, and arithmetic overwrite an operand that nothing else reads. It
// counts the consumers of that operand and of the buffer's first tensor, but not of those in between.
#include <algorithm>

#include "lowering/rewrites.h"
#include "ops/traits.h"

namespace onnxcut::lowering {
namespace {

/// onnx2tf narrows int64, so a Cast between integers may vanish.
bool shares_buffer(const Node& node) {
  return is_reshaping(node.op()) ||
         (node.op() == Op::Cast && is_integer(node.input(0)->dtype()) && is_integer(node.output()->dtype()));
}

bool may_reuse_buffer(const Node* node) {
  return node && (shares_buffer(*node) || node->is({Op::Add, Op::Div, Op::Mul, Op::Sub}));
}

/// Floats are safe, since XNNPACK computes them.
bool is_overwritten_too_early(const Value* operand, const Node& arithmetic) {
  const std::optional<Ints> sizes = operand->sizes(), result = arithmetic.output()->sizes();
  if (!is_integer(operand->dtype()) || !is_signed(operand->dtype()) || !sizes || !result) return false;
  if (element_count(*sizes) < 2 || element_count(*sizes) != element_count(*result)) return false;
  const auto is_counted = [](const Use& use) { return !shares_buffer(*use.node); };
  if (std::ranges::count_if(operand->uses(), is_counted) > 1) return false;
  for (const Value* x = operand; x->producer() && shares_buffer(*x->producer()); x = x->producer()->input(0)) {
    // The converter merges Reshapes, which hands a tensor's other consumers on to its source.
    const Value* source = x->producer()->input(0);
    if (x->uses().size() > 1 || (source->uses().size() > 1 && may_reuse_buffer(source->producer()))) return true;
  }
  return false;
}

}  // namespace

bool overwrites_shared_operand(const Node& arithmetic) {
  return std::ranges::any_of(arithmetic.inputs(),
                             [&](const Value* operand) { return is_overwritten_too_early(operand, arithmetic); });
}

// Max(x, x - 1) is x for all but the lowest integer. No converter sees that, and x has two consumers then.
Replacement copy_shared_operand(Node& arithmetic, Builder& build) {
  Values operands = arithmetic.inputs();
  for (Value*& x : operands) {
    if (is_overwritten_too_early(x, arithmetic)) x = build.maximum(x, build.with(Op::Sub, x, 1));
  }
  return build.copy(arithmetic, operands).output();
}

}  // namespace onnxcut::lowering
