"""`onnxcut inspect`, and how odd names come out of it and of `compare`."""

import os
import pty
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from support import ROOT, op_types, parse, shapes

MASK_RCNN = ROOT / "examples/d2_mask_rcnn.onnx"
FILTER = """g (float[batch,3,4,4] image) => (float[n] kept, float[batch,2,4,4] plain) {
    [conv] logits = Conv(image, w)
    [squash] scores = Sigmoid(logits)
    mask = Greater(scores, least)
    [filter] where = NonZero(mask)
    rows = Transpose(where)
    kept = GatherND(scores, rows)
    plain = Relu(logits) }"""


def filtering(text=FILTER):
    return parse(text, w=np.ones((2, 3, 1, 1), np.float32), least=np.float32(0.3))


def paste(onnxcut, command):
    environment = os.environ | {"PATH": f"{onnxcut.binary.parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-c", command + " -o cut.onnx"], cwd=onnxcut.folder, env=environment, check=True)
    return onnx.load(onnxcut.folder / "cut.onnx")


def test_contents_and_causes(onnxcut):
    report = onnxcut("inspect", onnxcut.save(filtering()), "--json").json
    assert report["inputs"] == [{"name": "image", "type": "float32", "shape": ["batch", 3, 4, 4]}]
    assert (report["opsets"], report["weights"], report["operators"]) == ({"": 17}, {"tensors": 2, "bytes": 28}, 7)
    assert report["operators_by_type"]["NonZero"] == 1
    batch, count = report["dimensions"]
    assert (batch["cause"], batch["tensor"], batch["reaches"]) == ("input", "image", ["kept", "plain"])
    assert (count["cause"], count["node"]["name"], count["sizes"]) == ("data", "filter", ["kept"])
    assert report["outputs"][0]["shape"] == [count["name"]] and count["reaches"] == ["kept"]
    assert [(setting["kind"], setting["value"]) for setting in report["settings"]] == [("score_threshold", 0.3)]
    assert [tensor["name"] for tensor in report["cut"]["tensors"]] == ["scores", "plain"]
    fixed = onnxcut("inspect", onnxcut.save(filtering(FILTER.replace("batch", "2"))), "--json").json
    assert [dimension["bound"] for dimension in fixed["dimensions"]] == [64]


def test_long_arithmetic_on_sizes_is_not_taken_for_data(onnxcut):
    chain = " ".join(f"a{i} = Sqrt(s{i}) s{i + 1} = Mul(a{i}, a{i})" for i in range(10))
    path = onnxcut.save(f"""g (float[n] x) => (float[?] y) {{
        size = Shape(x) s0 = Cast<to = 1>(size) {chain} times = Cast<to = 7>(s10) y = Tile(x, times) }}""")
    assert {dimension["cause"] for dimension in onnxcut("inspect", path, "--json").json["dimensions"]} == {"input"}
    assert "--static" not in onnxcut(path, "--dry-run").stdout


@pytest.mark.parametrize("target", ["tflite", "npu"])
def test_the_loop_that_pastes_masks_is_dealt_with(onnxcut, target):
    source = ROOT / "tests/models/tv_mask_rcnn.onnx"
    obstacles = onnxcut("inspect", source, "--target", target, "--json").json["obstacles"]
    assert {item["lowered"] for item in obstacles if item["nodes"][0]["op_type"] == "Loop"} == {True}
    assert "Loop" not in op_types(onnxcut.apply(source, "--target", target, "--no-verify"))


def test_custom_operators_and_conflicts_are_pointed_out(onnxcut):
    text = '<ir_version: 8, opset_import: ["" : 17, "acme" : 1]> g (float[2] x) => (float[2] y) { y = acme.Op(x) }'
    assert onnxcut("inspect", onnxcut.save(text), "--json").json["custom_operators"] == {"acme.Op": 1}
    clash = "g (float[2] x, float[3] y) => (float[2] z) { [sum] z = Add(x, y) }"
    assert "'sum'" in onnxcut("inspect", onnxcut.save(clash), "--json").json["conflict"]


def test_find(onnxcut):
    path = onnxcut.save(filtering())
    matches = onnxcut("inspect", path, "--find", "^logits$|NonZero", "--json").json["matches"]
    (tensor,), (node,) = matches["tensors"], matches["nodes"]
    assert (tensor["shape"], tensor["producer"]["name"]) == (["batch", 2, 4, 4], "conv")
    assert [reader["op_type"] for reader in tensor["readers"]] == ["Sigmoid", "Relu"]
    assert (node["name"], node["inputs"][0]["name"], node["outputs"][0]["shape"]) == ("filter", "mask", [4, "n1"])
    assert "read by  Sigmoid 'squash'" in onnxcut("inspect", path, "--find", "logits").stdout
    assert "not a regular expression" in onnxcut("inspect", path, "--find", "(", status=2).stderr


def test_a_mask_rcnn_tells_its_settings_and_where_to_cut(onnxcut):
    report = onnxcut("inspect", MASK_RCNN, "--json", "--draw", "tail.dot").json
    assert [(setting["kind"], setting["value"]) for setting in report["settings"]] == [
        ("limit", 1000),
        ("size_threshold", 0),
        ("iou_threshold", 0.7),
        ("limit", 1000),
        ("score_threshold", 0.05),
        ("iou_threshold", 0.5),
        ("limit", 100),
    ]
    assert {dimension["cause"] for dimension in report["dimensions"]} == {"data"}
    head = paste(onnxcut, report["cut"]["command"])
    assert not {"NonZero", "If"} & set(op_types(head))
    assert list(shapes(head.graph.output).values()) == [tensor["shape"] for tensor in report["cut"]["tensors"]]
    drawing = (onnxcut.folder / "tail.dot").read_text()
    assert drawing.count("label=") < 30 and "RoiAlign ×4" in drawing and "color=red, penwidth=4" in drawing


def test_the_cut_goes_before_the_slices_for_each_class(onnxcut):
    chains = "".join(
        f"s{c} = Gather<axis=1>(scores, c{c}) m{c} = Greater(s{c}, least) k{c} = Compress(s{c}, m{c}) "
        for c in range(5)
    )
    text = f"""g (float[9,3] x) => (float[n] y) {{
        h = MatMul(x, w) scores = Softmax(h) {chains} y = Concat<axis=0>(k0, k1, k2, k3, k4) }}"""
    classes = {f"c{c}": np.int64(c) for c in range(5)}
    model = parse(text, w=np.ones((3, 5), np.float32), least=np.float32(0.1), **classes)
    assert onnxcut("inspect", onnxcut.save(model), "--json").json["cut"]["command"].endswith("--outputs scores")


def test_a_score_packed_beside_boxes_is_no_box_side(onnxcut):
    text = """g (float[9,4] a, float[9,2] b) => (int64[1,n] y) {
        boxes = Sub(a, least) scores = Sigmoid(b) packed = Concat<axis=1>(boxes, scores)
        last = Gather<axis=1>(packed, five) mask = Greater(last, least) y = NonZero(mask) }"""
    model = parse(text, least=np.float32(0.25), five=np.int64(5))
    assert onnxcut("inspect", onnxcut.save(model), "--json").json["settings"][0]["meaning"] == "value > 0.25"


CUSTOM_TAIL = """<ir_version: 8, opset_import: ["" : 17, "acme" : 1]>
    g (float[n,6] x) => (int64[m] y) { a = Floor(x) b = NonZero(a) y = acme.Op(b) }"""


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        (ROOT / "tests/models/tv_fcos.onnx", ["set_shape", "include", "simplify"]),
        (CUSTOM_TAIL, ["set_shape", "cut", "simplify"]),
        ("g (float[2] x) => (float[2] y) { y = Relu(x) }", ["simplify"]),
    ],
    ids=["detector", "only a cut helps", "static"],
)
def test_the_suggested_recipe_runs_as_it_stands(onnxcut, model, steps):
    suggestion = onnxcut("inspect", onnxcut.save(model), "--suggest")
    assert [step["step"] for step in suggestion.json["steps"]] == steps
    (onnxcut.folder / "fix.json").write_text(suggestion.stdout)
    result = onnxcut.apply(model, "--recipe", "fix.json", "--no-verify")
    assert all(isinstance(size, int) for shape in shapes(result.graph.output).values() for size in shape)


def test_graphviz_is_started_without_a_shell(onnxcut, monkeypatch):
    path, tools = onnxcut.save(filtering()), onnxcut.folder / "bin"
    tools.mkdir()
    monkeypatch.setenv("PATH", str(tools))
    assert "install Graphviz" in onnxcut("inspect", path, "--draw", "a.svg", status=1).stderr
    (tools / "dot").write_text(f"#!{sys.executable}\nimport sys\nprint(sys.argv[1:], sys.stdin.read()[:7])")
    (tools / "dot").chmod(0o755)
    onnxcut("inspect", path, "--draw", "$(x) y.PNG")
    assert (onnxcut.folder / "$(x) y.PNG").read_text() == "['-Tpng'] digraph\n"
    (tools / "dot").write_text(f"#!{sys.executable}\nprint('half')\nraise SystemExit('broken')")
    assert "broken" in onnxcut("inspect", path, "--draw", "a.svg", status=1).stderr
    assert not (onnxcut.folder / "a.svg").exists()
    assert "must end in" in onnxcut("inspect", path, "--draw", path, status=2).stderr


ODD = ["\x1b[31m\n", '-it\'s "$(x)" ${y}', "<b>&amp;\\N]é"]


def oddly_named(name):
    model = filtering()
    for node in model.graph.node:
        node.name = name
        node.input[:] = [name if value == "scores" else value for value in node.input]
        node.output[:] = [name if value == "scores" else value for value in node.output]
    return model


@pytest.mark.parametrize("name", ODD)
def test_odd_names_stay_text(onnxcut, name):
    path = onnxcut.save(oddly_named(name), "it's a model.onnx")
    report = onnxcut("inspect", path, "--json", "--draw", "a.dot").json
    assert report["cut"]["tensors"][0]["name"] == name
    assert paste(onnxcut, report["cut"]["command"]).graph.output[0].name == name
    drawing = (onnxcut.folder / "a.dot").read_text()
    assert "<b>&amp;" not in drawing
    other = oddly_named(name)
    other.graph.node[1].op_type = "Tanh"
    texts = [onnxcut("inspect", path, *flags).stdout for flags in ([], ["--find", "."])]
    for text in (*texts, drawing, onnxcut("compare", path, onnxcut.save(other), status=1).stdout):
        assert "\x1b" not in text


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is optional")
@pytest.mark.parametrize("name", ODD[1:])
def test_odd_names_stay_text_in_svg(onnxcut, name):
    onnxcut("inspect", onnxcut.save(oddly_named(name)), "--draw", "a.svg")
    assert name in [text.strip() for text in ElementTree.parse(onnxcut.folder / "a.svg").getroot().itertext()]


@pytest.mark.parametrize("command", [["inspect", "model.onnx"], ["compare", "model.onnx", "model.onnx"]])
def test_colour_only_on_a_terminal(onnxcut, command):
    onnxcut.save(filtering())

    def on_terminal(**variables):
        reader, writer = pty.openpty()
        environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
        subprocess.run([onnxcut.binary, *command], stdout=writer, cwd=onnxcut.folder, env=environment, check=True)
        text = os.read(reader, 1 << 16)
        for end in (reader, writer):
            os.close(end)
        return text

    assert b"\x1b[1m" in on_terminal()
    assert b"\x1b" not in on_terminal(NO_COLOR="1") and "\x1b" not in onnxcut(*command).stdout
