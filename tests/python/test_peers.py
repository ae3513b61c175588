"""The calls of onnxsim and onnxslim, and those that docs/coming-from.md gives for theirs and graphsurgeon's."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnxcut
import pytest
from coming_from import edit_with_onnxcut, rows, sample_model
from onnxcut import onnxsim, onnxslim
from support import assert_same_results, op_types, parse, run, shapes

MODEL = sample_model()
NORMALIZED = parse(
    "g (float[1,1,2,2] x, float[1,1,1,1] w) => (float[1,1,2,2] y, float[1,1,2,2] z)"
    "{ c = Conv(x, w) y = BatchNormalization(c, s, s, s, s) z = Neg(x) }",
    w=np.float32([[[[2]]]]),
    s=np.float32([3]),
)


def test_slim_returns_a_proto_or_writes_a_file(tmp_path):
    onnx.save(MODEL, path := str(tmp_path / "model.onnx"))
    assert onnxslim.slim(path) == onnxslim.slim(MODEL) == onnxcut.slim(MODEL, model_check=True)
    assert op_types(onnxslim.slim(path)) == ["Mul", "LeakyRelu", "Add"]
    assert onnxslim.slim(path, path) is None
    assert onnx.load(path) == onnxslim.slim(MODEL)
    assert_same_results(MODEL, onnx.load(path))


def test_slim_cuts_and_converts():
    result = onnxslim.slim(MODEL, inputs=["a"], outputs=["b:int32"], input_shapes=["a:3,2"])
    assert (shapes(result.graph.input), shapes(result.graph.output)) == ({"a": [3, 2]}, {"b": [3, 2]})
    assert run(result, {"a": np.full((3, 2), -4, np.float32)})["b"].tolist() == [[-2, -2]] * 3
    half = onnxslim.slim(NORMALIZED, dtype="fp16")
    assert op_types(half).count("Conv") == 1
    assert {value.dtype.name for value in run(half, {"x": np.ones((1, 1, 2, 2), np.float16)}).values()} == {"float16"}
    assert "Cast" not in op_types(onnxslim.slim(half, dtype="fp32"))


def test_defaults_are_frozen_and_passes_go_by_their_names():
    assert sorted(op_types(onnxsim.simplify(NORMALIZED)[0])) == ["Conv", "Neg"]
    for result in [
        onnxsim.simplify(NORMALIZED, mutable_initializer=True)[0],
        onnxsim.simplify(NORMALIZED, 1, perform_optimization=False)[0],
        onnxsim.simplify(NORMALIZED, skip_fuse_bn=True)[0],
        onnxslim.slim(NORMALIZED, skip_fusion_patterns=["FusionConvBN"]),
    ]:
        assert "BatchNormalization" in op_types(result)
    assert "Sqrt" in op_types(onnxslim.slim(MODEL, skip_optimizations=["constant_folding"]))
    with pytest.warns(UserWarning, match="no rule like 'fuse_qkv'"):
        onnxsim.simplify(MODEL, skipped_optimizers=["fuse_qkv"])


def test_every_pass_that_is_listed_has_rules():
    ours = [rule["name"] for rule in onnxcut.catalog("rules")["rules"]]
    for pattern in onnxcut._peers._RULES.values():
        for alternative in [pattern] if "(" in pattern else pattern.split("|"):
            assert any(onnxcut._peers.re.fullmatch(alternative, rule) for rule in ours), alternative


def test_simplify_takes_shapes_and_drops_outputs():
    result, is_same = onnxsim.simplify(MODEL, 3, overwrite_input_shapes={"x": [5, 2]})
    assert (is_same, shapes(result.graph.output)) == (True, {"y": [5, 2]})
    result, _ = onnxsim.simplify(MODEL, 1, input_shapes={None: [5, 2]}, dynamic_input_shape=True)
    assert shapes(result.graph.output) == {"y": ["n", 2]}
    assert op_types(onnxsim.simplify(NORMALIZED, unused_output=["y"])[0]) == ["Neg"]
    with pytest.raises(onnxcut.InputError):
        onnxsim.simplify(MODEL, 1, test_input_shapes={"x": [5, 3]})


def test_standing_in_for_the_packages_and_the_command(tmp_path):
    onnx.save(MODEL, tmp_path / "m.onnx")
    program = """
import importlib.metadata, importlib.util, subprocess, onnxcut
onnxcut.stand_in()
from onnxslim import slim
assert slim is onnxcut.slim and importlib.util.find_spec("onnxsim") and importlib.metadata.version("onnxslim")
subprocess.check_output("onnxsim m.onnx m.onnx --overwrite-input-shape x:4,2 --no-large-tensor 10MB".split())
assert subprocess.run("onnxsim none.onnx out.onnx".split()).returncode == 2
"""
    subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, check=True, env={**os.environ, "TMPDIR": str(tmp_path)}
    )
    assert shapes(onnx.load(tmp_path / "m.onnx").graph.output) == {"y": [4, 2]}
    assert os.listdir(tmp_path) == ["m.onnx"]


@pytest.mark.parametrize("ours", [ours for _, ours in rows("onnx-graphsurgeon 0.6") + rows("Their Python calls")])
def test_the_manuals_calls_give_a_model_that_runs(ours, tmp_path, monkeypatch):
    """`make accept-peers` compares each result with that of their call."""
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "in.onnx")
    result = edit_with_onnxcut(ours)
    if "_TRT" in ours:
        assert any(name.endswith("_TRT") for name in op_types(result))
    else:
        onnx.checker.check_model(result, full_check=True)
        assert onnxcut.compare(result, result)
