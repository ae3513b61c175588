#pragma once

#include "onnxcut/ir/model.h"

/// Edits that make ONNX Runtime's CPU kernels compute as other hardware does. Each needs an inferred model.
namespace onnxcut::verify {

bool computes_in_float16(const Model& model);
/// ONNX Runtime computes a chain of float16 nodes in float32, and rounds only at its end. This makes it round, and
/// overflow, after each node. Returns whether the model has such a node.
bool round_after_each_float16_node(Model& model);

/// ONNX Runtime puts Casts around each float16 node that it has only a float32 kernel for, in time quadratic in their
/// number. In a large model this puts them in beforehand, but leaves the first node of each form to the runtime.
void cast_around_repeated_float16_nodes(Model& model);

/// Lowers the IoU threshold of each NMS by one float step, so that a box is suppressed at an overlap equal to the
/// threshold, as in OpenVINO and TFLite.
void suppress_at_iou_threshold(Model& model);

/// MatMulNBits may allow the runtime to round its input to int8, which would turn any last bit into a large error.
/// This takes that permission away, and returns whether any node had it.
bool multiply_in_floats(Model& model);

}  // namespace onnxcut::verify
