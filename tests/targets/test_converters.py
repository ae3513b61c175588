"""Each known quirk of a converter, on the converter itself."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from converters import CONVERTERS
from harness import Runner, run_tool
from quirks import QUIRKS, assert_same
from support import parse

ONNXCUT = Path(os.environ.get("ONNXCUT", "build/onnxcut")).absolute()


@pytest.mark.parametrize("converter", CONVERTERS)
@pytest.mark.parametrize("quirk", QUIRKS)
def test_the_converted_model_gives_the_results_of_onnx_runtime(tmp_path, quirk, converter):
    if quirk in ("filter_of_nan", "long_filter") and converter == "openvino_static":
        pytest.skip("the portable set has only Greater, which OpenVINO's CPU plugin makes true for NaN")
    model, feeds = QUIRKS[quirk]()
    target, convert = CONVERTERS[converter]
    source, prepared = tmp_path / "source.onnx", tmp_path / "prepared.onnx"
    onnx.save(model, source)
    run_tool(f"'{ONNXCUT}' {{in}} -o {{out}}", source, prepared, "--target", target)
    actual = convert(prepared, tmp_path / "converted")(feeds)
    if quirk.startswith("nms_without_threshold") and target == "npu":
        assert actual.pop("overflow").all(), "some scores are too low for float16 to rank"
    assert_same(Runner(model)(feeds), actual)


@pytest.mark.parametrize("converter", CONVERTERS)
@pytest.mark.parametrize("best_class_only", [True, False])
def test_the_nms_step_keeps_classes_apart(tmp_path, best_class_only, converter):
    """With ties, empty boxes, a huge box, and an image without detections."""
    model = parse(
        "g (float[2,60,4] b, float[2,60,3] s) => (float[2,60,4] boxes, float[2,60,3] scores) { boxes = Neg(b) scores = Neg(s) }"
    )
    target, convert = CONVERTERS[converter]
    source, plain, prepared = tmp_path / "source.onnx", tmp_path / "plain.onnx", tmp_path / "prepared.onnx"
    onnx.save(model, source)
    command = f"'{ONNXCUT}' {{in}} -o {{out}} --recipe nms --set boxes=boxes --set scores=scores --set best_class_only={best_class_only}"
    reference = Runner(run_tool(command, source, plain))
    run_tool(command, source, prepared, "--target", target)
    rng = np.random.default_rng(0)
    feeds = {"b": rng.integers(-2, 5, (2, 60, 4)).astype("f"), "s": -rng.integers(0, 6, (2, 60, 3)).astype("f")}
    feeds["b"][0, 0], feeds["s"][1] = (0, 0, 1e7, 50), 0
    actual = convert(prepared, tmp_path / "converted")(feeds)
    for name, expected in reference(feeds).items():
        np.testing.assert_array_equal(actual[name], expected, err_msg=name)
