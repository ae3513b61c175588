"""Operands that would end ONNX Runtime with a signal must not end onnxcut."""

import numpy as np
import pytest


@pytest.mark.parametrize(
    "tail",
    [
        "y, places = TopK<axis=1>(kept, two)",
        'y = Einsum<equation="ij,jk->ik">(kept, w)',
        "i = ArgMax<axis=1, keepdims=0>(kept)  v = Constant<value=float[2] {0, 1}>()  y = OneHot(i, two, v)",
        "n = Size(kept)  q = Div(two, n)  f = Cast<to=1>(q)  p = MatMul(kept, w)  y = Add(p, f)",
    ],
)
def test_an_original_that_would_crash_the_runtime_merely_fails(onnxcut, tail):
    model = f"""g (float[6,3] x) => (float[?,2] y) <float cut = {{50.0}}, int64[1] two = {{2}}, float[3,2] w = {{1,2,3,4,5,6}}> {{
      best = ReduceMax<axes=[1], keepdims=0>(x)
      mask = Greater(best, cut)
      kept = Compress<axis=0>(x, mask)
      {tail}
    }}"""
    np.save(onnxcut.folder / "none.npy", np.zeros((6, 3), "f"))
    np.save(onnxcut.folder / "some.npy", np.arange(18, dtype="f").reshape(6, 3) * 5)
    onnxcut.apply(model, "--static", "--data", "none.npy")
    assert "no rows or a zero divisor" in onnxcut.last.stdout
    onnxcut.apply(model, "--static", "--data", "some.npy")
    assert "verified" in onnxcut.last.stdout and "not verified" not in onnxcut.last.stdout


@pytest.mark.parametrize("step", [{"step": "float16"}, {"step": "set_batch", "size": 2}])
def test_steps_that_run_the_model_are_guarded_too(onnxcut, step):
    model = """g (float[1,3] x) => (float[?,2] y) <float cut = {1e30}, int64[1] two = {2}> {
      best = ReduceMax<axes=[1], keepdims=0>(x)
      mask = Greater(best, cut)
      kept = Compress<axis=0>(x, mask)
      y, places = TopK<axis=1>(kept, two)
    }"""
    onnxcut.apply(model, steps=[step])
    assert "no rows or a zero divisor" in onnxcut.last.stdout
