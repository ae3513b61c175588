"""Each known quirk of a converter, on the converter itself."""

import os
from pathlib import Path

import onnx
import pytest
from converters import CONVERTERS
from harness import Runner, run_tool
from quirks import QUIRKS, assert_same

ONNXCUT = Path(os.environ.get("ONNXCUT", "build/onnxcut")).absolute()


@pytest.mark.parametrize("converter", CONVERTERS)
@pytest.mark.parametrize("quirk", QUIRKS)
def test_the_converted_model_gives_the_results_of_onnx_runtime(tmp_path, quirk, converter):
    if (quirk, converter) == ("filter_of_nan", "openvino_static"):
        pytest.skip("the portable set has only Greater, which OpenVINO's CPU plugin makes true for NaN")
    model, feeds = QUIRKS[quirk]()
    target, convert = CONVERTERS[converter]
    source, prepared = tmp_path / "source.onnx", tmp_path / "prepared.onnx"
    onnx.save(model, source)
    run_tool(f"'{ONNXCUT}' {{in}} -o {{out}}", source, prepared, "--target", target)
    assert_same(Runner(model)(feeds), convert(prepared, tmp_path / "converted")(feeds))
