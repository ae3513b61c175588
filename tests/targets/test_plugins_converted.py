"""Lowered plugins on the converters themselves, with scores that tie and overlaps that meet the threshold."""

import onnx
import pytest
from converters import CONVERTERS
from harness import run_tool
from test_converters import ONNXCUT
from test_plugins import LOWERED, assert_same


@pytest.mark.parametrize("converter", ["litert", "openvino", "openvino_static"])
@pytest.mark.parametrize("name", ["logits at a half", "indices", "maximum"])
def test_a_lowered_plugin_gives_the_same_results(tmp_path, name, converter):
    target, convert = CONVERTERS[converter]
    source, prepared = tmp_path / "source.onnx", tmp_path / "prepared.onnx"
    onnx.save(LOWERED[name], source)
    run_tool(f"'{ONNXCUT}' {{in}} -o {{out}}", source, prepared, "--target", target)
    assert_same(LOWERED[name], convert(prepared, tmp_path / "converted"), 1e-4)
