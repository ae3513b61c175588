"""What each target does to a model, judged in ONNX Runtime. tests/targets tries the real converters."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from detections import compare, require_static
from PIL import Image
from quirks import QUIRKS, assert_same, nms, roi_align, top_k
from support import ROOT, assert_same_results, constant, op_counts, op_types, parse, run, shapes

TARGETS = ("openvino", "tflite", "tensorrt", "npu")
PORTABLE = {
    *("Add", "Sub", "Mul", "Div", "Max", "Relu", "Clip", "Transpose", "Greater", "Equal", "Cast", "MatMul"),
    *("Reshape", "Slice", "Concat", "TopK", "Gather", "Identity"),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("quirk", QUIRKS)
def test_lowering_keeps_the_results(onnxcut, quirk, target):
    model, feeds = QUIRKS[quirk]()
    result = onnxcut.apply(model, "--target", target, "--no-verify")
    require_static(result)
    actual = run(result, feeds)
    if quirk.startswith("nms_without_threshold") and target in ("tensorrt", "npu"):
        assert actual.pop("overflow").all(), "some scores are too low for float16 to rank"
    assert_same(run(model, feeds), actual)
    if target in ("tflite", "npu"):
        assert "RoiAlign" not in op_types(result)


@pytest.mark.parametrize("target", TARGETS)
def test_a_static_detector_is_lowered_once(onnxcut, target):
    original = onnx.load(ROOT / "examples/d2_mask_rcnn.onnx")
    static = onnxcut.apply(original, "--static", "--no-verify")
    result = onnxcut.apply(static, "--target", target, "--no-verify")
    require_static(result)
    assert compare(original, result, True, [5]) > 0
    again = onnxcut.apply(result, "--target", target, "--no-verify", "--no-simplify")
    assert op_counts(again)["TopK"] == op_counts(result)["TopK"]
    assert shapes(again.graph.output) == shapes(result.graph.output)
    if target == "npu":
        network = {"Conv", "ConvTranspose", "Gemm", "MaxPool", "Resize", "Flatten", "Unsqueeze", "Transpose"}
        assert set(op_types(result)) <= PORTABLE | network | {"Sigmoid", "Softmax", "Exp", "Log", "Sqrt"}
        floats = [onnx.numpy_helper.to_array(x) for x in result.graph.initializer if x.data_type == x.FLOAT]
        beyond_float16 = {float(number) for x in floats for number in np.abs(x[np.abs(x) > 65504])}
        assert beyond_float16 <= {2.0**23}, "only Floor's clamp may overflow"


def test_a_target_asks_for_a_static_model(onnxcut):
    assert "--static" in onnxcut.refuses(nms(0.5)[0], "--recipe", "tflite", status=1)


def test_what_would_be_silently_wrong_is_refused(onnxcut):
    assert "no RoiAlign" in onnxcut.refuses(roi_align("half_pixel", 0, "max")[0], "--target", "tflite", status=1)


def chain(count):
    """Each box suppresses only the next, so that NMS by matrix needs a round for each."""
    boxes = np.arange(count, dtype=np.float32)[:, None] * [1, 0, 1, 0] + [0, 0, 4, 1]
    return {"boxes": boxes.astype(np.float32), "scores": np.linspace(2, 1, count, dtype=np.float32)[None]}


@pytest.mark.parametrize(
    ("setting", "capacity", "overflows"),
    [
        ("rounds=8", 40, True),
        ("rounds=59", 40, False),
        ("max_candidates=20", 11, True),
        ("max_candidates=20", 10, False),
    ],
)
def test_npu_says_when_its_limits_bite(onnxcut, setting, capacity, overflows):
    model = nms(0.5, capacity=capacity)[0]
    static = onnxcut.apply(model, "--static", "--no-verify")
    key, value = setting.split("=")
    result = onnxcut.apply(static, "--no-verify", steps=[{"step": "target", "name": "npu", key: int(value)}])
    outputs = run(result, chain(60))
    assert np.any(outputs.get("overflow", False)) == overflows
    if not overflows:
        assert_same(run(model, chain(60)), outputs)


@pytest.mark.parametrize("capacity", [30, 900])
def test_npu_carries_survivors_from_chunk_to_chunk(onnxcut, capacity):
    model, feeds = nms(0.3, count=2300, capacity=capacity)
    rng = np.random.default_rng(0)
    start = rng.uniform(0, 100, (2300, 2))
    feeds["boxes"] = np.hstack([start, start + rng.uniform(5, 15, (2300, 2))]).astype(np.float32)
    result = onnxcut.apply(model, "--target", "npu", "--no-verify")
    assert set(op_types(result)) <= PORTABLE
    assert_same(run(model, feeds), run(result, feeds))


RANDOM = np.random.default_rng(0)
X = RANDOM.normal(0, 3, (3, 4, 5)).astype(np.float32)
X[0, 0, :3] = np.inf, -np.inf, 3e9
WHOLE = RANDOM.integers(-3, 3, (3, 4, 5))


@pytest.mark.parametrize(
    "body",
    [
        "y = GatherElements<axis=1>(x, i)",
        "t = Slice(i, zero, two, two) y = GatherND(x, t)",
        "t = Slice(i, zero, two, two) y = GatherND<batch_dims=1>(x, t)",
        "u = Neg(x) y = ScatterElements<axis=2>(x, i, u)",
        "t = Slice(i, zero, two, two) u = Mul(x, x) y = ScatterND(x, t, u)",
        "n = Sqrt(x) y = Where(positive, n, x)",
        "c = Slice(positive, zero, one, two) n = Sqrt(x) y = Where(c, n, half)",
        "c = Slice(positive, zero, one, zero) r = Slice(x, zero, one, two) y = Where(c, half, r)",
        "l = LessOrEqual(i, one) g = GreaterOrEqual(x, half) a = And(l, g) n = Not(positive) o = Or(a, n) y = Xor(o, l)",
        "d = Sub(i, three) r = Mod(i, d) q = Mod(d, three) y = Concat<axis=0>(r, q)",
        "f = Floor(x) c = Ceil(x) a = Abs(x) n = Neg(x) k = Clip(x, half, half) y = Concat<axis=0>(f, c, a, n, k)",
        "t = Tanh(x) y = ReduceSum(t, one)",
        "y = ReduceMax<axes=[0, 2], keepdims=0>(x)",
        "f = Floor(x) y = ArgMin<axis=1, keepdims=0>(f)",
        "c = Cast<to=7>(positive) y = ReduceSum<keepdims=0>(c)",
        "c = Cast<to=7>(positive) y = CumSum<reverse=1>(c, axis)",
        "t = Tile(positive, many) c = Cast<to=6>(t) y = CumSum<exclusive=1>(c, axis)",
        "r = Slice(x, zero, one, one) y = Expand(r, wide)",
        "y = Pad(x, pads, half)",
        'y = Pad<mode="edge">(x, pads)',
        "a, y = Split<axis=1>(x)",
    ],
)
def test_npu_post_processing_is_portable(onnxcut, body):
    model = parse(f"""g (float[3,4,5] x, int64[3,4,5] i, float[60,4] boxes, float[1,60] scores) => (y, int64[1,3] kept)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] three = {{3}}, int64 axis = {{1}},
         float half = {{0.5}}, int64[3] many = {{1, 70, 1}}, int64[4] wide = {{2, 3, 6, 5}},
         int64[6] pads = {{0, 2, -1, 1, 0, 3}}, int64[2] row = {{1, 3}}, float low = {{-100}}> {{
        b = Unsqueeze(boxes, zero) s = Unsqueeze(scores, zero)
        rows = NonMaxSuppression(b, s, one, half, low) kept = Reshape(rows, row)
        positive = Greater(x, half)
        {body}
    }}""")
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    result = onnxcut.apply(model, "--recipe", "npu", "--set", "rounds=120", "--no-simplify", "--no-verify")
    assert set(op_types(result)) <= PORTABLE | {"Sqrt", "Tanh"}
    assert_same_results(model, result, {"x": X, "i": WHOLE} | chain(60))


def test_npu_leaves_the_network_as_its_author_wrote_it(onnxcut):
    model = parse(
        "g (float[1,1,4,4] x) => (float[1,1,4,4] z) { a = Abs(x) y = Conv(a, w) z = Abs(y) }", w=np.ones((1,) * 4, "f")
    )
    assert op_types(onnxcut.apply(model, "--target", "npu", "--no-simplify")) == ["Abs", "Conv", "Abs"]


def test_openvino_breaks_ties_where_keys_would_overflow(onnxcut):
    model, feeds = top_k((600_000,), 4000)
    assert_same(run(model, feeds), run(onnxcut.apply(model, "--target", "openvino", "--no-verify"), feeds))


def assert_within_tensorrt(model):
    sizes = shapes([*model.graph.value_info, *model.graph.input])
    for node in model.graph.node:
        schema = onnx.defs.get_schema(node.op_type, model.opset_import[0].version)
        defaults = {name for name, attribute in schema.attributes.items() if attribute.default_value.name}
        assert defaults <= {attribute.name for attribute in node.attribute}, node.op_type
        if node.op_type == "TopK":
            assert constant(model, node.input[1]).item() <= 3840
        if node.op_type == "NonMaxSuppression":
            batch, classes, count = sizes[node.input[1]]
            assert (batch, classes, len(node.input)) == (1, 1, 5)
            assert count <= 5000


@pytest.mark.parametrize(
    "case",
    [
        top_k((2, 9000), 8500),
        top_k((4000,), 4000, largest=0),
        nms(0.5, 9000),
        nms(0.5, classes=2),
        roi_align("half_pixel", 0),
    ],
)
def test_tensorrt_limits_hold(onnxcut, case):
    model, feeds = case
    result = onnxcut.apply(model, "--target", "tensorrt", "--no-verify")
    assert_within_tensorrt(result)
    assert_same(run(model, feeds), run(result, feeds))


def test_tensorrt_says_when_it_drops_candidates(onnxcut):
    result = onnxcut.apply(nms(0.5, 6000)[0], "--target", "tensorrt", "--no-verify")
    alike = {"boxes": np.tile(np.array([0, 0, 1, 1], np.float32), (6000, 1)), "scores": np.ones((1, 6000), np.float32)}
    assert run(result, alike)["overflow"].item()
    assert "max_proposals" in onnxcut.refuses(nms(0.5, 6000, 3000)[0], "--target", "tensorrt", status=1)


def test_inspect_lists_what_stands_in_the_way(onnxcut):
    source = ROOT / "examples/d2_mask_rcnn.onnx"
    before = onnxcut("inspect", source, "--target", "tflite", "--json").json["obstacles"]
    assert {"NonZero", "If", "NonMaxSuppression", "RoiAlign"} <= {
        n["op_type"] for item in before for n in item["nodes"]
    }
    assert all(item["lowered"] for item in before)
    onnxcut.apply(source, "--target", "tflite", "--no-verify")
    assert "Nothing known stands in the way" in onnxcut("inspect", "result.onnx", "--target", "tflite").stdout
    assert "no NonMaxSuppression" in onnxcut("inspect", "result.onnx", "--target", "npu").stdout
    assert "tflite" in onnxcut("inspect", source, "--target", "tflight", status=2).stderr


def test_what_has_no_lowering_is_named(onnxcut):
    path = onnxcut.save("g (double[2] x) => (double[2] y) { y = Neg(x) }")
    assert "has no lowering for\n  the target has no float64" in onnxcut("inspect", path, "--target", "tensorrt").stdout
    assert "Neg node" in onnxcut.refuses(path, "--target", "tensorrt", status=1)


def test_the_opset_changes_where_it_must(onnxcut):
    old = parse("g (float[9] x) => (float[3] v, int64[3] i) { v, i = TopK<k=3>(x) }", 9)
    result = onnxcut.apply(old, "--target", "openvino")
    assert result.opset_import[0].version == 11
    assert_same_results(old, result)
    new = parse("g (float[9] x) => (float[9] y) { s = Sigmoid(x) y = Mul(x, s) }", 24)
    assert op_types(onnxcut.apply(new)) == ["Swish"]
    result = onnxcut.apply(new, "--target", "tflite")
    assert "Swish" not in op_types(result)
    assert_same_results(new, result)


def test_the_example_draws_the_same_on_both_sides(onnxcut):
    source, png = ROOT / "examples/d2_mask_rcnn.onnx", onnxcut.folder / "both.png"
    onnxcut.apply(source, "--target", "tflite")
    script = ROOT / "examples/draw_detections.py"
    subprocess.run([sys.executable, script, source, onnxcut.folder / "result.onnx", png], check=True)
    pixels = np.asarray(Image.open(png).convert("RGB"))[:512]
    assert (pixels[:, :640] == pixels[:, -640:]).mean() > 0.999
    assert (pixels.min(2) > 200)[:, :640].any()  # the labels


def test_a_target_adds_to_our_overflow_and_not_to_the_models_own(onnxcut):
    npu = [{"step": "target", "name": "npu", "rounds": 8}]
    ours = onnxcut.apply(
        nms(0.5, capacity=40)[0], "--static", "--no-verify", "--set", "max_candidates=60", "--set", "max_detections=35"
    )
    assert not run(ours, chain(60))["overflow"].item()
    outputs = run(onnxcut.apply(ours, "--no-verify", steps=npu), chain(60))
    assert outputs["overflow"].item() and "overflow_1" not in outputs

    ours.graph.output[-1].ClearField("doc_string")
    ours.ClearField("metadata_props")
    outputs = run(onnxcut.apply(ours, "--no-verify", steps=npu), chain(60))
    assert (outputs["overflow"].item(), outputs["overflow_1"].item()) == (False, True)
