#include "nms/oriented.h"

#include "tail/nms.h"

namespace onnxcut::nms {
namespace {

/// So many boxes are compared with all better ones at a time, which bounds the memory and keeps it in the cache.
constexpr int64_t block_size = 128;

/// Each box as a normal distribution; all are [batch, n]. The covariance [[xx, xy], [xy, yy]] is twice that of the
/// box's points.
struct Gaussians {
  Value *x, *y, *xx, *yy, *xy;
  Value* weight;  ///< 1 / (2 √det)
};

Gaussians gaussians_of(Builder& build, Value* boxes) {
  using enum Op;
  const auto mul = [&build](Value* a, Value* b) { return build.op(Mul, {a, b}); };
  const auto column = [&](int64_t index) { return build.gather(boxes, build.scalar_int(index), 2); };
  // The unit does not matter, and in this one float16 holds the squares of up to 2000 pixels.
  const auto length = [&](int64_t index) { return build.with(Mul, column(index), 0.125); };
  Value *width = length(2), *height = length(3), *angle = column(4);
  Value *along = mul(build.with(Div, width, 6), width), *across = mul(build.with(Div, height, 6), height);
  Value *cos = build.op(Cos, {angle}), *sin = build.op(Sin, {angle});
  Value *cos2 = mul(cos, cos), *sin2 = mul(sin, sin);
  return {.x = length(0),
          .y = length(1),
          .xx = build.op(Add, {mul(along, cos2), mul(across, sin2)}),
          .yy = build.op(Add, {mul(along, sin2), mul(across, cos2)}),
          .xy = mul(build.op(Sub, {along, across}), mul(cos, sin)),
          .weight = build.op(Div, {build.scalar(DType::Float32, 3), build.op(Abs, {mul(width, height)})})};
}

/// Pairs each box from `start` to `end` with each box before the last of these, in tensors of [batch, own, others].
/// Those are never square, which matters: onnx2tf takes a row and a column of one length for two layouts of one tensor.
class Block {
 public:
  Block(Builder& build, int64_t start, int64_t end) : build_(&build), start_(start), end_(end) {}

  Value* own(Value* x) const { return build_->unsqueeze(build_->narrow(x, 1, start_, end_), {2}); }
  Value* others(Value* x) const {
    return build_->unsqueeze(build_->narrow(x, 1, 0, std::max<int64_t>(end_ - 1, 1)), {1});
  }
  Value* pairs(Op op, Value* x) const { return build_->op(op, {own(x), others(x)}); }

 private:
  Builder* build_;
  int64_t start_, end_;
};

/// Twice the Bhattacharyya distance: d' S⁻¹ d + log(det S / (4 √(det S₁ det S₂))), where d joins the centres and
/// S = S₁ + S₂. With S in triangular factors, no term is a fourth power of a length. A box of no area gives infinity or
/// NaN, and so overlaps nothing.
Value* distances(Builder& build, const Gaussians& boxes, const Block& block) {
  using enum Op;
  const auto mul = [&build](Value* a, Value* b) { return build.op(Mul, {a, b}); };
  Value *xx = block.pairs(Add, boxes.xx), *xy = block.pairs(Add, boxes.xy), *dx = block.pairs(Sub, boxes.x);
  Value* slope = build.op(Div, {xy, xx});
  Value* yy = build.op(Sub, {block.pairs(Add, boxes.yy), mul(slope, xy)});
  Value* dy = build.op(Sub, {block.pairs(Sub, boxes.y), mul(slope, dx)});
  Value* offset = build.op(Add, {build.op(Div, {mul(dx, dx), xx}), build.op(Div, {mul(dy, dy), yy})});
  Value* spread = mul(mul(xx, block.own(boxes.weight)), mul(yy, block.others(boxes.weight)));
  return build.op(Add, {offset, build.op(Log, {spread})});
}

/// ProbIoU is 1 - √(1 + ε - exp(-distance)), with Ultralytics' ε. So it is above t where twice the distance is below
/// -2 log(t (2 - t) + ε).
Value* distance_limit(Builder& build, Value* iou) {
  using enum Op;
  Value* overlap = build.op(Mul, {iou, build.op(Sub, {build.scalar(DType::Float32, 2), iou})});
  Value* limit = build.with(Mul, build.op(Log, {build.with(Add, overlap, 1e-7)}), -2);
  // At t = 1 nothing is dropped, though the distance of equal boxes may be rounded to less than 0.
  return build.where(build.with(Greater, limit, 0), limit, build.scalar(DType::Float32, -infinity));
}

}  // namespace

tail::Selection add(Builder& build, const OrientedNms& nms) {
  using enum Op;
  const int64_t count = size_of(nms.boxes, 1);
  const Gaussians boxes = gaussians_of(build, nms.boxes);
  Value* limit = distance_limit(build, nms.iou_threshold);
  Value* zero = build.scalar(DType::Float32, 0);
  // Only where a box is valid does it get its place, so that folding does not store a mask for each block.
  Value* all_places = build.reshape(arange(build, count, DType::Int32), {1, count});
  Value* places = build.where(nms.valid, all_places, build.scalar(DType::Int32, 0));
  Value* labels = nms.labels ? build.cast(nms.labels, DType::Int32) : nullptr;

  Values hits;
  for (int64_t start = 0; start < count; start += block_size) {
    const Block block(build, start, std::min(start + block_size, count));
    Value* is_rival = build.op(Greater, {block.own(places), block.others(all_places)});
    if (labels) is_rival = build.op(And, {is_rival, block.pairs(Equal, labels)});
    Value* overlaps = build.op(And, {is_rival, build.op(Less, {distances(build, boxes, block), limit})});
    hits.push_back(build.reduce(ReduceMax, build.cast(overlaps, DType::Float32), {2}, false));
  }
  // Generated C skips what a Where does not ask for.
  Value* is_dropped = build.with(Greater, build.where(nms.valid, build.concat(hits, 1), zero), 0.5);
  Value* survives = build.op(And, {nms.valid, build.op(Not, {is_dropped})});
  return padded(build, add(build, tail::Compact{survives, std::min(nms.capacity, count), 1}), nms.capacity);
}

}  // namespace onnxcut::nms
