"""Small Paddle detectors with `yolo_box` and `multiclass_nms3`, through Paddle2ONNX 1.x."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from ..runner import Maker
from .weights import BODY, CLASSES, SIZE, STRIDE, WIDTH, kernel


def multiclass_nms(paddle: Any, boxes: Any, scores: Any, background: int) -> tuple[Any, Any]:
    """Paddle has the operator, but leaves its Python function to PaddleDetection."""
    helper = paddle.base.layer_helper.LayerHelper("multiclass_nms3")
    types = {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}
    outputs = {name: helper.create_variable_for_type_inference(dtype) for name, dtype in types.items()}
    limits = {"score_threshold": 0.2, "nms_top_k": 100, "nms_threshold": 0.45, "keep_top_k": 30, "nms_eta": 1.0}
    attributes = limits | {"background_label": background, "normalized": False}
    inputs = {"BBoxes": boxes, "Scores": scores}
    helper.append_op(type="multiclass_nms3", inputs=inputs, outputs=outputs, attrs=attributes)
    return outputs["Out"], outputs["NmsRoisNum"]


def convert(path: Path, opset: int, background: int, masks: bool) -> None:
    import paddle
    import paddle2onnx

    def convolve(x: Any, weights: Any, stride: int = 1) -> Any:
        parameter = paddle.create_parameter(
            weights.shape, "float32", default_initializer=paddle.nn.initializer.Assign(weights)
        )
        return paddle.nn.functional.conv2d(x, parameter, stride=stride, padding=1)

    paddle.enable_static()
    images = x = paddle.static.data("images", [1, 3, SIZE, SIZE])
    for weights in BODY:
        x = paddle.nn.functional.relu(convolve(x, weights, 2))
    head = convolve(x, kernel(WIDTH, 2 * (5 + CLASSES), 3, 2)) - 0.7
    size = paddle.full([1, 2], SIZE, "int32")
    boxes, scores = paddle.vision.ops.yolo_box(head, size, [30, 40, 60, 45], CLASSES, 0.01, STRIDE)
    found, count = multiclass_nms(paddle, boxes, scores.transpose([0, 2, 1]), background)
    outputs = [found, count]
    if masks:
        crops = paddle.vision.ops.roi_align(x, found[:, 2:], count, 5, 1 / STRIDE, 2, aligned=False)
        outputs.append(paddle.nn.functional.sigmoid(convolve(crops, kernel(WIDTH, 1, 5))))
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    with tempfile.TemporaryDirectory() as folder:
        paddle.static.save_inference_model(f"{folder}/model", [images], outputs, executor)
        paddle2onnx.export(f"{folder}/model.pdmodel", f"{folder}/model.pdiparams", str(path), opset, verbose=False)


MAKERS: dict[str, Maker] = {
    "exports/paddle1_yolo": partial(convert, opset=11, background=-1, masks=False),
    "exports/paddle1_masks": partial(convert, opset=13, background=0, masks=True),
}
