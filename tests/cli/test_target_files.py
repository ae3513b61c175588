"""A chip that is described by a JSON file alone."""

import json

import jsonschema
import numpy as np
import onnx
import pytest
from detections import compare, require_static
from quirks import nms, top_k
from support import ROOT, assert_same_results, constant, op_counts, op_types, parse, run, shapes

MY_CHIP = ROOT / "examples/my_chip.json"
SINE = "g (float[4] x) => (float[4] y) { s = Sin(x) y = Relu(s) }"


def write(onnxcut, target, name="chip.json"):
    (onnxcut.folder / name).parent.mkdir(exist_ok=True)
    (onnxcut.folder / name).write_text(target if isinstance(target, str) else json.dumps(target))
    return name


def test_a_new_chip_gets_a_legal_and_right_detector(onnxcut):
    """torchvision's heads have rank 5, and its NMS takes thousands of boxes. A Gelu is put in front of the network."""
    original = onnxcut.apply(ROOT / "tests/models/tv_retinanet.onnx", "--opset", 20, "--no-simplify")
    for node in original.graph.node:
        node.input[:] = ["activated" if name == "image" else name for name in node.input]
    lifted = onnx.helper.make_node("Add", ["image", "ten"], ["lifted"])  # where Gelu is the identity
    gelu = onnx.helper.make_node("Gelu", ["lifted"], ["gelu"])
    back = onnx.helper.make_node("Sub", ["gelu", "ten"], ["activated"])
    for node in (back, gelu, lifted):
        original.graph.node.insert(0, node)
    original.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(10), "ten"))
    reasons = onnxcut("inspect", onnxcut.save(original), "--target", MY_CHIP).stdout
    assert all(reason in reasons for reason in ("no Gelu", "rank 4"))

    result = onnxcut.apply(original, "--target", MY_CHIP)
    assert "verified" in onnxcut.last.stdout
    require_static(result)
    allowed = set(json.loads((ROOT / "recipes/targets/npu.json").read_text())["ops"]) - {"Gelu"}
    assert set(op_types(result)) <= allowed | {"Identity"}
    assert max(map(len, shapes(result.graph.value_info).values())) == 4
    assert max(constant(result, node.input[1]).item() for node in result.graph.node if node.op_type == "TopK") == 1024
    assert compare(original, result, True, [3, 5]) > 0


def test_what_is_not_listed_is_refused_by_name(onnxcut):
    chip = write(onnxcut, {"ops": {"Relu": {}}})
    message = onnxcut.refuses(SINE, "--target", chip, status=1)
    assert all(part in message for part in ("'chip'", "Sin node", "has no Sin", "--allow-unsupported"))
    assert op_types(onnxcut.apply(SINE, "--target", chip, "--allow-unsupported")) == ["Sin", "Relu"]
    assert "has no Sin" in onnxcut.last.stdout
    onnxcut.apply(SINE, "--allow-unsupported", steps=[{"step": "target", "file": chip}])


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"types": ["float16"]}, "has no float32"),
        ({"ops": {"Sin": {"types": ["float16"]}}}, "has no float32 for this operator"),
        ({"max_rank": 1}, "stops at rank 1"),
    ],
)
def test_types_and_ranks_are_limits(onnxcut, limits, reason):
    chip = write(onnxcut, {"extends": "onnxruntime"} | limits)
    assert reason in onnxcut.refuses(SINE.replace("[4]", "[2,2]"), "--target", chip, status=1)


LRN = "g (float[1,3,2,2] x) => (y) { y = LRN<size=3, alpha=0.1>(x) }"
POWER = "g (float[3] x, float[3] n) => (y) <float[3] c = {3, 3, 3}> { y = Pow(x, %s) }"
POOL = "g (float[1,1,4,4] x) => (y, i) { y, i = MaxPool<kernel_shape=[2,3]>(x) }"


@pytest.mark.parametrize(
    ("graph", "forms", "reason"),
    [
        (LRN, [{"attributes": {"size": [3, 5], "alpha": [0.1], "bias": [1]}}], None),
        (LRN, [{"attributes": {"beta": [0.5]}}], "LRN with beta 0.75"),
        (LRN, [{"attributes": {"size": [5]}}, {"inputs": [{"ranks": [4]}]}], None),
        (LRN, [{"attributes": {"size": [5], "bias": [2]}}, {"inputs": [{"ranks": [3]}]}], "LRN with rank 4 in input 0"),
        (LRN, [{"inputs": [{"types": ["float16"]}]}], "LRN with float32 as input 0"),
        (POWER % "n", [{"inputs": [True, {"constant": True}]}], "Pow with a computed input 1"),
        (POWER % "c", [{"inputs": [True, {"constant": True, "value": 3}, False]}], None),
        (POWER % "c", [{"inputs": [{}, {"value": 2}]}], "Pow with anything but 2 as input 1"),
        (POWER % "c", [{"inputs": [True, False]}], "Pow with an input 1"),
        (POOL, [{"attributes": {"kernel_shape": [2, 3], "dilations": [1]}, "max_outputs": 2}], None),
        (POOL, [{"attributes": {"kernel_shape": [2]}, "max_outputs": 1}], "MaxPool with kernel_shape 3 or an output 1"),
    ],
)
def test_a_node_must_fit_one_form(onnxcut, graph, forms, reason):
    model = onnx.shape_inference.infer_shapes(parse(graph))
    chip = write(onnxcut, {"ops": {model.graph.node[0].op_type: {"forms": forms}}})
    if reason:
        assert f"the target has no {reason}\n" in onnxcut.refuses(model, "--target", chip, status=1)
    else:
        assert op_types(onnxcut.apply(model, "--target", chip)) == op_types(model)


@pytest.mark.parametrize(
    ("version", "left", "opset"),
    [(None, [], 17), ("8.6.1", [], 17), (10, ["Mish"], 20), (10.3, ["Mish"], 20), ("10.10", ["Mish", "CumSum"], 20)],
)
def test_a_later_release_allows_more(onnxcut, version, left, opset):
    model = parse("g (float[4] x) => (float[4] y) <int64 axis = {0}> { m = Mish(x) y = CumSum(m, axis) }", 20)
    result = onnxcut.apply(model, "--target", "tensorrt", *(["--set", f"version={version}"] if version else []))
    assert [op for op in op_types(result) if op in ("Mish", "CumSum")] == left
    assert result.opset_import[0].version == opset
    assert_same_results(model, result)


@pytest.mark.parametrize(
    ("target", "version", "message"), [("tensorrt", "ten", "written like 10.3"), ("tflite", 2, "same for every")]
)
def test_a_version_must_mean_something(onnxcut, target, version, message):
    assert message in onnxcut.refuses(SINE, "--target", target, "--set", f"version={version}")


def test_a_mode_is_lowered_before_the_opset_that_lacks_it(onnxcut):
    graph = 'g (float[4] x) => (float[7] y) <int64[2] pads = {1, 2}> { y = Pad<mode="wrap">(x, pads) }'
    assert_same_results(parse(graph, 19), onnxcut.apply(parse(graph, 19), "--target", "tensorrt"))


def test_a_target_without_static_shapes_keeps_a_free_batch(onnxcut):
    model = parse("g (float[n,4] x) => (float[n,4] y) { y = Mish(x) }", 18)
    result = onnxcut.apply(model, "--target", "tensorrt")
    assert result.graph.input == model.graph.input and "Mish" not in op_types(result)
    assert_same_results(model, result)
    assert "fixed inputs" in onnxcut.refuses(model, "--target", "tflite", status=1)
    selection = "g (float[n] x) => (int64[1,k] y) { y = NonZero(x) }"
    assert "fixed inputs" in onnxcut.refuses(selection, "--target", "tensorrt", status=1)


def test_a_graph_that_folds_away_keeps_a_node(onnxcut):
    assert op_types(onnxcut.apply("g (float[4] x) => (int64[1] y) { y = Shape(x) }", "--target", "mnn")) == ["Identity"]


def test_one_operator_may_have_a_lower_rank(onnxcut):
    chip = write(onnxcut, {"extends": "onnxruntime", "ops": {"Sin": {"max_rank": 1}}})
    assert op_types(onnxcut.apply(SINE.replace("[4]", "[2,2]"), "--target", chip)) == [
        "Reshape",
        "Sin",
        "Reshape",
        "Relu",
    ]


@pytest.mark.parametrize(
    ("key", "is_legal"), [("acme.Op", 1), ("acme.*", 1), ("*.Op", 1), ("other.Op", 0), ("acme.Of", 0)]
)
def test_a_vendors_operator_goes_by_its_domain(onnxcut, key, is_legal):
    model = onnxcut.save(
        '<ir_version: 8, opset_import: ["" : 17, "acme" : 1]> g (float[4] x) => (float[4] y) { y = acme.Op(x) }'
    )
    chip = write(onnxcut, {"static_shapes": False, "ops": {key: {}}})
    assert bool(onnxcut("inspect", model, "--target", chip, "--json").json["obstacles"]) != is_legal


def test_a_target_extends_a_file_beside_it(onnxcut):
    write(onnxcut, {"ops": {"Sin": {}, "Relu": {}, "Cos": {}}}, "chips/base.json")
    less = write(onnxcut, {"extends": "base.json", "ops": {"Sin": False}}, "chips/less.json")
    message = onnxcut.refuses(SINE, "--target", less, status=1)
    assert "no Sin" in message and message.count("has no") == 1


def test_a_file_as_people_save_it(onnxcut):
    text = '\ufeff{\r\n // my chip\r\n "extends": "NPU", "ops": {"gelu": false, "ai.onnx.Erf": true}, "workarounds": "Widen_Indices"}'
    model = parse("g (float[4] x) => (float[4] y) { y = Gelu(x) }", 20)
    result = onnxcut.apply(model, "--target", write(onnxcut, text, "My ${chip}.JSON"))
    assert "Erf" in op_types(result)
    assert_same_results(model, result)


BAD_TARGETS = [
    ({"extends": "npu", "max_rnak": 4}, "unknown key 'max_rnak'; did you mean 'max_rank'"),
    ({"extends": "npu", "max_rank": 0}, "'max_rank': must be at least 1"),
    ({"extends": "npu", "max_opset": 9}, "'max_opset': must be at least 11"),
    ({"ops": {"Conv2D": {}}}, "'ops': 'Conv2D': there is no such standard operator; did you mean 'Conv'"),
    ({"ops": {"Conv": {"max_k": 4}}}, "'ops': 'Conv': unknown key 'max_k'"),
    ({"ops": {"TopK": {"stable": "no"}}}, "'stable': takes true or false"),
    ({"ops": {"Conv": {"forms": {}}}}, "'forms' takes a list"),
    ({"ops": {"Conv": {"forms": [{"inputs": [{"rank": 4}]}]}}}, "unknown key 'rank'; did you mean 'ranks'"),
    ({"extends": "npu", "releases": {"2": {"ops": {"Conv2D": {}}}}}, "'releases': '2': 'ops': 'Conv2D'"),
    ({"ops": {"Conv": 1}}, "takes {} or its limits"),
    ({"ops": ["Conv"]}, "'ops': takes an object"),
    ({"extends": "npu", "workarounds": ["widen_index"]}, "did you mean 'widen_indices'"),
    ({"version": 2, "anything": 1}, "newer than this onnxcut"),
    ({"steps": []}, "this is a recipe"),
    ([], "expected an object"),
]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        *BAD_TARGETS,
        ({"extends": "npu", "types": ["flaot16"]}, "did you mean 'float16'"),
        ({"ops": {"Conv": {}, "conv": {}}}, "Conv is listed twice"),
        ({"extends": "npv"}, "'extends': there is no target 'npv'; did you mean 'npu'"),
        ({"extends": "chip.json"}, "does one extend itself?"),
        ({"name": "empty"}, "'ops' is missing"),
        ('{"ops": {', "line 1"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_key(onnxcut, target, message):
    error = onnxcut.refuses(SINE, "--target", write(onnxcut, target))
    assert "chip.json" in error and message in error


def test_the_schema_is_current_and_takes_what_onnxcut_takes(onnxcut):
    schema = onnxcut("list", "targets", "--schema")
    assert (ROOT / "recipes/target.schema.json").read_text() == schema.stdout, "run scripts/generate_reference.sh"
    jsonschema.Draft7Validator.check_schema(schema.json)
    validator = jsonschema.Draft7Validator(schema.json)
    for path in [MY_CHIP, *(ROOT / "recipes/targets").glob("*.json")]:
        validator.validate(json.loads(path.read_text()))
    assert not any(validator.is_valid(target) for target, _ in BAD_TARGETS)


def test_a_built_in_target_is_a_file_like_any_other(onnxcut):
    names = [row["name"] for row in onnxcut("list", "targets", "--json").json["targets"]]
    assert names == sorted(path.stem for path in (ROOT / "recipes/targets").glob("*.json"))
    copy = write(onnxcut, onnxcut("list", "targets", "--show", "tflite").stdout)
    model = nms(0.5)[0]
    results = [onnxcut.apply(model, "--target", target, "--no-verify") for target in (copy, "tflite")]
    assert results[0].graph == results[1].graph


def test_skip_takes_a_lowerings_name(onnxcut):
    model, feeds = top_k((4000,), 4000)
    assert "ScatterElements" in op_types(onnxcut.apply(model, "--target", "tensorrt", "--no-verify"))
    result = onnxcut.apply(model, "--target", "tensorrt", "--no-verify", "--skip", "split_top_k_by_scatter")
    assert "ScatterElements" not in op_types(result)
    assert_same_results(model, result, feeds)
    assert "break ties" in onnxcut.refuses(model, "--target", "openvino", "--skip", "break_ties_by_index", status=1)


@pytest.mark.parametrize("target", ["openvino", "tflite"])
def test_a_result_of_0_2_0_is_not_corrected_twice(onnxcut, target):
    """That version knew a corrected node by its name."""
    stored = onnx.load(ROOT / f"tests/models/0.2.0/nms_for_{target}.onnx")
    again = onnxcut.apply(stored, "--recipe", target, "--no-simplify", "--no-verify")
    assert op_counts(again) == op_counts(stored)
    thresholds = [
        constant(model, node.input[3])
        for model in (stored, again)
        for node in model.graph.node
        if node.op_type == "NonMaxSuppression"
    ]
    assert thresholds == [np.nextafter(np.float32(0.5), np.float32(1))] * 2
    feeds = nms(0.5, 12, 5)[1]
    np.testing.assert_equal(run(again, feeds), run(stored, feeds))


def test_an_illegal_constant_expression_is_stored_whatever_its_size(onnxcut):
    model = parse(
        """g (float[300,300] x) => (float[300,300] y) <int64 zero = {0}, int64 one = {1}, int64 n = {300}, int64[2] column = {300,1}> {
          r = Range(zero, n, one)  c = Reshape(r, column)  d = Sub(r, c)  mask = Cast<to=1>(d)  y = Add(x, mask) }"""
    )
    assert "Cast" in op_types(onnxcut.apply(model))
    result = onnxcut.apply(model, "--target", "ncnn")
    assert op_types(result) == ["Add"]
    assert_same_results(model, result)


def test_an_obstacle_names_the_operator_whose_lowering_made_it(onnxcut):
    model = "g (float[1,2,4,4] x, float[1,3,3,2] grid) => (float[1,2,3,3] y) { y = GridSample(x, grid) }"
    assert "which lowering GridSample needs" in onnxcut.refuses(model, "--target", "rknn", status=1)
