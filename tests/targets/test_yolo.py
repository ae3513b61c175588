"""Oriented NMS and letterboxing in the converters themselves."""

import numpy as np
import onnx
import pytest
from converters import CONVERTERS
from harness import Runner, run_tool
from nms_reference import detect_oriented
from stand_in_heads import yolov8
from test_converters import ONNXCUT
from test_letterbox import random_image
from test_oriented_nms import RECIPE, assert_rows, heads, obb
from test_yolo_recipe import OBB


def converted(folder, converter, model, *flags):
    """The result of the flags in ONNX Runtime, and in the converter's runtime."""
    target, convert = CONVERTERS[converter]
    source, plain, prepared = folder / "source.onnx", folder / "plain.onnx", folder / "prepared.onnx"
    onnx.save(model, source)
    run_tool(f"'{ONNXCUT}' {{in}} -o {{out}}", source, plain, *flags)
    run_tool(f"'{ONNXCUT}' {{in}} -o {{out}}", source, prepared, *flags, "--target", target)
    return Runner(onnx.load(plain)), convert(prepared, folder / "converted")


@pytest.mark.parametrize("converter", CONVERTERS)
def test_oriented_nms(tmp_path, converter):
    _, run = converted(tmp_path, converter, obb(), *RECIPE, "--set", "max_candidates=300")
    for crowd in ((0, 0), (3, 40), (25, 12)):
        outputs = run({"x": heads(crowd)})
        assert not outputs["overflow"].item()
        assert_rows(outputs, [detect_oriented(heads(crowd)[0])])
    assert run({"x": heads((30, 12))})["overflow"].item()


@pytest.mark.parametrize("converter", CONVERTERS)
@pytest.mark.parametrize("model", [yolov8(), OBB], ids=["upright", "oriented"])
def test_letterbox(tmp_path, converter, model):
    flags = ["--recipe", "yolo", "--set", "letterbox=50,21", "--set", "class_agnostic=true"]
    plain, run = converted(tmp_path, converter, model, *flags)
    feeds = {"image": random_image(1, 50, 21)}
    expected, actual = plain(feeds), run(feeds)
    assert expected["num_detections"] > 0
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, 1e-3, 1e-3, err_msg=name)
