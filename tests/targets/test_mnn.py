"""The quirks that other converters have with a detector's operators, in MNN."""

import os
from pathlib import Path

import onnx
import pytest
from harness import Runner, run_tool
from quirks import QUIRKS, assert_same
from toolchains import mnn

pytest.importorskip("MNN", reason="it is in .env-vendors/")
ONNXCUT = Path(os.environ.get("ONNXCUT", "build/onnxcut")).absolute()


@pytest.mark.parametrize("quirk", QUIRKS)
def test_the_converted_model_gives_the_results_of_onnx_runtime(tmp_path, quirk):
    model, feeds = QUIRKS[quirk]()
    source, prepared = tmp_path / "source.onnx", tmp_path / "prepared.onnx"
    onnx.save(model, source)
    run_tool(f"'{ONNXCUT}' {{in}} -o {{out}}", source, prepared, "--target", "mnn")
    assert_same(Runner(model)(feeds), mnn(prepared, tmp_path)(feeds))
