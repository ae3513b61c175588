#include <algorithm>

#include "onnxcut/ops/traits.h"
#include "onnxcut/ops/views.h"
#include "targets/rewrites.h"

// onnx2tf's tf_converter tells whether it has moved a tensor's channels by comparing shapes. For [n, k, k] it cannot,
// and assumes that it has. Under a leading axis of 1 the same tensor is beyond doubt.
namespace onnxcut::targets {
namespace {

bool is_square(const Value* x) {
  const std::optional<Ints> s = x ? x->sizes() : std::nullopt;
  return s && s->size() == 3 && (*s)[1] == (*s)[2] && (*s)[1] > 1 && (*s)[0] != (*s)[1] && !x->constant();
}

/// A Reshape to that shape is harmless by itself, and goes once nothing reads it.
Value* reshaped(Builder& build, Value* x, const Ints& sizes) {
  return build.reshape(is_square(x) && x->producer_if(Op::Reshape) ? x->producer()->input(0) : x, sizes);
}

Value* at_rank(Builder& build, Value* x, int64_t rank) {
  Ints sizes = *x->sizes();
  sizes.insert(sizes.begin(), rank - sizes.size(), 1);
  return reshaped(build, x, sizes);
}

Value* lifted(Builder& build, Value* x) { return at_rank(build, x, *x->rank() + 1); }

/// The node's result, under a leading axis of 1; null for an operator that is not known here.
Value* on_lifted_inputs(const Node& node, Builder& build) {
  Value* x = node.input(0);
  Values inputs = node.inputs();
  if (is_elementwise(node.op()) || (node.op() == Op::MatMul && x->rank() > 1 && node.input(1)->rank() > 1)) {
    for (Value*& input : inputs) {
      if (input && input->rank() > 0) input = at_rank(build, input, *node.output()->rank() + 1);
    }
    return build.copy(node, inputs).output();
  }
  if (node.op() == Op::Concat) {
    for (Value*& input : inputs) input = lifted(build, input);
    return build.concat(inputs, axis_of(node).value() + 1);
  }
  if (node.op() == Op::Gather) {
    Value* indices = is_square(node.input(1)) ? reshaped(build, node.input(1), {-1}) : node.input(1);
    return build.gather(lifted(build, x), indices, axis_of(node).value() + 1);
  }
  if (node.op() == Op::Transpose) {
    Ints order = shifted(permutation_of(node).value());
    order.insert(order.begin(), 0);
    return build.transpose(lifted(build, x), order);
  }
  if (const auto slice = node.op() == Op::Slice ? slice_operands_of(node) : std::nullopt) {
    if (!slice->starts || !slice->ends) return nullptr;
    return build.slice(lifted(build, x), constants(*slice->starts).value(), constants(*slice->ends).value(),
                       shifted(slice->axes), slice->steps);
  }
  if (const auto axes = is_reduction(node.op()) ? axes_of(node) : std::nullopt; axes && !axes->empty()) {
    return build.reduce(node.op(), lifted(build, x), shifted(*axes), true);
  }
  return nullptr;
}

}  // namespace

bool handles_square_tensor(const Node& node, const Context& context) {
  return context.is_post_processing(node) && node.output() && node.output()->sizes() &&
         (std::ranges::any_of(node.inputs(), is_square) || (node.op() != Op::Reshape && is_square(node.output())));
}

Replacement avoid_square_tensor(Node& node, Builder& build) {
  const auto is_static = [](const Value* input) {
    return !input || (input->sizes() && element_count(*input->sizes()) > 0);
  };
  if (!std::ranges::all_of(node.inputs(), is_static)) return no_match;
  const Ints sizes = *node.output()->sizes();
  if (node.op() == Op::Reshape) {
    return node.input(0)->producer_if(Op::Reshape) ? reshaped(build, node.input(0), sizes) : nullptr;
  }
  Value* result = element_count(sizes) > 0 ? on_lifted_inputs(node, build) : nullptr;
  return result ? build.reshape(result, sizes) : nullptr;
}

}  // namespace onnxcut::targets
