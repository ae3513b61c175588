#pragma once

#include "tail/operators.h"

/// Small pieces of graph over tensors of static shape whose rows are boxes or detections.
namespace onnxcut::nms {

enum class BoxFormat : uint8_t {
  Xyxy,    ///< Two corners.
  Yxyx,    ///< Two corners, y first.
  Xywh,    ///< The top left corner and the size.
  Cxcywh,  ///< The centre and the size.
};

/// [..., 4] in any format, as x1, y1, x2, y2.
Value* to_corners(Builder& build, Value* boxes, BoxFormat format);

/// result[b, k, ...] = x[b, rows[b, k], ...]
Value* gather_rows(Builder& build, Value* x, Value* rows);

}  // namespace onnxcut::nms
