// Post-processing for chips that compute float32 in float16, which ends at 65504.
#include <algorithm>
#include <cmath>

#include "lowering/rewrites.h"
#include "nms/overflow.h"
#include "tail/annotations.h"
#include "tail/nms.h"
#include "tensor/float_limits.h"

namespace onnxcut::lowering {
namespace {

constexpr double second_largest = 65472;
/// `masked_scores` marks padding with six times this.
constexpr float lowest_score = -8192;

/// Infinity, or the largest float32.
bool is_sentinel(double number) { return std::abs(number) > 3e38; }

bool holds_sentinel(const Tensor* tensor) {
  return tensor && tensor->dtype() == DType::Float32 && std::ranges::any_of(tensor->doubles(), is_sentinel);
}

/// The two kinds of sentinel keep their order.
Tensor within_float16(const Tensor& tensor) {
  std::vector<double> numbers = tensor.doubles();
  for (double& number : numbers) {
    if (is_sentinel(number)) number = std::copysign(std::isinf(number) ? largest_half : second_largest, number);
  }
  return Tensor::from_doubles(DType::Float32, tensor.shape(), numbers);
}

}  // namespace

bool has_unbounded_scores(const Node& nms) {
  if (nms.input(4)) return holds_sentinel(nms.input(4)->constant());
  return nms.op() != Op::NonMaxSuppression && tail::BoundedNms::of(nms).score_floor.value_or(-INFINITY) < lowest_score;
}

Replacement bound_scores(Node& node, Builder& build) {
  auto nms = tail::BoundedNms::of(node);
  nms.valid = candidates_of(build, nms);
  nms.score_threshold = nullptr;
  Value* floor = build.scalar(DType::Float32, lowest_score);
  Value* is_raised = build.op(Op::Greater, {floor, nms.scores});
  if (nms.valid) is_raised = build.op(Op::And, {is_raised, nms.valid});
  Value* raised = build.reduce(Op::ReduceSum, build.reshape(build.cast(is_raised, DType::Float32), {1, -1}), {1}, true);
  flag_overflow(build, build.with(Op::Greater, raised, 0.5));
  nms.scores = build.where(build.op(Op::Greater, {nms.scores, floor}), nms.scores, floor);
  nms.score_floor = lowest_score;
  const tail::Selection selection = add(build, nms);
  tail::copy_annotations(node, *selection.indices->producer());
  return selection.values();
}

bool reads_sentinel(const Node& node) {
  return holds_sentinel(node.find<Tensor>("value")) || std::ranges::any_of(node.inputs(), [](const Value* input) {
           return input && holds_sentinel(input->constant());
         });
}

Replacement finite_sentinels(Node& node, Builder& build) {
  if (node.op() == Op::ConstantOfShape)
    return build.op(node.op(), node.inputs(), {{"value", within_float16(*node.find<Tensor>("value"))}});
  Values inputs = node.inputs();
  for (Value*& input : inputs) {
    if (input && holds_sentinel(input->constant())) input = build.constant(within_float16(*input->constant()));
  }
  return build.copy(node, inputs).outputs();
}

}  // namespace onnxcut::lowering
