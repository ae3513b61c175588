#include <algorithm>

#include "onnxcut/ops/traits.h"
#include "targets/rewrites.h"
#include "targets/suppress.h"

namespace onnxcut::targets {
namespace {

constexpr int64_t largest_rank = 4;

Replacement lower_nms(Node& nms, Rewriter& rewriter, const Context& context) {
  return rebuild_nms(nms, rewriter, context.options().max_candidates,
                     [&](Builder& build, const Ranked& ranked) { return suppress_by_matrix(build, ranked, context); });
}

/// An operator that NPUs lack, wherever it stands.
Limit lacking(std::string name, std::vector<Op> operators, Replacement (*lower)(Node&, Builder&)) {
  std::string reason = cat("many NPUs have no ", join(operators));
  return {std::move(name), std::move(operators), std::move(reason), nullptr, by(lower)};
}

/// An operator outside the portable set. Within the network, its author's choice stands.
Limit unportable(std::string name, std::vector<Op> operators, Replacement (*lower)(Node&, Builder&)) {
  std::string reason = cat("post-processing is more portable without ", join(operators));
  return {std::move(name), std::move(operators), std::move(reason),
          [](const Node& node, const Context& context) { return context.is_post_processing(node); }, by(lower)};
}

/// The Transpose with which a head lays out a convolution's result belongs to the network.
bool transposes_in_post_processing(const Node& node, const Context& context) {
  const Node* source = node.input(0)->producer();
  while (source && is_reshaping(source->op())) source = source->input(0)->producer();
  return context.is_post_processing(node) && !(source && source->op() == Op::Conv);
}

bool exceeds_rank(const Node& node, const Context& /*context*/) {
  return std::ranges::any_of(node.outputs(),
                             [](const Value* output) { return output && output->rank() > largest_rank; });
}

}  // namespace

Limits npu_limits() {
  return with_static_shapes({
      custom_operators(),
      {"matrix_nms", {Op::NonMaxSuppression}, "NPUs have no NMS, and take no dynamic tensor", nullptr, lower_nms},
      {"break_ties", {Op::TopK}, "an NPU's TopK may break ties otherwise", gives_indices, break_ties_by_index},
      lacking("lower_roi_align", {Op::RoiAlign}, lower_roi_align),
      lacking("lower_gather_nd", {Op::GatherND}, lower_gather_nd),
      lacking("lower_scatter_nd", {Op::ScatterND}, lower_scatter_nd),
      lacking("lower_scatter_elements", {Op::ScatterElements, Op::Scatter}, lower_scatter_elements),
      lacking("lower_cum_sum", {Op::CumSum}, lower_cum_sum),
      unportable("lower_gather_elements", {Op::GatherElements}, lower_gather_elements),
      unportable("lower_where", {Op::Where}, lower_where),
      unportable("lower_logic", {Op::And, Op::Or, Op::Xor, Op::Not}, lower_logic),
      unportable("lower_comparison", {Op::Less, Op::LessOrEqual, Op::GreaterOrEqual}, lower_comparison),
      unportable("lower_mod", {Op::Mod}, lower_mod),
      unportable("lower_unary", {Op::Abs, Op::Neg, Op::Clip, Op::Floor, Op::Ceil}, lower_unary),
      unportable("lower_reduction", {Op::ReduceSum, Op::ReduceMax, Op::ReduceMin, Op::ArgMax, Op::ArgMin},
                 lower_reduction),
      unportable("lower_generator", {Op::Range, Op::ConstantOfShape}, lower_generator),
      unportable("lower_expand", {Op::Expand, Op::Tile}, lower_expand),
      unportable("lower_pad", {Op::Pad}, lower_pad),
      unportable("lower_split", {Op::Split}, lower_split),
      unportable("lower_to_reshape", {Op::Squeeze, Op::Unsqueeze, Op::Flatten}, lower_to_reshape),
      {"lower_transpose",
       {Op::Transpose},
       "post-processing is more portable without Transpose",
       transposes_in_post_processing,
       by(lower_transpose)},
      {"scan", {Op::Scan}, "many NPUs have no loops"},
      {"rank", {}, cat("many NPUs stop at rank ", largest_rank), exceeds_rank},
  });
}

}  // namespace onnxcut::targets
