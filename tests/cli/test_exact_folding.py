"""Constants that onnxcut computes itself have the bits that ONNX Runtime gives."""

import numpy as np
import pytest
from support import op_types, parse, run

FLOATS = np.float32([0, -0.0, 1, -1, 0.1, -2.5, 3, 7, 1e-40, 1e-20, 2**24 + 2, 1e20, -3e38, np.inf, -np.inf, np.nan])
INTEGERS = np.array([1, -1, 2, -7, 7, 46341, 2**24 + 1, 2**31 - 1, -(2**31) + 1, 2**53 + 1, -(2**62)])


def assert_folds_as_the_runtime(onnxcut, expressions, **constants):
    body = " ".join(f"y{i} = {text}" for i, text in enumerate(expressions))
    model = parse(f"g () => ({', '.join(f'y{i}' for i in range(len(expressions)))}) {{ {body} }}", **constants)
    result = onnxcut.apply(model, "--exact")
    assert set(op_types(result)) <= {"Identity"}
    actual = run(result, {})
    for (name, expected), text in zip(run(model, {}).items(), expressions, strict=True):
        np.testing.assert_array_equal(actual[name], expected, text, strict=True)
        assert np.array_equal(np.signbit(actual[name]), np.signbit(expected)) or np.isnan(expected).any(), text


@pytest.mark.parametrize("values", [FLOATS, INTEGERS, INTEGERS[:-2].astype(np.int32)], ids=lambda x: str(x.dtype))
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "Less", "Greater"])
def test_each_pair(onnxcut, op, values):
    names = {f"c{i}": value for i, value in enumerate(values)}
    assert_folds_as_the_runtime(onnxcut, [f"{op}({a}, {b})" for a in names for b in names], **names)


def test_each_number(onnxcut):
    floats = {f"f{i}": value for i, value in enumerate(FLOATS)}
    integers = {f"i{i}": value for i, value in enumerate(INTEGERS)}
    expressions = [f"{op}({x})" for op in ("Neg", "Reciprocal", "Sqrt", "Floor", "Ceil") for x in floats]
    expressions += [f"Cast<to={to}>({x})" for to in (1, 6, 7, 9) for x in floats | integers]
    assert_folds_as_the_runtime(onnxcut, expressions, **floats, **integers)


def test_tensors(onnxcut):
    rng = np.random.default_rng(0)
    expressions = """Add(table,column) Where(flags,table,column) Not(flags) ReduceMax(table) ReduceMin<keepdims=0>(table)
        ReduceMax<axes=[0]>(table) Range(three,minus,step) Range(minus,three,three) Range(three,three,step) Pow(three,half) Pow(three,root)
        ReduceMin<axes=[1]>(column) Pow(three,tenth) ScatterND(table,places,rows) ScatterND<reduction="add">(table,places,rows)"""
    assert_folds_as_the_runtime(
        onnxcut,
        expressions.split(),
        table=rng.standard_normal((3, 4), np.float32),
        column=rng.standard_normal((3, 1), np.float32),
        rows=rng.standard_normal((2, 4), np.float32),
        flags=rng.random(4) < 0.5,
        places=np.array([[-1], [0]]),
        **{name: np.float32(x) for name, x in dict(three=3, minus=-8, step=-2, tenth=0.1, half=0.5, root=-0.5).items()},
    )
