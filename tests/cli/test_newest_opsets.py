"""Opsets 28 and 29 and IR 14, against onnx's own schemas and reference evaluator. They need tests/newest's environment."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support import ROOT, op_types, run, scene_feeds, shapes

pytestmark = pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="this onnx has no opset 29")

RANDOM = np.random.default_rng(0)
EDGES = np.array([0, 1e-30, -1e-8, 1e-4, 0.19, -0.19, 0.21, -0.9, 3, 50, np.inf], np.float32)


def floats(*shape, dtype=np.float32):
    return RANDOM.normal(size=shape).astype(dtype)


def ints(values, dtype=np.int64):
    return np.array(values, dtype)


def model_of(body, feeds, opset=29, outputs="y"):
    """Its outputs have the types and shapes that onnx infers."""
    model = onnx.parser.parse_model(f'<ir_version: 14, opset_import: ["" : {opset}]> g () => () {{ {body} }}')
    for name, value in feeds.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, value.shape))
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph.value_info
    model.graph.output.extend(value for value in inferred if value.name in outputs.split())
    return model


def reference(model, feeds):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)[0]


SIZE = "n = Constant<value_int=9>()"
GROUPS = {"x": floats(4, 3), "w": floats(5, 3, 3), "g": ints([[0, 4], [1, 1], [3, 2], [4, 0]], np.int32)}
ROWS = ints([[0], [2], [0]], np.int32)
FORMS = {
    "expm1": ("y = Expm1(x)", {"x": np.append(EDGES, -np.inf).astype("f")}),
    "expm1 of float16": ("y = Expm1(x)", {"x": floats(5, dtype=np.float16)}),
    "log1p": ("y = Log1p(x)", {"x": np.append(EDGES, [-1, -2]).astype("f")}),
    "log1p of float64": ("y = Log1p(x)", {"x": EDGES.astype(np.float64)}),
    "swiglu": ("y = SwiGLU<alpha=1.7>(a, b)", {"a": floats(2, 3), "b": floats(2, 3)}),
    "geglu": ('y = GeGLU<approximate="tanh">(a, b)', {"a": floats(2, 3), "b": floats(2, 3)}),
    "grouped": ("y = GroupedMatMul(x, w, g)", GROUPS),
    "grouped with bias": ("y = GroupedMatMul<transB=1>(x, w, g, b)", GROUPS | {"b": floats(5, 3)}),
    "log_cum_sum_exp": ("y = LogCumSumExp<axis=-1>(x)", {"x": 100 * floats(2, 11)}),
    "log_cum_sum_exp of infinities": (
        "y = LogCumSumExp(x)",
        {"x": np.array([-np.inf, -np.inf, 1, np.inf, np.inf, 0, np.nan, 2], "f")},
    ),
    "normalization": ("y = MeanVarianceNormalization<epsilon=0.5, axes=[-1]>(x)", {"x": floats(2, 6) + 10}),
    "hamming": (f"{SIZE} w = HammingWindow(n) y = Mul(w, x)", {"x": floats(9)}),
    "hamming, chosen": (
        f"{SIZE} w = HammingWindow<alpha=0.7, beta=0.2, periodic=0>(n) y = Mul(w, x)",
        {"x": floats(9)},
    ),
    "gemm of a batch": (
        "y = Gemm<transA=1, transB=1, alpha=2.0, beta=0.5>(a, b, c)",
        {"a": floats(2, 3, 4), "b": floats(5, 3), "c": floats(5)},
    ),
    "gemm of a vector": ("y = Gemm<transA=1>(a, b)", {"a": floats(3), "b": floats(3, 5)}),
    "gemm among rules": (
        """w = Constant<value=float[2,2] {1,2,3,4}>() c = Constant<value_floats=[5.0,6.0]>()
        s = Mul(a, c) p = Gemm(s, w, c) q = Mul(p, c) y = Add(q, c)""",
        {"a": floats(2, 2, 2)},
    ),
    "gemm before a norm": (
        """w = Constant<value=float[2,2] {1,2,3,4}>() c = Constant<value_floats=[5.0,6.0]>()
        p = Gemm(a, w) y = BatchNormalization(p, c, c, c, c)""",
        {"a": floats(2, 2, 2)},
    ),
    "gather by int32": ("y = GatherND(x, i)", {"x": floats(3, 2), "i": ROWS}),
    "scatter by int32": ("y = ScatterND(x, i, u)", {"x": floats(3, 2), "i": ROWS[:2], "u": floats(2, 2)}),
    "scatter mean": ('y = ScatterND<reduction="mean">(x, i, u)', {"x": floats(3, 2), "i": ROWS, "u": floats(3, 2)}),
    "scatter mean of integers": (
        'y = ScatterElements<reduction="mean">(x, i, u)',
        {"x": ints([-100, 5, 100], np.int8), "i": ints([0, 0, 2, -1]), "u": ints([-100, -3, 100, 101], np.int8)},
    ),
    "mod of floats": (
        "y = Mod(a, b)",
        {"a": np.array([5, -5, 5, -5, 6, -1], "f"), "b": np.array([3, 3, -3, -3, -3, np.inf], "f")},
    ),
    "wide shift": (
        'y = BitShift<direction="LEFT">(a, b)',
        {"a": ints([1, 1, 1], np.uint32), "b": ints([31, 32, 40], np.uint32)},
    ),
    "space to depth": ('y = SpaceToDepth<blocksize=2, mode="CRD">(x)', {"x": floats(1, 3, 4, 2)}),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_new_form_is_simplified_verified_and_converted(onnxcut, name):
    body, feeds = FORMS[name]
    model = model_of(body, feeds)
    expected = reference(model, feeds)
    tolerance = {2: 2e-3, 8: 1e-12}.get(expected.itemsize, 2e-5)
    floor = 0 if name.startswith(("expm1", "log1p")) else tolerance
    np.savez(onnxcut.folder / "feeds.npz", **feeds)

    simplified = onnxcut.apply(model, "--data", "feeds.npz")
    assert "not verified" not in onnxcut.last.stdout
    np.testing.assert_allclose(reference(simplified, feeds), expected, rtol=tolerance, atol=floor, strict=True)
    for opset in (28, 27, 17):
        actual = run(onnxcut.apply(model, "--opset", opset), feeds)["y"]
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=floor, strict=True, err_msg=str(opset))


BYTES = {"x": np.ones((2, 10), np.uint8)}
HEADS = {"q": floats(1, 3, 4), "k": floats(1, 3, 4), "v": floats(1, 3, 12)}
WITHOUT_OLDER_FORM = {
    "Pack": ("y = Pack<bits=3>(x)", BYTES),
    "Pack ": ("y = Pack<radix=3, group_size=5, axis=0, output_type=12>(x)", BYTES),
    "Unpack": ("n = Constant<value_int=26>() y = Unpack<bits=3>(x, n)", BYTES),
    "DequantizePacked": ('y = DequantizePacked<format="gguf:q4_0", shape=[1,32]>(x)', {"x": np.ones(18, np.uint8)}),
    "CausalConvWithState": (
        "y, z = CausalConvWithState<dilation=2>(x, w)",
        {"x": floats(1, 2, 5), "w": floats(2, 1, 3)},
    ),
    "LinearAttention": (
        'y, z, t = LinearAttention<q_num_heads=2, kv_num_heads=2, v_num_heads=4, update_rule="linear">(q, k, v)',
        HEADS,
    ),
}


@pytest.mark.parametrize("name", WITHOUT_OLDER_FORM)
def test_a_form_that_older_opsets_lack_is_inferred_and_refused_there(onnxcut, name):
    model = model_of(*WITHOUT_OLDER_FORM[name], outputs="y z t")
    expected = shapes(model.graph.output)
    for output in model.graph.output:
        for dim in output.type.tensor_type.shape.dim:
            dim.Clear()
    assert shapes(onnxcut.apply(model).graph.output) == expected
    assert name.strip() in onnxcut.refuses(model, "--opset", 17, status=1)


def test_hamming_window_keeps_its_coefficients_up_and_down(onnxcut):
    feeds = {"x": floats(9)}
    model = model_of(f"{SIZE} w = HammingWindow(n) y = Mul(w, x)", feeds, opset=17)
    newer = onnxcut.apply(model, "--opset", 29, "--no-simplify")
    np.testing.assert_allclose(reference(newer, feeds), run(model, feeds)["y"], atol=1e-6)
    older = onnxcut.apply(newer, "--opset", 17, "--no-simplify")
    assert op_types(older) == op_types(model)
    np.testing.assert_array_equal(run(older, feeds)["y"], run(model, feeds)["y"])


def test_element_types_follow_the_schemas(onnxcut):
    """Converting checks each node against its signature at the target."""
    for body, dtype, allowed, refused in (
        ("y = Celu(x)", np.float16, 28, 27),
        ('y = BitShift<direction="LEFT">(x, x)', np.int32, 28, 27),
        ("y = Cast<to=27>(x)", np.float32, 28, 27),
        ("h = Cast<to=16>(x) o = Optional(h) y = OptionalGetElement(o)", np.float32, 28, 27),
        ('h = Cast<to=16>(x) y = Einsum<equation="i->i">(h)', np.float32, 28, 27),
        ("y = ReduceLogSum(x)", np.int32, 27, 28),
    ):
        model = model_of(body, {"x": np.ones(2, dtype)}, opset=29 if allowed > refused else 18)
        onnxcut.apply(model, "--opset", allowed, "--no-simplify")
        onnxcut.refuses(model, "--opset", refused, "--no-simplify", status=1)


def test_the_ir_version_follows_opset_28(onnxcut):
    model = model_of("y = Relu(x)", {"x": floats(2)})
    older = onnxcut.apply(model, "--opset", 17)
    assert older.ir_version == 8
    assert onnxcut.apply(older, "--opset", 28).ir_version == 14


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_six_bit_floats_survive(onnxcut, count):
    model = model_of("y = Relu(x)", {"x": floats(2)})
    weight = onnx.TensorProto(name="w", data_type=27, dims=[count], int32_data=[63, 1, 42, 21, 7][:count])
    model.graph.initializer.append(weight)
    model.graph.output.append(onnx.helper.make_tensor_value_info("w", 27, [count]))
    result = onnxcut.apply(model)
    (stored,) = result.graph.initializer
    assert onnx.numpy_helper.to_array(stored).tobytes() == onnx.numpy_helper.to_array(weight).tobytes()


@pytest.mark.parametrize(
    "tail",
    [
        "y = Log1p(kept)",
        "y = SwiGLU(kept, kept)",
        "j = Cast<to=6>(i) y = GatherND(x, j)",
        "w = Constant<value=float[3,3] {1,2,3,4,5,6,7,8,9}>() a = Constant<value_ints=[1]>() u = Unsqueeze(kept, a) y = Gemm(u, w)",
        "y = LogCumSumExp<axis=1>(kept)",
    ],
)
def test_new_forms_become_static(onnxcut, tail):
    feeds = {"x": np.abs(floats(6, 3)), "mask": np.array([0, 1, 1, 0, 0, 1], bool)}
    model = model_of(f"t = NonZero(mask) i = Transpose(t) kept = GatherND(x, i) {tail}", feeds)
    result = onnxcut.apply(model, "--static")
    assert "verified" in onnxcut.last.stdout and "not verified" not in onnxcut.last.stdout
    assert result.opset_import[0].version == 29
    np.testing.assert_allclose(reference(result, feeds)[:3], reference(model, feeds), rtol=1e-5)


def test_a_detector_goes_up_becomes_static_and_comes_down(onnxcut):
    original = onnx.load(ROOT / "tests/models/tv_mask_rcnn.onnx")
    static = onnxcut.apply(onnxcut.apply(original, "--opset", 29), "--static")
    assert "verified" in onnxcut.last.stdout and "not verified" not in onnxcut.last.stdout
    feeds = scene_feeds(original)
    actual = run(onnxcut.apply(static, "--opset", 17), feeds)
    for name, expected in run(original, feeds).items():
        np.testing.assert_allclose(actual[name][: len(expected)], expected, atol=1e-3)


def test_a_newer_opset_passes_through_and_says_so(onnxcut):
    model = model_of("a = Identity(x) y = Relu(a)", {"x": floats(2)})
    model.opset_import[0].version, model.ir_version = 30, 15
    path = onnxcut.save(model)
    assert "opset 30" in onnxcut(path, "-o", "out.onnx").stdout
    result = onnx.load(onnxcut.folder / "out.onnx")
    assert (op_types(result), result.ir_version) == (["Identity", "Relu"], 15)
    assert "not standard" not in onnxcut("inspect", path).stdout
    for flags in (["--opset", 17], ["--static"]):
        assert "opset 30" in onnxcut.refuses(model, *flags, status=1)


@pytest.mark.parametrize("name", FORMS)
def test_a_target_gets_a_new_form_written_out(onnxcut, name):
    body, feeds = FORMS[name]
    model = model_of(body, feeds)
    result = onnxcut.apply(model, "--recipe", "npu", "--allow-unsupported", "--no-verify")
    assert result.opset_import[0].version == 27
    expected = reference(model, feeds)
    tolerance = 2e-3 if expected.itemsize == 2 else 2e-5
    np.testing.assert_allclose(run(result, feeds)["y"], expected, rtol=tolerance, atol=tolerance, strict=True)
