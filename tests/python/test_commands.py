"""The package as it is installed, with its own copies of all libraries."""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxcut
import pytest
from support import ROOT, assert_same_results, op_types, parse, shapes

MODEL = parse(
    "g (float[n,2] x) => (float[n,2] y) { a = Identity(x) k = Sqrt(w) b = Mul(a, k) y = Tanh(b) }", w=np.float32([4, 9])
)
DETECTOR = ROOT / "examples/d2_mask_rcnn.onnx"
PACKAGE = Path(onnxcut.__file__).parent


def test_a_model_comes_back_in_the_form_that_it_came_in(tmp_path):
    before = MODEL.SerializeToString()
    (path := tmp_path / "módel.onnx").write_bytes(before)
    result = onnxcut.simplify(MODEL)
    assert op_types(result) == ["Mul", "Tanh"]
    assert_same_results(MODEL, result)
    assert onnx.ModelProto.FromString(onnxcut.simplify(before)) == result
    assert onnxcut.simplify(path).to_proto() == onnxcut.simplify(str(path)).to_proto() == result
    assert onnxcut.simplify(handle := onnxcut.load(path)).to_proto() == result
    assert (MODEL.SerializeToString(), path.read_bytes(), len(handle.graph.nodes)) == (before, before, 4)
    assert list(tmp_path.iterdir()) == [path]


def test_it_writes_and_reports_what_the_command_does(tmp_path):
    report = onnxcut.run(DETECTOR, tmp_path / "ours.onnx", exact=True).report
    command = [sys.executable, "-m", "onnxcut", DETECTOR, "-o", tmp_path / "its.onnx", "--exact", "--json"]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (tmp_path / "ours.onnx").read_bytes() == (tmp_path / "its.onnx").read_bytes()
    assert report.keys() == printed.keys()
    assert report["before"] == printed["before"]
    assert "ours.onnx" in str(report)


def test_a_file_may_be_written_to_while_its_model_lives(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(DETECTOR.read_bytes())
    own, lazy = onnxcut.load(path), onnxcut.load(path, lazy=True)
    with path.open("wb") as file:
        for use in (lazy.to_bytes, lazy.graph.initializers[0].to_numpy, lambda: onnxcut.simplify(lazy)):
            with pytest.raises(onnxcut.InputError, match="has been written to"):
                use()
        file.write(own.to_bytes())
    lazy = onnxcut.load(path, lazy=True)
    lazy.save(path)
    assert lazy.to_bytes() == own.to_bytes()


def test_options_are_the_flags():
    assert op_types(onnxcut.cut(MODEL, outputs="b")) == ["Mul"]
    assert op_types(onnxcut.cut(MODEL, inputs=["b"])) == ["Tanh"]
    assert op_types(onnxcut.cut(MODEL, outputs="b", simplify=False)) == ["Identity", "Sqrt", "Mul"]
    assert shapes(onnxcut.simplify(MODEL, dims={"n": 5}).graph.output) == {"y": [5, 2]}
    assert shapes(onnxcut.simplify(MODEL, input_shapes={"x": ("rows", 2)}).graph.input) == {"x": ["rows", 2]}
    assert shapes(onnxcut.simplify(MODEL, input_shapes=np.array([7, 2])).graph.input) == {"x": [7, 2]}
    assert onnxcut.simplify(MODEL, opset=19).opset_import[0].version == 19


def test_a_recipe_may_be_a_dict_a_list_or_a_file(tmp_path):
    recipe = {"version": 1, "params": {"end": "a"}, "steps": [{"step": "cut", "outputs": "${end}"}]}
    (tmp_path / "recipe.json").write_text(json.dumps(recipe))
    for given in (recipe, tmp_path / "recipe.json"):
        assert op_types(onnxcut.run_recipe(MODEL, given, params={"end": "b"})) == ["Mul"]
    assert op_types(onnxcut.run_recipe(MODEL, [{"step": "cut", "inputs": ["b"]}])) == ["Tanh"]
    assert op_types(onnxcut.run_recipe(MODEL, {"step": "cut", "inputs": ["b"]})) == ["Tanh"]


def test_a_detector_is_made_static():
    model = onnxcut.make_static(ROOT / "tests/models/tv_retinanet.onnx")
    assert all(isinstance(size, int) for output in model.graph.outputs for size in output.shape)
    assert [output.name for output in model.graph.outputs] == ["boxes", "scores", "labels", "num_detections"]
    assert "NonZero" not in {node.op_type for node in model.graph.nodes}


def test_inspect():
    assert "NonZero" in str(onnxcut.inspect(DETECTOR))
    assert "Tanh" in json.dumps(onnxcut.inspect(MODEL, find="^y$"))
    assert str(onnxcut.inspect(DETECTOR, target="tflite")).startswith("--target tflite")
    assert repr(onnxcut.load(MODEL)) == "<Model of opset 17, from 'x' to 'y'>"


def test_compare():
    other = onnxcut.load(MODEL)
    other.graph.tensor("w").set_numpy(np.float32([4, 16]))
    assert onnxcut.compare(MODEL, onnxcut.simplify(MODEL))
    assert not onnxcut.compare(MODEL, other)
    x = np.float32([[0.25, 0]])
    assert onnxcut.compare(MODEL, other, data={"x": x})
    assert onnxcut.compare(MODEL, data={"x": x}, expect={"y": np.tanh(2 * x)})
    assert not onnxcut.compare(MODEL, data={"x": x}, expect={"y": x})
    assert onnxcut.compare(MODEL, data=x, expect=np.tanh(2 * x))
    assert not onnxcut.compare(MODEL, other, data=[x, x + 1])


def test_verification_takes_arrays():
    assert "verif" in str(onnxcut.run(MODEL, data={"x": np.float32([[1, 2]])}).report).lower()
    with pytest.raises(onnxcut.InputError):
        onnxcut.simplify(MODEL, data={"x": np.float32([[1, 2, 3]])})


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: onnxcut.simplify("missing.onnx"), onnxcut.InputError, "missing.onnx"),
        (lambda: onnxcut.simplify(b"<html>"), onnxcut.InputError, "HTML page"),
        (lambda: onnxcut.simplify(MODEL.graph), TypeError, "not GraphProto"),
        (lambda: onnxcut.simplify(MODEL, input_shape={}), TypeError, "no option 'input_shape'"),
        (lambda: onnxcut.cut(MODEL), onnxcut.InputError, "needs outputs"),
        (lambda: onnxcut.cut(MODEL, outputs="nowhere"), onnxcut.Error, "nowhere"),
        (lambda: onnxcut.run_recipe(MODEL, [{"step": "cat"}]), onnxcut.InputError, "'cut'"),
        (lambda: onnxcut.compare(MODEL), onnxcut.InputError, "second model"),
    ],
)
def test_errors_are_exceptions(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_file_names_need_not_be_utf8(tmp_path):
    model, data, expected, output = (tmp_path / os.fsdecode(b"\xe9" + end) for end in b".onnx .npy y.npy 2".split())
    onnx.save(MODEL, model)
    np.save(data, np.float32([[0.25, 0]]))
    np.save(expected, np.tanh(np.float32([[0.5, 0]])))
    onnxcut.simplify(model, output, data=data)
    assert onnxcut.compare(output, data=data, expect=expected)


@pytest.mark.parametrize("order", ["onnxcut, onnx, onnxruntime", "onnxruntime, onnx, onnxcut"])
@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_it_lives_beside_other_packages(order, scope):
    if scope == "RTLD_GLOBAL" and (PACKAGE / "lib/libonnx.so").exists():
        pytest.skip("only a static build hides its symbols; `make accept-packages` runs this on the wheel")
    program = f"""
import os, sys
sys.setdlopenflags(os.RTLD_NOW | os.{scope})
import {order}
model = onnxcut.simplify(onnx.load({str(DETECTOR)!r}), opset=17)
onnx.checker.check_model(model, full_check=True)
onnxruntime.InferenceSession(model.SerializeToString())
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_it_loads_no_library_of_the_build_environment():
    for binary in [PACKAGE / "bin/onnxcut", *PACKAGE.glob("_core*.so")]:
        assert str(ROOT / ".env") not in subprocess.run(["ldd", binary], capture_output=True, text=True).stdout


def test_the_stub_is_current(tmp_path):
    """`make format` writes it."""
    subprocess.run([sys.executable, ROOT / "scripts/python_stub.py", tmp_path / "stub.pyi"], check=True)
    assert (tmp_path / "stub.pyi").read_text() == (ROOT / "python/onnxcut/_core.pyi").read_text()


def test_the_examples_of_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    onnx.save(MODEL, "model.onnx")
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), {})
    assert "Relu" not in op_types(onnx.load("relu6.onnx"))


def test_split_join_and_network_nodes(tmp_path):
    path = ROOT / "tests/models/tv_retinanet.onnx"
    report = onnxcut.split(path, tmp_path, emit="c", chip_type="int8", verify=False)
    assert [part["kind"] for part in report["parts"]] == ["network", "host"]
    assert "const int8_t *" in (tmp_path / "tv_retinanet_host.h").read_text()
    static = onnxcut.join(tmp_path, tmp_path / "static.onnx")
    assert onnxcut.compare(path, static)

    names = set(onnxcut.network_nodes(tmp_path / "static.onnx"))
    nodes = onnx.load(tmp_path / "static.onnx").graph.node
    assert all(node.name in names for node in nodes if node.op_type == "Conv")
    assert not any(node.name in names for node in nodes if node.op_type in ("Sigmoid", "Exp", "TopK"))
    with pytest.raises(onnxcut.InputError, match="int4"):
        onnxcut.split(path, tmp_path, emit="c", chip_type="int4")


def test_split_at_tensors_and_into_stages(tmp_path):
    weights = {name: np.full((2, 2), index + 2, np.float32) for index, name in enumerate("uvw")}
    model = parse(
        "g (float[n,2] x) => (float[n,2] y) { a = MatMul(x, u) b = MatMul(a, v) y = MatMul(b, w) }", **weights
    )
    onnxcut.split(model, tmp_path, at="a")
    assert [len(onnx.load(tmp_path / f"model.{part}.onnx").graph.node) for part in ("head", "tail")] == [1, 2]
    for name, stages in {"parts": 3, "at": [["a"], ["b"]]}.items():
        assert len(onnxcut.split(model, tmp_path / name, **{name: stages})["parts"]) == 3
        assert_same_results(model, onnxcut.join(tmp_path / name).to_proto())
    with pytest.raises(onnxcut.InputError, match="static does not go with one cut"):
        onnxcut.split(model, None, at="a", static=True)


def test_every_flag_has_its_option():
    """But for those that are arguments, or shape the printed text."""
    spelled = {"input-shape": "input_shapes", "dim": "dims", "tensor-type": "tensor_types", "set": "params"}
    for words, function in {
        (): onnxcut.run,
        ("split",): onnxcut.split,
        ("inspect",): onnxcut.inspect,
        ("compare",): onnxcut.compare,
    }.items():
        text = subprocess.check_output([sys.executable, "-m", "onnxcut", *words, "--help"], text=True)
        flags = set(re.findall(r"^ +(?:-\w, +)?--([\w-]+)", text, re.MULTILINE))
        flags -= {"help", "json", "quiet", "verbose", "version", "output", "dry-run"}
        wanted = {spelled.get(flag, flag.removeprefix("no-").replace("-", "_")) for flag in flags}
        parameters = set(inspect.signature(function).parameters)
        assert len(wanted) > 3
        assert not wanted - parameters - (onnxcut.Options.__annotations__.keys() if "options" in parameters else set())


def test_a_target_is_a_dict_too():
    model = parse("g (float[2] x) => (float[2] y) { y = Mish(x) }", 18)
    target = {"version": 1, "ops": {op: {} for op in ("Mul", "Softplus", "Tanh")}}
    assert "Mish" in str(onnxcut.inspect(model, target=target))
    assert_same_results(model, result := onnxcut.simplify(model, target=target))
    assert set(op_types(result)) <= set(target["ops"])
    by_dict, by_name = (onnxcut.simplify(model, target=npu) for npu in (onnxcut.builtin_target("npu"), "npu"))
    assert by_dict.graph == by_name.graph
    with pytest.raises(onnxcut.InputError, match="did you mean 'max_rank'"):
        onnxcut.simplify(model, target={"extends": "npu", "max_rnak": 4})


def test_rules_of_ones_own():
    model = parse("g (float[2] x) => (float[2] y) { e = Exp(x) y = Abs(e) }")
    pattern = "(x) => (y) { e = Exp(x) y = Abs(e) }"
    result = onnxcut.run(model, rules=onnxcut.Rule("mine", pattern, "(e) => (e) {}", {"x": {"type": np.float32}}))
    assert (op_types(result.model.to_proto()), result.report["rules"]["mine"]) == (["Exp"], 1)
    with pytest.raises(onnxcut.RequestError, match="wrong on "):
        onnxcut.simplify(model, rules=[{"name": "wrong", "pattern": pattern, "replacement": "(x) => (x) {}"}])


def test_listing_and_logging(capfd):
    assert "fuse_gelu" in [rule["name"] for rule in onnxcut.catalog("rules")["rules"]]
    assert onnxcut.builtin_recipe("float16")["steps"][-1]["step"] in str(onnxcut.catalog())
    assert "fold_constants x1" in str(onnxcut.run(MODEL, verbose=True, print_steps=True).report)
    assert "# After simplify" in capfd.readouterr().err


def test_lowering_and_several_recipes():
    model = parse('g (int64[2,2] x) => (int64[2] y) { y = Einsum<equation="ii->i">(x) }')
    recipes = ["int32", {"step": "fold"}, {"step": "infer_shapes"}, {"version": 1, "steps": [{"step": "limit_rank"}]}]
    result = onnxcut.run(
        model, recipe=recipes, params={"trust": "everything"}, lower="Einsum", ir_version=7, simplify=False
    )
    steps = [step["step"] for step in result.report["steps"]]
    assert steps == ["int32", "fold", "infer_shapes", "limit_rank", "lower", "ir_version"]
    assert (op_types(result.model.to_proto()), result.model.to_proto().ir_version) == (["Reshape", "Gather"], 7)


def test_advice_is_spelled_as_keyword_arguments():
    with pytest.raises(onnxcut.RequestError) as refusal:
        onnxcut.make_static(MODEL)
    assert str(refusal.value).splitlines()[-1].strip() == 'input_shapes={"x": [1, 2]}'
    assert shapes(onnxcut.make_static(MODEL, input_shapes={"x": [1, 2]}).graph.output) == {"y": [1, 2]}
    with pytest.raises(onnxcut.InputError, match=r'onnxcut\.inspect\(model, find="REGEX"\)'):
        onnxcut.cut(MODEL, outputs="nothing_like_it")
    with pytest.raises(onnxcut.InputError, match='they need emit="c"'):
        onnxcut.split(MODEL, None, chip_type="int8")
