"""The `nms` step activates and decodes only what it needs, and gives the same detections."""

import numpy as np
import onnx
import pytest
from nms_reference import corners, detect
from stand_in_heads import yolov5, yolov8
from support import random_feeds, run


def elements_through(model, op_type):
    sizes = {
        value.name: np.prod([dim.dim_value for dim in value.type.tensor_type.shape.dim])
        for value in [*model.graph.value_info, *model.graph.output]
    }
    return [sizes[node.output[0]] for node in model.graph.node if node.op_type == op_type]


@pytest.mark.parametrize("make", [yolov8, yolov5])
def test_only_the_best_class_goes_through_the_sigmoid(onnxcut, make):
    original = onnxcut.apply(make())
    result = onnxcut.apply(make(), "--recipe", make.__name__)
    assert sum(elements_through(result, "Sigmoid")) < sum(elements_through(original, "Sigmoid"))


def test_only_the_best_candidates_are_decoded(onnxcut):
    original = yolov8()
    result = onnxcut.apply(original, "--recipe", "yolov8", "--set", "max_candidates=8", "--set", "score=0.01")
    assert elements_through(result, "Softmax")[0] * 2 < elements_through(onnxcut.apply(original), "Softmax")[0]
    onnx.checker.check_model(result, full_check=True)
    feeds = random_feeds(original, 0)
    head = next(iter(run(original, feeds).values()))[0].T
    expected = detect(corners(head[:, :4], "cxcywh"), head[:, 4:], 0.01, 0.7, best_class_only=True, max_candidates=8)
    actual = run(result, feeds)
    assert actual["num_detections"] == [len(expected)] and len(expected) > 1
    np.testing.assert_allclose(actual["boxes"][0, : len(expected)], [one.box for one in expected], atol=1e-4)
    np.testing.assert_array_equal(actual["labels"][0, : len(expected)], [one.label for one in expected])
