#include <algorithm>

#include "lowering/rewrites.h"
#include "lowering/shapes.h"
#include "ops/traits.h"
#include "vectorize/leading_axis.h"

// onnx2tf's tf_converter compares shapes to tell whether it has moved a tensor's channels last. [n, k, k] looks the
// same either way, and is taken as moved. [1, n, k, k] is unambiguous.
namespace onnxcut::lowering {
namespace {

bool is_square(const Value* x) {
  const std::optional<Ints> s = x ? x->sizes() : std::nullopt;
  return s && s->size() == 3 && (*s)[1] == (*s)[2] && (*s)[1] > 1 && (*s)[0] != (*s)[1] && !x->constant();
}

/// Skips an earlier Reshape to a square shape, which is removed once it has no consumer.
Value* reshape_past_square(Builder& build, Value* x, const Ints& sizes) {
  return build.reshape(is_square(x) && x->producer_if(Op::Reshape) ? x->producer()->input(0) : x, sizes);
}

/// The node's results under a leading axis of 1. Its data operands get that axis; lists of sizes and scalars do not.
std::optional<Values> with_leading_axis(const Node& node, Builder& build) {
  const bool broadcasts = is_broadcasting(node.op()) || node.op() == Op::MatMul;
  std::vector<BatchedOperand> operands;
  for (Value* input : node.inputs()) {
    const bool is_data =
        operands.empty() || node.is({Op::Concat, Op::GatherElements}) || (broadcasts && input->rank() > 0);
    if (is_data) {
      const int64_t rank = std::max(*input->rank(), broadcasts ? *node.output()->rank() : 0) + 1;
      operands.push_back({reshape_past_square(build, input, at_rank(*input->sizes(), rank)), true});
    } else {
      operands.push_back({is_square(input) ? reshape_past_square(build, input, {-1}) : input});
    }
  }
  return add_leading_axis(build, node, operands, 1);
}

}  // namespace

bool handles_square_tensor(const Node& node) {
  return !tail::is_tail_operator(node.op()) && node.output() && node.output()->sizes() &&
         (std::ranges::any_of(node.inputs(), is_square) || (node.op() != Op::Reshape && is_square(node.output())));
}

Replacement avoid_square_tensor(Node& node, Builder& build) {
  if (!inputs_have_elements(node)) return no_match;
  const Ints sizes = *node.output()->sizes();
  if (node.op() == Op::Reshape) {
    return node.input(0)->producer_if(Op::Reshape) ? reshape_past_square(build, node.input(0), sizes) : nullptr;
  }
  if (is_reshaping(node.op())) return reshape_past_square(build, node.input(0), sizes);
  std::optional<Values> results = element_count(sizes) > 0 ? with_leading_axis(node, build) : std::nullopt;
  if (!results) return no_match;
  for (const Value* output : node.outputs()) {
    // An operator that folds the new axis into its first one would see the same square tensor again.
    if (output && is_square((*results)[output->index()])) return no_match;
    if (output) (*results)[output->index()] = build.reshape((*results)[output->index()], output->sizes().value());
  }
  return *results;
}

}  // namespace onnxcut::lowering
