#include "nms/boxes.h"

namespace onnxcut::nms {

Value* to_corners(Builder& build, Value* boxes, BoxFormat format) {
  const int64_t last = boxes->rank().value() - 1;
  if (format == BoxFormat::Xyxy) return boxes;
  if (format == BoxFormat::Yxyx) return build.gather(boxes, build.ints({1, 0, 3, 2}), last);
  Value* point = columns(build, boxes, 0, 2);
  Value* size = columns(build, boxes, 2, 4);
  if (format == BoxFormat::Xywh) return build.concat({point, build.op(Op::Add, {point, size})}, last);
  Value* half = build.with(Op::Mul, size, 0.5);
  return build.concat({build.op(Op::Sub, {point, half}), build.op(Op::Add, {point, half})}, last);
}

Value* gather_rows(Builder& build, Value* x, Value* rows) {
  Ints sizes = x->sizes().value();
  const int64_t batch = sizes[0], count = sizes[1];
  if (batch == 1) return build.gather(x, build.reshape(rows, {size_of(rows, 1)}), 1);
  sizes.erase(sizes.begin());
  sizes[0] *= batch;
  Ints starts = iota(batch);
  for (int64_t& start : starts) start *= count;
  Value* offsets = build.constant(Tensor::of({batch, 1}, starts));
  return build.gather(build.reshape(x, sizes), build.op(Op::Add, {rows, offsets}));
}

}  // namespace onnxcut::nms
