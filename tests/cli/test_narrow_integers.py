"""Which int64 values fit 32 bits, for the step int32 and for the targets that compute int64 in 32 bits."""

import numpy as np
import pytest
from onnx import TensorProto
from support import op_types, parse, run

TARGETS = ["tflite", "openvino", "mnn"]
CONSTANTS = """<int64 prime = {1000003}, int64 n = {97}, int64 one = {1}, int64 zero = {0}, int64 huge = {5000000000},
    float million = {1e6}, float low = {2}, float high = {5}, float[3] table = {1, 2, 3}>"""


def model_of(source, body):
    return parse(f"g ({source}) => (float[?] y) {CONSTANTS} {{ {body} y = Cast<to=1>(r) }}")


# The input, the nodes, a value of the input that fits int32, and the result.
OVERFLOWING = {
    "hash": ("int64[2] x", "m = Mul(x, prime) r = Mod(m, n)", [5000, 30000], [38, 34]),
    "hashed index": ("int64[2] x", "m = Mul(x, prime) h = Mod(m, n) i = Div(h, n) g = Gather(table, i) r = Add(h, i)", [5000, 30000], [38, 34]),
    "float cast": ("float[2] x", "m = Mul(x, million) r = Cast<to=7>(m)", [1, 3000], [1e6, 3e9]),
    "sum": ("int64[2] x", "r = ReduceSum(x)", [2e9, 2e9], [4e9]),
    "running sum": ("int64[2] x", "r = CumSum(x, zero)", [2e9, 2e9], [2e9, 4e9]),
    "difference": ("int64[2] x", "m = Neg(x) r = Sub(x, m)", [1, 2e9], [2, 4e9]),
    "product": ("int64[2] x", "r = ReduceProd(x)", [1e5, 1e5], [1e10]),
    "wide constant": ("int64[2] x", "c = Greater(x, one) r = Where(c, huge, x)", [1, 2], [1, 5e9]),
}  # fmt: skip
FITTING = {
    "token ids plus an offset": ("int64[2] x", "r = Add(x, n)", [1, 2e9], [98, 2e9 + 97]),
    "positions from a mask": ("int64[3] mask", "c = CumSum(mask, zero) r = Sub(c, one)", [0, 1, 1], [-1, 0, 1]),
    "positions from ids": (
        "int64[3] x", "g = Greater(x, one) m = Cast<to=7>(g) c = CumSum(m, zero) r = Mul(c, m)", [5, 1, 7], [1, 0, 2]
    ),
    "pyramid levels": ("float[2] x", "f = Floor(x) c = Clip(f, low, high) i = Cast<to=7>(c) r = Sub(i, one)", [3.5, 1e20], [2, 4]),
    "index arithmetic": ("int64[2] x", "s = Mul(x, x) i = Add(s, x) g = Gather(table, i) r = Neg(g)", [0, 1], [-1, -3]),
    "a clipped operand": ("int64[2] x", "c = Clip(x, zero, n) r = Mul(c, prime)", [2, 2e9], [2000006, 97000291]),
}  # fmt: skip


def assert_gives(model, values, expected):
    given = model.graph.input[0]
    types = {TensorProto.FLOAT: np.float32, TensorProto.INT32: np.int32, TensorProto.INT64: np.int64}
    feeds = {given.name: np.array(values, types[given.type.tensor_type.elem_type])}
    np.testing.assert_array_equal(run(model, feeds)["y"], np.float32(expected))


@pytest.mark.parametrize("name", OVERFLOWING)
def test_int32_leaves_what_may_overflow(onnxcut, name):
    source, body, values, expected = OVERFLOWING[name]
    assert_gives(onnxcut.apply(model_of(source, body), "--recipe", "int32"), values, expected)
    assert "may not fit" in onnxcut.last.stdout


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", OVERFLOWING)
def test_a_target_refuses_what_may_overflow(onnxcut, name, target):
    message = onnxcut.refuses(model_of(*OVERFLOWING[name][:2]), "--target", target, status=1)
    assert " node" in message and "computes int64 in 32 bits" in message and "trust=everything" in message


@pytest.mark.parametrize("name", FITTING)
def test_what_fits_is_narrowed_and_converted(onnxcut, name):
    source, body, values, expected = FITTING[name]
    assert_gives(onnxcut.apply(model_of(source, body), "--recipe", "int32"), values, expected)
    assert "may not fit" not in onnxcut.last.stdout
    for target in TARGETS:
        assert_gives(onnxcut.apply(model_of(source, body), "--target", target), values, expected)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["hash", "float cast", "running sum"])
def test_the_user_can_vouch_for_the_values(onnxcut, name, target):
    model = model_of(*OVERFLOWING[name][:2])
    result = onnxcut.apply(model, "--recipe", "int32", "--set", "trust=everything", "--target", target)
    x = np.array([1, 100], np.float32 if name == "float cast" else np.int64)
    assert_gives(result, x, run(model, {"x": x})["y"])


@pytest.mark.parametrize("target", TARGETS)
def test_coordinates_that_are_clamped_after_a_cast_are_clipped_before_it(onnxcut, target):
    model = model_of("float[3] x", "i = Cast<to=7>(x) j = Add(i, one) r = Clip(j, zero, n)")
    result = onnxcut.apply(model, "--target", target)
    assert op_types(result)[:2] == ["Clip", "Cast"]
    assert_gives(result, [-3e9, 4.5, 3e9], [0, 5, 97])


def test_other_targets_keep_int64(onnxcut):
    source, body, values, expected = OVERFLOWING["hash"]
    assert_gives(onnxcut.apply(model_of(source, body), "--target", "onnxruntime"), values, expected)
