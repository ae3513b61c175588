"""A refusal offers the user's own command, changed so that it works."""

import json
import shlex

import onnx
import pytest
from support import shapes

DYNAMIC = "g (float[N,4] x) => (float[N,4] y) { a = Tanh(x)  y = Neg(a) }"
MYSTERY = """<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>
g (float[N] x) => (float[?] y) { a = Tanh(x)  y = com.example.Mystery(a) }"""


def follow(onnxcut, model, *flags):
    """Runs the offered command. Returns its flags, and the shapes of the result's inputs and outputs."""
    program, path, *offered = shlex.split(onnxcut.refuses(model, *flags, status=1).splitlines()[-1])
    assert program == "onnxcut"
    onnxcut(path, *offered, "-o", "followed.onnx")
    graph = onnx.load(onnxcut.folder / "followed.onnx").graph
    return " ".join(offered), shapes([*graph.input, *graph.output])


def test_the_users_other_flags_stay(onnxcut):
    flags = "--opset 18 --target tflite --set rounds=7 --exact --skip fold_shapes --no-verify"
    assert follow(onnxcut, DYNAMIC, *flags.split()) == ("--input-shape x:1,4 " + flags, {"x": [1, 4], "y": [1, 4]})


@pytest.mark.parametrize("shape", ["x:n,4", "n,4"])
def test_a_shape_that_was_not_fixed_is_replaced(onnxcut, shape):
    assert follow(onnxcut, DYNAMIC, "--static", "--input-shape", shape)[0] == "--input-shape x:1,4 --static"


def test_an_input_that_the_cut_makes_gets_its_sizes_as_a_type(onnxcut):
    assert follow(onnxcut, DYNAMIC, "--inputs", "a", "--static")[1] == {"a": [1, 4], "y": [1, 4]}


def test_the_remedy_survives_the_place_in_a_recipe(onnxcut):
    (onnxcut.folder / "my fix.json").write_text(json.dumps({"steps": [{"step": "include", "recipe": "static"}]}))
    assert "my fix.json, step 1" in onnxcut.refuses(DYNAMIC, "--recipe", "my fix.json", status=1)
    assert follow(onnxcut, DYNAMIC, "--recipe", "my fix.json")[0] == "--input-shape x:1,4 --recipe my fix.json"


LETTERBOX = {"step": "letterbox", "white": 1, "map_back": False}
IMAGE = "g (float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Tanh(x) }"


@pytest.mark.parametrize("ending", [["--static"], ["--target", "tflite"], ["--recipe", "static"]])
@pytest.mark.parametrize(
    ("model", "step", "fixed"),
    [
        (IMAGE, LETTERBOX, {"x": [1, 640, 640, 3]}),
        (IMAGE.replace("8,8", "h,w"), {"step": "set_layout", "layout": "NHWC"}, {"x": [1, 640, 640, 3]}),
        (DYNAMIC, {"step": "rename", "tensors": {"x": "rows"}}, {"rows": [1, 4]}),
    ],
    ids=["freed", "moved", "renamed"],
)
def test_an_input_that_a_recipe_has_changed_is_fixed_after_it(onnxcut, model, step, fixed, ending):
    (onnxcut.folder / "fix.json").write_text(json.dumps({"steps": [step]}))
    flags, result = follow(onnxcut, model, "--recipe", "fix.json", *ending, "--no-verify")
    assert flags.startswith("--recipe fix.json --recipe set_shape") and fixed.items() <= result.items()


def test_within_one_recipe_a_step_is_offered(onnxcut):
    offered = json.loads(onnxcut.refuses(IMAGE, steps=[LETTERBOX, {"step": "static"}], status=1).splitlines()[-1])
    result = onnxcut.apply(IMAGE, "--no-verify", steps=[LETTERBOX, offered, {"step": "static"}])
    assert shapes(result.graph.input) == {"x": [1, 640, 640, 3]}


def test_a_cut_keeps_the_dimensions_that_were_given(onnxcut):
    assert follow(onnxcut, MYSTERY, "--dim", "N=3", "--static") == (
        "--dim N=3 --outputs a --static",
        {"x": [3], "a": [3]},
    )


def test_a_cut_replaces_a_recipe_that_names_the_tail(onnxcut):
    steps = [{"step": "set_shape", "dims": {"N": 3}}, {"step": "static"}, {"step": "assert", "outputs": ["y"]}]
    (onnxcut.folder / "fix.json").write_text(json.dumps({"steps": steps}))
    assert follow(onnxcut, MYSTERY, "--recipe", "fix.json")[1] == {"x": [3], "a": [3]}


def test_a_tensor_that_is_named_like_a_flag(onnxcut):
    model = onnx.load(onnxcut.save(MYSTERY))
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "--it's"
    assert follow(onnxcut, model, "--dim", "N=3", "--static")[1] == {"x": [3], "--it's": [3]}


def test_bad_usage_keeps_its_status_and_gets_its_flag(onnxcut):
    assert "--input-shape" in onnxcut.refuses("g (float[?] x) => (float[?] y) { y = Neg(x) }", "--dim", "n=1")


def test_a_split_keeps_its_own_flags(onnxcut):
    own = "--emit c --chip-type int8 --chip-layout nhwc"
    path = onnxcut.save(DYNAMIC)
    offered = onnxcut("split", path, *own.split(), status=1).stderr.splitlines()[-1]
    assert offered.split() == ["onnxcut", "split", str(path), "--input-shape", "x:1,4", *own.split()]


def test_a_cut_at_an_unknown_name_offers_to_search_that_model(onnxcut):
    path = onnxcut.save(DYNAMIC)
    assert f"onnxcut inspect {path} --find REGEX" in onnxcut("split", path, "--at", "nothing_like_it", status=2).stderr
