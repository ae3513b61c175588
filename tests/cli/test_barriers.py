"""Barriers where a local function or a target meets a shape that ONNX's inference must not see."""

import json

import numpy as np
import onnx
import pytest
from support import assert_same_results, op_counts, parse

HEADER = '<ir_version: 8, opset_import: ["" : 17, "local" : 1]>'
FUNCTION = '<domain: "local", opset_import: ["" : 17, "local" : 1]>'
# The second branch runs only where both have as many columns.
CHOICE = f"""{FUNCTION} Choose (r, z, c) => (y) {{
  y = If(c) <then_branch = a () => (float[?,?] p) {{ p = Relu(z) }},
             else_branch = b () => (float[?,?] q) {{ q = Concat<axis=0>(r, z) }}> }}
  {FUNCTION} Outer (r, z, c) => (y) {{ y = local.Choose(r, z, c) }}"""
POOL = 'MaxPool<auto_pad="SAME_UPPER", kernel_shape=[1,1], ceil_mode=1, strides=[3,3]>'


def choice_model(function):
    graph = f"g (float[2,k] x, float[2,4] z, bool c) => (float[?,?] y) {{ y = local.{function}(x, z, c) }}"
    return parse(f"{HEADER} {graph} {CHOICE}")


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize("function", ["Choose", "Outer"])
@pytest.mark.parametrize(("columns", "loops"), [(3, 1), (4, 0)])
def test_a_branch_in_a_function_that_cannot_run_still_loads(onnxcut, function, columns, loops):
    model = choice_model(function)
    result = onnxcut.apply(model, "--dim", f"k={columns}", "--no-simplify")
    onnx.checker.check_model(result, full_check=True)
    assert result.functions and op_counts(result)["Loop"] == loops
    assert_same_results(model, result, {"x": ones(2, columns), "z": ones(2, 4), "c": np.array(True)})


def test_a_pool_in_a_function_that_inference_gets_wrong_still_loads(onnxcut):
    model = parse(f"""{HEADER} g (float[1,1,n,n] x, float[1,1,3,3] z) => (float[?,?,?,?] y) {{ y = local.F(x, z) }}
        {FUNCTION} F (x, z) => (y) {{ p = {POOL}(x) y = Add(p, z) }}""")
    result = onnxcut.apply(model, "--dim", "n=8", "--no-simplify")
    onnx.checker.check_model(result, full_check=True)
    assert_same_results(model, result, {"x": ones(1, 1, 8, 8), "z": ones(1, 1, 3, 3)})


def test_a_target_must_take_the_barrier(onnxcut, tmp_path):
    model = parse(f"g (float[1,1,n,n] x, float[1,1,3,3] z) => (float[?,?,?,?] y) {{ p = {POOL}(x) y = Add(p, z) }}")
    target = tmp_path / "chip.json"
    target.write_text(
        json.dumps({"version": 1, "name": "chip", "static_shapes": False, "ops": {"MaxPool": {}, "Add": {}}})
    )
    assert "Loop" in onnxcut.refuses(model, "--dim", "n=8", steps=[{"step": "target", "file": str(target)}], status=1)
    assert (
        op_counts(onnxcut.apply(model, "--dim", "n=8", steps=[{"step": "target", "name": "onnxruntime"}]))["Loop"] == 1
    )
