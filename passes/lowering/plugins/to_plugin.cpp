// The other way: NMS in EfficientNMS_TRT. The plugin gives no indices, and orders equal scores as its threads happen to
// run. With ranks as scores nothing ties, and each score that comes out names its box.
#include <algorithm>

#include "lowering/plugins/forms.h"
#include "lowering/rewrites.h"
#include "lowering/sorted_nms.h"
#include "nms/detections.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::lowering {

Replacement nms_by_plugin(Node& node, Rewriter& build, const LoweringOptions& options) {
  const std::optional<double> iou_threshold = node.input(3) ? scalar_value(node.input(3)) : 0;
  if (!iou_threshold) return build.decline("the IoU threshold is no constant");
  const auto suppress = [&](const SortedBoxes& sorted) {
    const int64_t count = size_of(sorted.boxes, 0);
    Value* ranks = countdown(build, count);
    Value* takes_part = build.reshape(sorted.alive, {count, 1});
    if (sorted.labels) {
      Value* is_own = build.op(Op::Equal, {build.reshape(build.cast(sorted.labels, DType::Int32), {count, 1}),
                                           arange(build, tail::CombinedNms::of(node).classes, DType::Int32)});
      takes_part = build.op(Op::And, {takes_part, is_own});
    }
    Value* scores = build.op(Op::Mul, {build.cast(takes_part, DType::Float32), build.reshape(ranks, {count, 1})});
    constexpr float below_ranks = 0.5;
    Value* kept =
        nms::add_efficient_nms(build, build.reshape(sorted.boxes, {1, count, 4}), build.reshape(scores, {1, count, -1}),
                               {below_ranks, static_cast<float>(*iou_threshold), sorted.capacity})[2];
    Value* matches = build.cast(build.op(Op::Equal, {build.reshape(kept, {-1, 1}), ranks}), DType::Float32);
    return Survivors{build.op(Op::ArgMax, {matches}, {{"axis", int64_t{1}}, {"keepdims", int64_t{0}}}),
                     build.with(Op::Greater, build.reshape(kept, {-1}), below_ranks)};
  };
  return on_sorted_boxes(node, build, std::min(options.max_candidates, efficient_nms_candidates), suppress);
}

}  // namespace onnxcut::lowering
