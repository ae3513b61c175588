#pragma once

#include "onnxcut/ir/model.h"

/// Edits that make ONNX Runtime's CPU kernels compute as other hardware does. Each needs an inferred model.
namespace onnxcut::verify {

bool computes_in_float16(const Model& model);
/// ONNX Runtime computes a chain of float16 nodes in float32, and rounds only at its end. This makes it round, and
/// overflow, after each node.
void round_after_each_float16_node(Model& model);

/// Lowers the IoU threshold of each NMS by one float step, so that a box is suppressed at an overlap equal to the
/// threshold, as in OpenVINO and TFLite.
void suppress_at_iou_threshold(Model& model);

/// MatMulNBits may allow the runtime to round its input to int8, which would turn any last bit into a large error.
void multiply_in_floats(Model& model);

}  // namespace onnxcut::verify
