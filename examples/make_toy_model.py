"""Writes the small detector head that the examples and the manual call model.onnx: make_toy_model.py [PATH]."""

import sys

import numpy as np
import onnx

TEXT = """
<ir_version: 8, opset_import: ["" : 17]>
toy (float[batch,3,64,64] image) => (float[batch,64,4] boxes, float[batch,64,3] scores)
<float contrast = {1.5}, int64[3] rows_of_4 = {0, 4, 64}, int64[3] rows_of_3 = {0, 3, 64}>
{
    mean = ReduceMean<axes = [1, 2, 3]>(image)
    centred = Sub(image, mean)
    stretched = Mul(contrast, centred)
    adjusted = Add(stretched, mean)
    features = Conv<strides = [4, 4], pads = [1, 1, 1, 1]>(adjusted, stem)
    activated = LeakyRelu<alpha = 0.1>(features)
    deep = Conv<strides = [2, 2], auto_pad = "SAME_UPPER">(activated, neck)
    hidden = Relu(deep)
    box_map = Conv(hidden, box_head)
    box_rows = Reshape(box_map, rows_of_4)
    boxes = Transpose<perm = [0, 2, 1]>(box_rows)
    class_map = Conv(hidden, class_head)
    class_rows = Reshape(class_map, rows_of_3)
    logits = Transpose<perm = [0, 2, 1]>(class_rows)
    scores = Sigmoid(logits)
}
"""
WEIGHTS = {"stem": (8, 3, 3, 3), "neck": (8, 8, 3, 3), "box_head": (4, 8, 1, 1), "class_head": (3, 8, 1, 1)}


def toy_model() -> onnx.ModelProto:
    model, rng = onnx.parser.parse_model(TEXT), np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.normal(0, 0.2, shape).astype(np.float32), name))
    return model


if __name__ == "__main__":
    onnx.save(toy_model(), sys.argv[1] if len(sys.argv) > 1 else "model.onnx")
