"""Cutting and splitting."""

import numpy as np
import onnx
import pytest
from support import ROOT, op_types, parse, random_feeds, run, scene_feeds, shapes

DIAMOND = """g (float[n,4] x, float[n,4] z) => (float[n,4] y, float[n,4] w) {
    [first] a = Relu(x)
    b = Neg(a)
    c = Abs(a)
    d = Mul(b, c)
    y = Add(d, z)
    w = Exp(c)
}"""
CUSTOM = """<ir_version: 8, opset_import: ["" : 17, "acme" : 1]>
g (float[1,4] x) => (float[1,4] y) { a = acme.Magic(x) b = Relu(a) y = Neg(b) }"""
SHARED = ROOT.parent / "shared/detectors"
DETECTORS = sorted(SHARED.glob("*.onnx")) or sorted((ROOT / "tests/models").glob("*.onnx"))


def tapped(model, names, feeds):
    """What the original holds in these tensors."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in shapes(model.graph.output))
    return run(copy, feeds)


def test_outputs_drop_what_is_no_longer_needed(onnxcut):
    model = parse(DIAMOND)
    result = onnxcut.apply(model, "--outputs", "c", "first")
    assert shapes(result.graph.input) == {"x": ["n", 4]}
    assert shapes(result.graph.output) == {"c": ["n", 4], "a": ["n", 4]}
    assert "Dropped 1 input" in onnxcut.last.stdout
    feeds = random_feeds(model, 0)
    np.testing.assert_array_equal(run(result, feeds)["a"], np.maximum(feeds["x"], 0))


def test_inputs(onnxcut):
    result = onnxcut.apply(DIAMOND, "--inputs", "c", "b", "--outputs", "d")
    assert (list(shapes(result.graph.input)), op_types(result)) == (["c", "b"], ["Mul"])
    assert run(result, {"b": np.full((1, 4), 2, "f"), "c": np.full((1, 4), 3, "f")})["d"].tolist() == [[6] * 4]


def test_a_cut_that_needs_more_inputs_says_which(onnxcut):
    error = onnxcut.refuses(DIAMOND, "--inputs", "b", "--outputs", "y", status=1)
    assert "needs more inputs: 'c', 'z'" in error
    onnxcut.apply(DIAMOND, "--inputs", "b", "c", "z", "--outputs", "y")
    assert "nothing given leads to 'w'" in onnxcut.refuses(DIAMOND, "--inputs", "d", "z", status=1)


def test_a_known_size_is_no_reason_to_need_an_input(onnxcut):
    text = "g (float[n,6] x) => (float[n,6] y) <int64 one = {1}> { a = Relu(x) s = Shape(x) k = Gather(s, one) f = Cast<to=1>(k) y = Div(a, f) }"
    assert run(onnxcut.apply(text, "--inputs", "a"), {"a": np.full((1, 6), 12, "f")})["y"].tolist() == [[2] * 6]


def test_a_data_dependent_size_becomes_a_named_dimension(onnxcut):
    text = "g (float[5] x) => (int64[1,k] y) { i = NonZero(x) j = Abs(i) y = Mul(i, j) }"
    result = onnxcut.apply(text, "--inputs", "i", "j")
    assert shapes(result.graph.input) == {"i": [1, "i_dim1"], "j": [1, "i_dim1"]}


def test_one_output_of_a_node_can_be_cut(onnxcut):
    text = "g (float[4] x) => (float[2] y) { a, b = Split(x) y = Sub(a, b) }"
    result = onnxcut.apply(text, "--inputs", "a", "x")
    assert run(result, {"a": np.float32([10, 20]), "x": np.float32([1, 2, 3, 4])})["y"].tolist() == [7, 16]


def test_a_branch_keeps_what_it_captures(onnxcut):
    text = """g (float[2] x, bool c) => (float[2] y) {
        a = Relu(x)
        b = Neg(x)
        r = If(c) <then_branch = t () => (float[2] p) { p = Abs(b) }, else_branch = e () => (float[2] q) { q = Add(a, b) }>
        y = Exp(r)
    }"""
    feeds = {"x": np.float32([1, -2]), "c": np.array(False)}
    assert run(onnxcut.apply(text, "--outputs", "r"), feeds)["r"].tolist() == [0, 2]
    assert "needs more inputs: 'b'" in onnxcut.refuses(text, "--inputs", "a", "c", status=1)
    assert "lies inside the If" in onnxcut.refuses(text, "--outputs", "p")


def test_unknown_names_get_the_nearest(onnxcut):
    assert "did you mean 'first'" in onnxcut.refuses(DIAMOND, "--outputs", "frist")
    assert "no tensor matches 're:^q'" in onnxcut.refuses(DIAMOND, "--outputs", "re:^q")
    assert "not a regular expression" in onnxcut.refuses(DIAMOND, "--outputs", "re:(")


def test_types_after_a_custom_operator(onnxcut):
    assert "--tensor-type b:float32" in onnxcut.refuses(CUSTOM, "--outputs", "b", status=1)
    assert shapes(onnxcut.apply(CUSTOM, "--outputs", "b", "--tensor-type", "b:float32:1,k").graph.output) == {
        "b": [1, "k"]
    }
    assert shapes(onnxcut.apply(CUSTOM, "--inputs", "b", "--tensor-type", "a:float32:1,4").graph.input) == {"b": [1, 4]}
    declared = parse(CUSTOM)
    declared.graph.value_info.append(onnx.helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, [1, 4]))
    assert shapes(onnxcut.apply(declared, "--outputs", "b").graph.output) == {"b": [1, 4]}


def test_a_stale_declaration_is_not_believed(onnxcut):
    model = parse(DIAMOND)
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [7, 7]))
    assert shapes(onnxcut.apply(model, "--outputs", "b").graph.output) == {"b": ["n", 4]}


def test_add_and_remove_outputs(onnxcut):
    model = parse(DIAMOND)
    steps = [{"step": "add_outputs", "outputs": ["b", "w"]}, {"step": "remove_outputs", "outputs": "y"}]
    result = onnxcut.apply(model, steps=steps)
    feeds = random_feeds(model, 0)
    actual, expected = run(result, feeds), tapped(model, ["b"], feeds)
    assert list(actual) == ["w", "b"]
    for name, value in actual.items():
        np.testing.assert_array_equal(value, expected[name])
    assert "'b' is no output" in onnxcut.refuses(model, steps=[{"step": "remove_outputs", "outputs": ["y", "b"]}])
    assert "no output would be left" in onnxcut.refuses(
        model, steps=[{"step": "remove_outputs", "outputs": "re:."}], status=1
    )
    assert "'outputs': no tensor" in onnxcut.refuses(model, steps=[{"step": "add_outputs", "outputs": "nothing"}])
    assert "give 'outputs' or 'inputs'" in onnxcut.refuses(model, steps=[{"step": "cut"}])


def backbone_tensor(model):
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    return convolutions[len(convolutions) // 4].output[0]


@pytest.mark.parametrize("path", DETECTORS, ids=lambda path: path.stem)
def test_detectors_can_be_cut(onnxcut, path):
    model = onnx.load(path)
    mask = next(node.input[0] for node in model.graph.node if node.op_type == "NonZero")
    feeds = scene_feeds(model)
    expected = tapped(model, [mask, backbone_tensor(model)], feeds)
    for name in (mask, backbone_tensor(model)):
        result = onnxcut.apply(path, "--outputs", name)
        assert "NonZero" not in op_types(result)
        np.testing.assert_allclose(run(result, feeds)[name], expected[name], rtol=1e-4, atol=1e-4, strict=True)


def run_parts(folder, stem, feeds):
    parts = [onnx.load(folder / f"{stem}.{part}.onnx") for part in ("head", "tail")]
    for part in parts:
        onnx.checker.check_model(part, full_check=True)
    from_head = run(parts[0], feeds)
    return parts, from_head | run(parts[1], feeds | from_head)


def test_split_finds_what_else_crosses(onnxcut):
    model = parse(DIAMOND)
    report = onnxcut("split", onnxcut.save(model), "--at", "b", "-o", "new/parts", "--json", "--verify").json
    assert report["head"]["verification"]["verified"] and report["tail"]["verification"]["verified"]
    assert report["also_crossing"] == ["a"]
    feeds = random_feeds(model, 0)
    (head, tail), actual = run_parts(onnxcut.folder / "new/parts", "model", feeds)
    assert (list(shapes(head.graph.output)), list(shapes(tail.graph.input))) == (["b", "a"], ["b", "a", "z"])
    assert sorted(op_types(head) + op_types(tail)) == sorted(op_types(model))
    for name, value in run(model, feeds).items():
        np.testing.assert_array_equal(actual[name], value)


def test_split_leaves_finished_outputs_and_random_numbers_in_the_head(onnxcut):
    text = """g (float[3] x) => (float[3] a, float[3] y) {
        r = RandomUniform<shape = [3]>()
        a = Add(x, r)
        b = Neg(a)
        y = Add(b, r)
    }"""
    onnxcut("split", onnxcut.save(text), "--at", "b")
    (_, tail), actual = run_parts(onnxcut.folder, "model", {"x": np.float32([1, 2, 3])})
    assert op_types(tail) == ["Add"]
    np.testing.assert_allclose(actual["y"], [-1, -2, -3], atol=1e-5)
    assert "a" in actual


@pytest.mark.parametrize("stem", ["tv_fcos", "tv_mask_rcnn"])
def test_split_detectors(onnxcut, stem):
    path = ROOT / f"tests/models/{stem}.onnx"
    model = onnx.load(path)
    onnxcut("split", path, "--at", backbone_tensor(model), "-o", ".")
    feeds = scene_feeds(model)
    _, actual = run_parts(onnxcut.folder, stem, feeds)
    for name, value in run(model, feeds).items():
        assert value.size > 0
        np.testing.assert_allclose(actual[name], value, rtol=1e-3, atol=1e-3)


def test_split_errors_write_nothing(onnxcut):
    source = onnxcut.save(DIAMOND)
    assert "nothing comes after" in onnxcut("split", source, "--at", "y", "w", status=1).stderr
    assert "nothing comes before" in onnxcut("split", source, "--at", "x", status=1).stderr
    assert "did you mean 'first'" in onnxcut("split", source, "--at", "frist", status=2).stderr
    assert "--input-shape" in onnxcut("split", source, status=1).stderr
    onnxcut("split", source, "--at", "b", "--dry-run")
    (onnxcut.folder / "model.tail.onnx").mkdir()
    onnxcut("split", source, "--at", "b", status=2)
    assert sorted(path.name for path in onnxcut.folder.iterdir()) == ["model.onnx", "model.tail.onnx"]
