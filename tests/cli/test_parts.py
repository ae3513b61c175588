"""`split` without --at, and `join`."""

import json
import shlex

import numpy as np
import onnx
import pytest
import stand_in_heads
from generated_c import split
from onnxruntime import quantization
from support import ROOT, assert_same_results, op_counts, parse, random_feeds, run, scene_feeds, shapes

MASK_RCNN = ROOT / "examples/d2_mask_rcnn.onnx"
LAYERS = {"Conv", "ConvTranspose", "Gemm"}
WEIGHTS = np.random.default_rng(0).standard_normal((5, 3, 2, 2)).astype(np.float32)


def kinds(parts):
    return [part["kind"] for part in parts.parts]


def assert_contract(parts):
    for part, model in zip(parts.parts, parts.models, strict=True):
        onnx.checker.check_model(model, full_check=True)
        for side, values in (("inputs", model.graph.input), ("outputs", model.graph.output)):
            assert {port["name"]: port["shape"] for port in part[side]} == shapes(values)
        assert bool(LAYERS & set(op_counts(model))) == (part["kind"] == "network")
        if part["kind"] == "network":
            assert all(x["type"] == "float32" and len(x["shape"]) > 1 for x in part["inputs"] + part["outputs"])
            assert not {"TopK", "NonMaxSuppression", "RoiAlign", "Exp"} & set(op_counts(model))


def assert_parts_equal(parts, model, feeds):
    actual = parts.run(feeds)
    for name, expected in run(model, feeds).items():
        np.testing.assert_allclose(actual[name], expected, 1e-4, 1e-4, strict=True)


def joined(onnxcut):
    onnxcut("join", "parts", "-o", "joined.onnx")
    onnx.checker.check_model(onnxcut.folder / "joined.onnx", full_check=True)
    return onnx.load(onnxcut.folder / "joined.onnx")


def test_every_head_of_an_rcnn_is_a_network_part(onnxcut):
    parts = split(onnxcut, MASK_RCNN)
    assert "verified: " in onnxcut.last.stdout and "not verified" not in onnxcut.last.stdout
    assert kinds(parts) == ["network", "host"] * 3
    assert_contract(parts)
    assert parts.manifest["inputs"][0]["shape"] == [3, 256, 320]
    assert parts.parts[0]["inputs"][0]["shape"] == [1, 3, 256, 320]
    outputs = {port["name"]: port for port in parts.manifest["outputs"]}
    assert outputs["num_detections"]["role"] == "count"
    assert outputs["masks"]["padding"] == [{"axis": 0, "count": "num_detections"}]

    static = onnxcut.apply(MASK_RCNN, "--static", "--no-verify")
    assert "Do not quantize this whole file" in onnxcut.last.stdout
    again = joined(onnxcut)
    assert_same_results(static, again, scene_feeds(static), 1e-4)
    assert {p.key: p.value for p in again.metadata_props} == {p.key: p.value for p in static.metadata_props}


def test_a_model_that_was_saved_static_gives_the_same_c(onnxcut):
    static = onnxcut.apply(stand_in_heads.yolov8(), "--recipe", "yolov8")
    parts = split(onnxcut, static, "--emit", "c")
    feeds = random_feeds(static, 0)
    assert parts.assert_c_equals_onnx(1, [parts.run(feeds)], 1e-4)[0]["num_detections"] > 3


def test_dfl_is_on_the_host_and_boxes_and_scores_are_apart(onnxcut):
    model = stand_in_heads.yolov8()
    parts = split(onnxcut, model)
    assert_contract(parts)
    assert [port["name"] for port in parts.parts[0]["outputs"]] == [port["name"] for port in parts.parts[1]["inputs"]]
    assert sorted(port["name"] for port in parts.parts[0]["outputs"]) == ["box4", "box8", "class4", "class8"]
    assert_parts_equal(parts, model, random_feeds(model, 0))


def test_a_convolution_that_gives_boxes_and_scores_becomes_two(onnxcut):
    model = stand_in_heads.yolov5()
    parts = split(onnxcut, model)
    assert_contract(parts)
    channels = {port["name"]: port["shape"][1] for port in parts.parts[0]["outputs"]}
    scores = 3 * (1 + stand_in_heads.CLASSES)
    assert channels == {"head8_boxes": 12, "head8_scores": scores, "head4_boxes": 12, "head4_scores": scores}
    assert_parts_equal(parts, model, random_feeds(model, 0))


def test_what_is_not_float_stays_on_the_host(onnxcut):
    model = parse(
        """g (uint8[3,4,4] image) => (int64[1] label, float total, float[1,45] logits, float[1,45] again, int64[2] size)
        <int64[1] zero = {0}, int64[2] sizes = {4,4}> {
          f = Cast<to=1>(image)  batch = Unsqueeze(f, zero)  c = Conv(batch, w)  logits = Flatten(c)
          again = Identity(logits)  label = ArgMax<axis=1, keepdims=0>(logits)  total = ReduceSum<keepdims=0>(c)
          size = Identity(sizes) }""",
        w=WEIGHTS,
    )
    parts = split(onnxcut, model, "--emit", "c")
    assert kinds(parts) == ["host", "network", "host"]
    assert_contract(parts)
    feeds = {"image": np.random.default_rng(0).integers(0, 256, (3, 4, 4), np.uint8)}
    assert_parts_equal(parts, model, feeds)
    for number in (0, 2):
        parts.assert_c_equals_onnx(number, [parts.run(feeds)])
    assert_same_results(model, joined(onnxcut), feeds)


@pytest.mark.parametrize(
    "tail",
    [
        "bins = Reshape(raw, by_bin) p = Softmax(bins) edges = MatMul(p, steps) boxes = Add(edges, anchors)",
        "best = ReduceMax<axes=[1], keepdims=0>(scores) top, i = TopK(best, k) few = Gather(raw, i) boxes = Exp(few)",
    ],
    ids=["NanoDet", "selected first"],
)
def test_boxes_are_found_behind_dfl_and_selection(onnxcut, tail):
    rng = np.random.default_rng(0)
    model = parse(
        f"""g (float[1,3,3,3] x) => (float[9,3] scores, float[?,?] boxes)
        <int64[2] rows = {{11,9}}, int64[2] pieces = {{3,8}}, int64[3] by_bin = {{9,4,2}}, int64[1] k = {{4}},
         float[2] steps = {{0,1}}> {{
          head = Conv(x, w) r = Reshape(head, rows) t = Transpose(r) logits, raw = Split<axis=1>(t, pieces)
          scores = Sigmoid(logits) {tail} }}""",
        w=stand_in_heads.weights(rng, 11, 3, 1, 1),
        anchors=stand_in_heads.weights(rng, 9, 4),
    )
    parts, feeds = split(onnxcut, model, "--emit", "c"), random_feeds(model, 0)
    assert {port["name"]: port["shape"][1] for port in parts.parts[0]["outputs"]} == {"head_boxes": 8, "head_scores": 3}
    assert_parts_equal(parts, model, feeds)
    parts.assert_c_equals_onnx(1, [parts.run(feeds)])


def test_unusual_ends(onnxcut):
    """Doubles, an empty input, a default, an output that is an input, and one that is listed twice."""
    model = parse(
        """g (double[1,3,4,4] x, uint8[0] none, float[5] bias)
        => (double[1,5,3,3] y, double[1,3,4,4] x, double[1,5,3,3] y, float[45] z) <int64[1] flat = {-1}> {
          f = Cast<to=1>(x)  c = Conv(f, w, bias)  y = Cast<to=11>(c)
          r = Reshape(c, flat)  e = Cast<to=1>(none)  z = Concat<axis=0>(r, e) }""",
        w=WEIGHTS,
        bias=np.float32([1, 2, 3, 4, 5]),
    )
    parts = split(onnxcut, model, "--emit", "c", "--no-simplify")
    assert_contract(parts)
    feeds = {"x": np.random.default_rng(0).random((1, 3, 4, 4)), "none": np.uint8([])}
    assert_parts_equal(parts, model, feeds)
    again = joined(onnxcut)
    assert [output.name for output in again.graph.output] == ["y", "x", "y", "z"]
    assert_same_results(model, again, feeds)


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("g (float[2] x, seq(float[2]) unused) => (float[2] y) { y = Neg(x) }", 1, "'unused' is no tensor"),
        ("g (float[2] x) => (float[2] x) {}", 2, "computes nothing"),
    ],
)
def test_what_has_no_parts(onnxcut, text, status, words):
    assert words in onnxcut("split", onnxcut.save(text), status=status).stderr


def test_join_does_not_take_another_layout_for_a_batch_axis(onnxcut):
    text = "g (float[3,4,4] x) => (float[1,5,3,3] y) <int64[1] zero = {0}> { b = Unsqueeze(x, zero) y = Conv(b, w) }"
    parts = split(onnxcut, parse(text, w=WEIGHTS))
    text = "g (float[1,4,4,3] x) => (float[1,5,3,3] y) { b = Transpose<perm=[0,3,1,2]>(x) y = Conv(b, w) }"
    onnx.save(parse(text, w=WEIGHTS), parts.folder / parts.parts[0]["file"])
    assert "part 0 takes 'x' as float32[1,4,4,3]" in onnxcut("join", "parts", status=2).stderr


def test_a_classifier_is_one_part(onnxcut):
    onnxcut.save(
        parse("g (float[1,3,4,4] x) => (float[1,5,3,3] y) { c = Conv(x, w) y = Softmax<axis=1>(c) }", w=WEIGHTS)
    )
    report = onnxcut("split", "model.onnx", "--json").json
    assert [(part["kind"], part["path"]) for part in report["parts"]] == [
        ("network", "model.parts/model.0.network.onnx")
    ]
    assert "split_command" in (inspection := onnxcut("inspect", "model.onnx", "--json").json)
    assert inspection["split_command"] is None


def test_the_target_is_for_the_network_alone(onnxcut):
    model = stand_in_heads.yolov8()
    (onnxcut.folder / "chip.json").write_text(
        json.dumps({"version": 1, "name": "chip", "ops": {"Conv": {}, "Relu": {}}})
    )
    parts = split(onnxcut, model, "--recipe", "yolov8", "--target", "chip.json")
    assert "NonMaxSuppression" in op_counts(parts.models[1])
    (onnxcut.folder / "chip.json").write_text(json.dumps({"version": 1, "name": "chip", "ops": {"Relu": {}}}))
    error = onnxcut("split", "model.onnx", "--target", "chip.json", "-o", "refused", status=1).stderr
    assert "part 0 (network)" in error and "Conv" in error
    assert not (onnxcut.folder / "refused").exists()


def test_join_after_a_quantizer(onnxcut):
    path = ROOT / "tests/models/tv_retinanet.onnx"
    parts, feeds = split(onnxcut, path, "--no-verify"), scene_feeds(onnx.load(path))

    class Reader(quantization.CalibrationDataReader):
        samples = iter([feeds])

        def get_next(self):
            return next(self.samples, None)

    network = parts.folder / parts.parts[0]["file"]
    onnxcut(network, "--opset", "19", "-o", network)
    quantization.quantize_static(network, network, Reader())
    model = joined(onnxcut)
    assert op_counts(model)["QuantizeLinear"] > 10
    expected, actual = run(onnx.load(path), feeds), run(model, feeds)
    confident = expected["boxes"][expected["scores"] > 0.4]
    assert len(confident) > 3
    assert np.abs(confident[:, None] - actual["boxes"]).max(2).min(1).max() < 8


@pytest.mark.parametrize("ending", [stand_in_heads.RAW, stand_in_heads.SELECTED], ids=["raw", "top k"])
def test_inspect_suggests_the_split_for_a_static_tail(onnxcut, ending):
    onnxcut.save(stand_in_heads.yolov8(ending=ending), "my model.onnx")
    assert "onnxcut split 'my model.onnx'" in onnxcut("inspect", "my model.onnx").stdout


@pytest.mark.parametrize("target", ["rknn", "ncnn", "ethos-u", '{"version":1,"name":"mine","extends":"rknn"}'])
def test_a_target_for_networks_offers_to_split_a_detector(onnxcut, target):
    message = onnxcut.refuses(stand_in_heads.yolov8(), "--target", target, status=1)
    assert shlex.split(message.splitlines()[-1])[:5] == [
        "onnxcut",
        "split",
        str(onnxcut.folder / "model.onnx"),
        "--target",
        target,
    ]


@pytest.mark.parametrize("flags", [["--emit", "c"], ["--parts", "2"]])
def test_an_optional_output_may_be_omitted(onnxcut, flags):
    model = parse(
        """g (float[1,3,4,4] x) => (float[1,2,1,1] y) { c = Conv(x, w) p, i = MaxPool<kernel_shape=[2,2]>(c)
        d = Conv(p, v) e = Exp(d) y, j = MaxPool<kernel_shape=[2,2]>(e) }""",
        w=WEIGHTS / 4,
        v=stand_in_heads.weights(np.random.default_rng(0), 2, 5, 1, 1),
    )
    for pool in (model.graph.node[1], model.graph.node[4]):
        pool.output[1] = ""
    assert_parts_equal(split(onnxcut, model, "--no-verify", *flags), model, random_feeds(model, 0))


def test_a_refusal_offers_a_split_command(onnxcut):
    onnxcut.save(parse("g (float[n,3,4,4] x) => (float[n,5,3,3] y) { y = Conv(x, w) }", w=WEIGHTS))
    command = onnxcut("split", "model.onnx", status=1).stderr.splitlines()[-1].split()
    assert command[:2] == ["onnxcut", "split"]
    onnxcut(*command[1:])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--emit", "rust"], "--emit cannot be 'rust'"),
        (["--chip-type", "int8"], "need --emit c"),
        (["--emit", "c", "--chip-type", "int4"], "it takes float32, int8, uint8"),
        (["--emit", "c", "--at", "box8"], "--emit does not go with --at"),
    ],
)
def test_bad_usage(onnxcut, flags, words):
    assert words in onnxcut("split", onnxcut.save(stand_in_heads.yolov8()), "-o", "parts", *flags, status=2).stderr
    assert not (onnxcut.folder / "parts").exists()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"version": 1', '"version": 2', "version"),
        ('"file": "model.0', '"file": "gone.0', "gone.0.network.onnx"),
        ('"name": "image"', '"name": "photo"', "part 0 needs 'image'"),
        ('"type": "float32"', '"type": "int8"', "part 0 takes 'image' as float32"),
        ('"shape": [', '"shape": [-1, ', "not a size"),
        ('"parts"', '"pieces"', "lacks 'parts'"),
    ],
)
def test_join_names_what_is_wrong(onnxcut, old, new, words):
    split(onnxcut, stand_in_heads.yolov8(), "--no-verify")
    manifest = onnxcut.folder / "parts/parts.json"
    manifest.write_text(manifest.read_text().replace(old, new, 1))
    assert words in onnxcut("join", "parts", status=2).stderr
    assert not (onnxcut.folder / "parts/joined.onnx").exists()


def test_join_reads_parts_json_as_windows_saves_it(onnxcut):
    split(onnxcut, stand_in_heads.yolov8(), "--no-verify")
    clean, manifest = joined(onnxcut), onnxcut.folder / "parts/parts.json"
    manifest.write_text(manifest.read_text(), "utf-8-sig", newline="\r\n")
    onnxcut("join", manifest)
    assert onnx.load(onnxcut.folder / "parts/joined.onnx") == clean


@pytest.mark.parametrize("tail, is_warned", [("y, i = TopK(c, k)", True), ("y = Relu(c)", False)])
def test_a_detector_that_is_static_already_gets_the_advice_on_quantizing(onnxcut, tail, is_warned):
    model = f"""g (float[1,1,8] x) => (float[1,2,?] y) <float[2,1,1] w = {{1, 2}}, int64[1] k = {{3}}> {{
        c = Conv(x, w) {tail}
    }}"""
    onnxcut.apply(model, "--static")
    assert ("Do not quantize this whole file" in onnxcut.last.stdout) == is_warned
