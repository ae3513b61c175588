"""The contract of --static, on real detectors and on small graphs."""

import contextlib
import shlex

import detections
import numpy as np
import onnx
import pytest
from harness import Failure, Runner
from scramble import scrambled
from support import ROOT, op_counts, parse, random_feeds, run, shapes

DETECTORS = {path.stem: path for path in [*ROOT.glob("tests/models/*.onnx"), ROOT / "examples/d2_mask_rcnn.onnx"]}
ZOO = ROOT / ".models"
STATIC = ("--static", "--no-verify")

FILTER = """
g (float[6] x) => (float[?] y) <float cut = {0.0}> {
  mask = Greater(x, cut)
  y = Compress<axis=0>(x, mask)
}"""


def static_detector(onnxcut, model, *flags):
    shape = "image:" + ",".join(map(str, detections.input_shape(model)))
    result = onnxcut.apply(model, *STATIC, "--input-shape", shape, *flags)
    detections.require_static(result)
    return result


def suggested_command(message):
    words = shlex.split(message.strip().splitlines()[-1])
    assert words[0] == "onnxcut"
    return words[1:]


@pytest.mark.parametrize("name", sorted(DETECTORS))
def test_detections_survive_whatever_the_names_and_the_order(onnxcut, name):
    original = onnx.load(DETECTORS[name])
    result = static_detector(onnxcut, scrambled(onnx.load(DETECTORS[name]), 1))
    assert detections.compare(original, result, True, (0, 4, 10)) > 0
    assert op_counts(result)["RoiAlign"] == op_counts(original)["RoiAlign"] // 4
    assert onnxcut.apply(result, *STATIC) == result


@pytest.mark.parametrize(
    "name", ["tv_faster_rcnn_2_images", "tv_retinanet_2_images", "yolov8n_nms", "yolov8n_nms_batch2"]
)
def test_several_images_and_ultralytics(onnxcut, name):
    path = ZOO / "other" / f"{name}.onnx"
    if not path.exists():
        pytest.skip("needs `make zoo`")
    result = onnxcut.apply(path, *STATIC, "--exact")
    detections.require_static(result)
    feeds = dict(np.load(path.with_suffix(".npz")))
    expected, actual = run(onnx.load(path), feeds), run(result, feeds)
    for output, rows in expected.items():
        assert rows.any()
        np.testing.assert_allclose(actual[output][: len(rows)], rows, rtol=1e-4, atol=1e-3)
        assert not actual[output][len(rows) :].any()
    counts = {output: int(value[0]) for output, value in actual.items() if output not in expected}
    assert counts == {f"{output}_count": len(rows) for output, rows in expected.items() if output.startswith("boxes_")}


@pytest.mark.parametrize(
    ("name", "setting", "rows"),
    [
        ("d2_mask_rcnn", "max_detections=10", 10),
        ("d2_mask_rcnn", "max_proposals=100", 100),
        ("d2_retinanet", "max_detections=10", 10),
        ("d2_retinanet", "max_candidates=150", 100),
    ],
)
def test_a_smaller_capacity_is_exact_unless_it_overflows(onnxcut, name, setting, rows):
    original = onnx.load(DETECTORS[name])
    result = static_detector(onnxcut, original, "--set", setting)
    assert shapes(result.graph.output)["scores"] == [rows]
    run_original, run_result, overflows = Runner(original), Runner(result), set()
    for seed in (0, 2, 11):
        feeds = detections.picture(detections.input_shape(original), seed)
        expected, actual = run_original(feeds), run_result(feeds)
        overflows.add(overflow := bool(actual.pop("overflow")[0]))
        first = {output: value if output == "image_size" else value[:rows] for output, value in expected.items()}
        assert overflow or detections.differing_rows(first, detections.without_padding(actual)) == 0
    assert (False in overflows) or "proposals" in setting
    assert (True in overflows) == ("detections" not in setting)


def test_outputs_of_different_counts_get_a_count_each(onnxcut):
    result = onnxcut.apply(
        """g (float[6] x) => (float[?] high, int64[1,?] places, float[?] twice) <float cut = {0.0}> {
          above = Greater(x, cut)
          below = Less(x, cut)
          high = Compress<axis=0>(x, above)
          places = NonZero(below)
          twice = Add(high, high)
        }""",
        *STATIC,
    )
    outputs = {name: value.tolist() for name, value in run(result, {"x": np.float32([1, -1, 0, 2, -3, -4])}).items()}
    assert outputs == {
        "high": [1, 2, 0, 0, 0, 0],
        "places": [[1, 4, 5, 0, 0, 0]],
        "twice": [2, 4, 0, 0, 0, 0],
        "high_count": [2],
        "places_count": [3],
    }


def test_a_taken_name_gets_a_suffix(onnxcut):
    result = onnxcut.apply(FILTER.replace(" y", " num_detections"), *STATIC)
    assert [output.name for output in result.graph.output] == ["num_detections", "num_detections_1"]
    assert "'num_detections_1'" in onnxcut.last.stdout


def test_an_old_opset_is_raised_only_where_it_must_be(onnxcut):
    assert onnxcut.apply(parse(FILTER, opset=9), *STATIC).opset_import[0].version == 11
    assert (
        onnxcut.apply(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }", 9), *STATIC).opset_import[0].version == 9
    )


@pytest.mark.parametrize(
    "name",
    [
        "nms_class_offsets",
        "nms_count_is_dynamic",
        "nms_limit_is_per_class",
        "no_detections_guard",
        "nonzero_counts_differ",
        "topk_fewer_than_k",
        "if_reads_outer_values",
        "pool_ceil_dropped_window",
    ],
)
def test_traps(onnxcut, name):
    original = onnx.parser.parse_model((ROOT / f"tests/traps/{name}.onnxtxt").read_text())
    result = onnxcut.apply(original, *STATIC)
    detections.require_static(result)
    for seed in range(12):
        actual = run(result, feeds := random_feeds(original, seed))
        for output, expected in run(original, feeds).items():
            np.testing.assert_array_equal(
                actual[output][: len(expected)] if expected.ndim else actual[output], expected
            )
            assert not expected.ndim or not actual[output][len(expected) :].any()


def test_a_branch_that_is_not_taken_cannot_fail(onnxcut):
    original = parse("""g (int64[3] x, int64 i) => (int64 y) <int64 three = {3}, int64 six = {6}> {
      fits = Less(i, three)
      y = If<then_branch = yes () => (int64 a) { picked = Gather(x, i)  a = Div(six, picked) },
             else_branch = no () => (int64 b) { b = Neg(i) }>(fits)
    }""")
    result = onnxcut.apply(original, *STATIC)
    x = np.int64([2, 3, 0])
    assert [int(run(result, {"x": x, "i": np.array(i)})["y"]) for i in (0, 1, 99)] == [3, 2, -99]


@pytest.mark.parametrize(
    "tail",
    [
        "y = Add(a, b)",
        "s = Shape(b)  y = Expand(a, s)",
        "y = Mul(a, x)",
        "i = Cast<to=7>(high)  n = ReduceSum<keepdims=0>(i)  f = Cast<to=1>(n)  r = Range(zero, f, one)  y = Add(r, a)",
        "c = Unsqueeze(a, last)  g = Gemm(c, w, c)  y = Squeeze(g, last)",
        "n = Size(a)  any = Cast<to=9>(n)  c = If<then_branch = t () => (float[?,1] p) { p = Unsqueeze(a, last) },"
        "else_branch = e () => (float[0] q) { q = Constant<value=float[0] {}>() }>(any)  s = Shape(c)  h = ConstantOfShape(s)"
        "  d = Sub(h, c)  y = Reshape(d, last)",
    ],
)
def test_counts_that_only_the_run_can_relate(onnxcut, tail):
    original = parse(f"""g (float[4] x) => (float[?] y) <float zero = {{0}}, float one = {{1}}, int64[1] last = {{-1}}, float[1,1] w = {{3}}> {{
      high = Greater(x, zero)  a = Compress<axis=0>(x, high)
      low = Less(x, one)  b = Compress<axis=0>(x, low)
      {tail}
    }}""")
    run_original, run_result, compared = Runner(original), Runner(onnxcut.apply(original, *STATIC)), 0
    for x in ([2, -1, 3, -4], [-1, 5, -2, -3], [4, 3, -1, 2], [0.5] * 4, [1, 0, 0, 0], [-1, -1, -1, -1]):
        actual = run_result(feeds := {"x": np.float32(x)})
        with contextlib.suppress(Failure):  # The counts may not fit each other.
            expected = run_original(feeds)["y"]
            assert actual["y"][: actual.get("num_detections", [4])[0]].tolist() == expected.tolist()
            compared += 1
    assert compared >= 3


@pytest.mark.parametrize(
    ("tail", "rows"),
    [
        ("k = Min(n, three)  y, i = TopK(x, k)", 3),
        ("y = Slice(x, first, n)", 6),
        ("found = NonZero(mask)  i = Squeeze(found)  y = Gather(x, i)", 6),
    ],
)
@pytest.mark.parametrize("x", [[-1] * 6, [-1, 2, -3, -4, -5, -6], [1, 2, 3, 4, 5, 6]])
def test_rows_that_a_sum_counts_or_that_were_squeezed_are_verified(onnxcut, tail, rows, x):
    text = f"""g (float[6] x) => (float[?] y) <float cut = {{0}}, int64[1] first = {{0}}, int64[1] three = {{3}}> {{
      mask = Greater(x, cut)  flags = Cast<to=7>(mask)  n = ReduceSum(flags)  {tail} }}"""
    np.save(onnxcut.folder / "x.npy", np.float32(x))
    result = onnxcut.apply(text, "--static", "--data", "x.npy")
    assert shapes(result.graph.output) == {"y": [rows], "num_detections": [1]}
    assert "verified" in onnxcut.last.stdout and "not verified" not in onnxcut.last.stdout


def test_unique(onnxcut):
    original = parse(
        "g (int64[6] x) => (int64[?] y, int64[?] first, int64[6] back, int64[?] n) { y, first, back, n = Unique(x) }"
    )
    result = onnxcut.apply(original, *STATIC)
    detections.require_static(result)
    for x in ([3, 1, 3, 2, 1, 3], [5] * 6, [6, 5, 4, 3, 2, 1]):
        actual = run(result, feeds := {"x": np.int64(x)})
        for output, expected in run(original, feeds).items():
            assert actual[output].tolist() == [*expected, *[0] * (6 - len(expected))]


@pytest.mark.parametrize(
    ("tail", "node", "reason"),
    [
        ("n = Cast<to=7>(top)  y = ConstantOfShape(n)", "ConstantOfShape", "nothing in the graph bounds"),
        (
            "m = Cast<to=9>(a)  k = Compress<axis=0>(a, m)  y = LpNormalization<axis=0>(k)",
            "LpNormalization",
            "combines rows",
        ),
        ("y = com.example.Mystery(a)", "Mystery", "not a standard operator"),
    ],
)
def test_a_refusal_names_the_node_the_reason_and_a_command_that_works(onnxcut, tail, node, reason):
    text = f"""<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>
    g (float[N] x) => (float[?] y) {{ a = Tanh(x)  top = ReduceSum(a)  {tail} }}"""
    message = onnxcut.refuses(onnxcut.save(text, "my model.onnx"), "--static", "--input-shape", "x:4", status=1)
    assert node in message and reason in message
    onnxcut(*suggested_command(message))
    detections.require_static(onnx.load(onnxcut.folder / "my model.cut.onnx"))


def test_a_vendors_operator_stays_only_if_its_shapes_are_derived(onnxcut):
    text = """<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (float[4] x) => (float[n] y) <float s = {0.25}, uint8 z = {128}> {
      q = QuantizeLinear(x, s, z)  a = com.microsoft.QLinearAdd(q, s, z, q, s, z, s, z)
      d = DequantizeLinear(a, s, z)  m = Greater(d, s)  y = Compress(d, m)
    }"""
    outputs = run(onnxcut.apply(text, "--static"), {"x": np.float32([-1, 2, 0, 0.5])})
    assert (outputs["y"].tolist(), outputs["num_detections"].tolist()) == ([4, 1, 0, 0], [2])
    opaque = text.replace("DequantizeLinear(a, s, z)", "com.microsoft.Inverse(x)")
    assert "not a standard operator" in onnxcut.refuses(opaque, "--static", status=1)


FUSED = {
    "FusedConv": 'y = com.microsoft.FusedConv<activation="Relu", strides=[2,1]>(x, w)',
    "FusedGemm": 'f = Flatten<axis=3>(x)  y = com.microsoft.FusedGemm<activation="Relu", transA=1>(f, f)',
    "FusedMatMul": "y = com.microsoft.FusedMatMul<transB=1>(x, x)",
    "QuickGelu": "y = com.microsoft.QuickGelu(x)",
    "GridSample": "y = com.microsoft.GridSample(x, w1)",
    "SkipLayerNormalization": 'f = Squeeze(x)  n, "", "", y = com.microsoft.SkipLayerNormalization(f, f, gain)',
    "DynamicQuantizeMatMul": "y = com.microsoft.DynamicQuantizeMatMul(x, m, s)",
    "MatMulIntegerToFloat": "y = com.microsoft.MatMulIntegerToFloat(q, m, s, s)",
    "QGemm": "f = Flatten<axis=3>(q)  y = com.microsoft.QGemm(f, s, z, m, s, z)",
    "QLinearAveragePool": """p = com.microsoft.QLinearAveragePool<kernel_shape=[2,3], channels_last=1>(q, s, z, s, z)
        y = DequantizeLinear(p, s)""",
    "QLinearWhere": """c = Greater(gain, s)  p = com.microsoft.QLinearWhere(c, z, s, z, q, s, z, s, z)
        y = DequantizeLinear(p, s)""",
}


@pytest.mark.parametrize("operator", FUSED)
def test_the_shapes_of_onnx_runtimes_own_operators(onnxcut, operator):
    text = f"""g (float[1,2,5,4] x) => (float[?] kept) <float s = {{0.25}}, uint8 z = {{3}}> {{
      q = QuantizeLinear(x, s, z)  {FUSED[operator]}  found = NonZero(y)  columns = Transpose(found)  kept = GatherND(y, columns) }}"""
    weights = {"w": np.ones((3, 2, 2, 2), "f"), "w1": np.zeros((1, 3, 6, 2), "f"), "m": np.full((4, 7), 9, "B")}
    original, feeds = (
        parse(text, gain=np.ones(4, "f"), **weights),
        {"x": np.arange(1, 41, dtype="f").reshape(1, 2, 5, 4)},
    )
    result = onnxcut.apply(original, "--static")
    assert operator in op_counts(result)
    np.testing.assert_array_equal(run(result, feeds)["kept"], run(original, feeds)["kept"], strict=True)


MYSTERY = """<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>
g (float[4] x) => (float[n] y) <float t = {0.25}, float[6] d> {
  d = com.example.Mystery(x)  m = Greater(d, t)  y = Compress(d, m) }"""


def test_a_vendors_operator_has_the_shape_that_the_file_or_the_user_gives(onnxcut):
    assert shapes(onnxcut.apply(MYSTERY, "--static").graph.output)["y"] == [6]
    assert shapes(onnxcut.apply(MYSTERY, "--static", "--tensor-type", "d:float32:7").graph.output)["y"] == [7]
    assert "not a standard operator" in onnxcut.refuses(MYSTERY.replace("[6]", "[k]"), "--static", status=1)
    # The shape that the file declares holds only for the old input size.
    onnxcut.refuses(MYSTERY, "--static", "--input-shape", "x:8", status=1)


def test_sizes_that_a_quantizer_has_been_over(onnxcut):
    text = """g (float[4] x) => (float[?] y) <float n = {6.2}, float scale = {0.5}, int64[1] one = {1}> {
      q = QuantizeLinear(n, scale)  d = DequantizeLinear(q, scale)  i = Cast<to=7>(d)  sizes = Reshape(i, one)
      y = Resize(x, "", "", sizes) }"""
    assert shapes(onnxcut.apply(text, "--static").graph.output) == {"y": [6]}


def test_the_offered_cut_leaves_quantized_weights_out(onnxcut):
    text = """<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>
    g (float[2] x) => (float[?] y) <int8[2] q = {1, 2}, float scale = {0.5}> {
      a = Tanh(x)  w = DequantizeLinear(q, scale)  y = com.example.Mystery(a, w) }"""
    assert suggested_command(onnxcut.refuses(text, "--static", status=1))[1:] == ["--outputs", "a", "--static"]


def test_a_dynamic_input_is_refused_with_a_shape_to_give(onnxcut):
    message = onnxcut.refuses(DETECTORS["tv_fcos"], "--static", status=1)
    assert "'image'" in message
    onnxcut(*suggested_command(message), "--no-verify", "-o", "fixed.onnx")
    detections.require_static(onnx.load(onnxcut.folder / "fixed.onnx"))


def test_sizes_that_a_caller_may_override_are_refused_with_the_flag_that_freezes_them(onnxcut):
    text = "g (float[6] x, int64[2] to) => (float[?,?] y) <int64[2] to = {2,3}> { y = Reshape(x, to) }"
    onnxcut(*suggested_command(onnxcut.refuses(text, "--static", status=1)), "-o", "fixed.onnx")
    assert shapes(onnx.load(onnxcut.folder / "fixed.onnx").graph.output) == {"y": [2, 3]}


@pytest.mark.parametrize("target", ["onnxruntime", "openvino", "tflite", "tensorrt", "npu"])
def test_the_results_of_an_nms_for_each_class_are_joined_after_their_reshapes(onnxcut, target):
    classes = " ".join(
        f"""chosen{c} = NonMaxSuppression(boxes, scores{c}, most, iou, least)
            index{c} = Gather<axis = 1>(chosen{c}, two)"""
        for c in range(3)
    )
    scores = ", ".join(f"float[1,1,8] scores{c}" for c in range(3))
    model = parse(f"""g (float[1,8,4] boxes, {scores}) => (int64[?] y)
        <int64 most = {{8}}, float iou = {{0.5}}, float least = {{0.2}}, int64 two = {{2}}> {{
        {classes} y = Concat<axis = 0>(index0, index1, index2) }}""")
    result = onnxcut.apply(model, "--target", target)
    assert "Left as it is" not in onnxcut.last.stdout
    detections.require_static(result)
    feeds = random_feeds(model, 0)
    actual = run(result, feeds)
    assert actual["y"][: actual["num_detections"][0]].tolist() == run(model, feeds)["y"].tolist()
