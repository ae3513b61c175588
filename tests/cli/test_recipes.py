"""The recipe format: reading, parameters, includes, selectors and limits."""

import json

import jsonschema
import numpy as np
import pytest
from support import ROOT, op_types, parse, run, shapes

MODEL = """g (float[4] x) => (float[4] y) <float two = {2}> {
    [relu1] a = Relu(x)
    [scale] b = Mul(a, two)
    [relu2] c = Relu(b)
    [leaky] d = LeakyRelu<alpha = 0.1>(x)
    [sum] y = Add(c, d)
}"""
X = {"x": np.float32([-10, -1, 1, 2])}
CUT = '{"version": 1, "steps": [{"step": "cut", "outputs": ["b"]}]}'


def write(onnxcut, text, name="r.json"):
    path = onnxcut.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def test_a_file_as_windows_saves_it(onnxcut):
    text = '\ufeff// größe\r\n{"steps": [ /* 名 */\r\n{"step": "rename", "tensors": {"y": "résultat 名"}, "comment": "x"}]}\r\n'
    result = onnxcut.apply(MODEL, "--recipe", write(onnxcut, text, "dossier é/名.JSON"))
    assert list(shapes(result.graph.output)) == ["résultat 名"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "r.json: not valid JSON"),
        ('{"steps": [\n{"step": "fold"},\n]}', "line 3"),
        (CUT + "x", "not valid JSON"),
        (CUT.encode("utf-16"), "save it as UTF-8"),
        ("[]", "a recipe is an object"),
        ("{}", "'steps' is missing"),
        ('{"steps": {}}', "'steps' takes a list"),
        ('{"stepz": []}', "unknown key 'stepz'; did you mean 'steps'"),
        ('{"version": 2, "novelty": 1}', "'version' 2 is newer"),
        ('{"version": "1", "steps": []}', "'version' must be 1"),
        (
            '{"steps": [{}, {"step": "cut", "outputs": "a", "outputs": "b"}]}',
            "'outputs' is given twice in 'steps', item 2",
        ),
        ('{"steps": ["fold"]}', "r.json, step 1: a step is an object"),
        ('{"steps": [{"step": "simplfy"}]}', "r.json, step 1: unknown step 'simplfy'; did you mean 'simplify'"),
        (
            '{"steps": [{"step": "fold"}, {"step": "cut", "output": "a"}]}',
            "r.json, step 2 (cut): unknown key 'output'; did you mean 'outputs'",
        ),
        ('{"steps": [{"step": "add_outputs"}]}', "'outputs' is missing"),
        ('{"steps": [{"step": "simplify", "exact": "yes"}]}', "'exact': takes true or false, not \"yes\""),
        ('{"steps": [{"step": "set_layout", "layout": "NHCW"}]}', "'layout': cannot be 'NHCW'; did you mean"),
        ('{"steps": [{"step": "set_input_type", "type": "unit8"}]}', "did you mean 'int8' or 'uint8'"),
        ('{"steps": [{"step": "assert", "max_operators": 1.5}]}', "takes an integer"),
        ('{"steps": [{"step": "assert", "max_operators": -1}]}', "at least 0"),
        ('{"steps": [{"step": "cut", "outputs": {"opp": "Relu"}}]}', "unknown key 'opp'; did you mean 'op'"),
        ('{"params": {"iou": 1}, "steps": [{"step": "cut", "outputs": "${iuo}"}]}', "did you mean 'iou'"),
        (
            '{"params": {"at": null}, "steps": [{"step": "add_outputs", "outputs": "${at}"}]}',
            "give it one: --set at=VALUE",
        ),
        ('{"steps": [{"step": "cut", "outputs": "${at"}]}', "lacks its '}'"),
        ('{"steps": [{"step": "include", "recipe": "r.json"}]}', "include itself"),
        ('{"steps": [{"step": "include", "recipe": "gone.json"}]}', "gone.json"),
        (
            '{"steps": [{"step": "include", "recipe": "static", "params": {"max_detection": 1}}]}',
            "did you mean 'max_detections'",
        ),
    ],
)
def test_bad_recipes_are_refused_by_name(onnxcut, text, message):
    assert message in onnxcut.refuses(MODEL, "--recipe", write(onnxcut, text))


def test_the_whole_recipe_is_checked_before_the_model_is_read(onnxcut):
    for step in (
        {"step": "insert", "after": "a", "text": "(x) => (y) { y = Relu(x }"},
        {"step": "set_constant", "tensor": "a", "file": "gone.npy"},
    ):
        recipe = write(onnxcut, json.dumps({"steps": [{"step": "simplify"}, step]}))
        assert "r.json, step 2" in onnxcut("no-model.onnx", "--recipe", recipe, status=2).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lambda: CUT + " " * (5 << 20), "limit of 4 MiB"),
        (lambda: "[" * 100_000, "nested more than 32"),
        (lambda: json.dumps({"steps": [{"step": "fold"}] * 10_001}), "limit of 10000 steps"),
        (
            lambda: json.dumps(
                {"params": {"a": "x" * 1_000_000}, "steps": [{"step": "cut", "outputs": ["${a}"] * 100_000}]}
            ),
            "64 MiB",
        ),
    ],
)
def test_limits(onnxcut, text, message):
    assert message in onnxcut.refuses(MODEL, "--recipe", write(onnxcut, text()))


def test_parameters_keep_their_types(onnxcut):
    steps = [
        {"step": "set_attribute", "nodes": "${node}", "attributes": {"alpha": "${alpha}"}},
        {"step": "set_constant", "tensor": "two", "value": "${factors}", "if": "${factors}"},
        {"step": "rename", "tensors": {"y": "y_${alpha}_$${kept}"}},
    ]
    recipe = write(onnxcut, json.dumps({"params": {"node": "leaky", "alpha": 0.5, "factors": None}, "steps": steps}))
    assert run(onnxcut.apply(MODEL, "--recipe", recipe), X)["y_0.5_${kept}"].tolist() == [-5, -0.5, 3, 6]
    result = onnxcut.apply(
        MODEL, "--recipe", recipe, "--set", "alpha=2", "--set", "factors=1,1,3,4", "--set", "node=op:LeakyRelu"
    )
    assert run(result, X)["y_2_${kept}"].tolist() == [-20, -2, 4, 10]
    assert "did you mean 'alpha'" in onnxcut.refuses(MODEL, "--recipe", recipe, "--set", "alfa=2")


def test_a_step_runs_by_its_name(onnxcut):
    flags = ["--recipe", "set_attribute", "--set", "nodes=leaky", "--set", 'attributes={"alpha": 0.5}']
    assert run(onnxcut.apply(MODEL, *flags), X)["y"].tolist() == [-5, -0.5, 3, 6]
    assert "'size' is missing" in onnxcut.refuses(MODEL, "--recipe", "set_batch")
    assert "did you mean 'set_batch'" in onnxcut.refuses(MODEL, "--recipe", "setbatch")
    assert list(shapes(onnxcut.apply(MODEL, "--recipe", write(onnxcut, CUT, "fold")).graph.output)) == ["b"]


def test_a_parameter_that_is_not_set_removes_nothing(onnxcut):
    steps = [
        {"step": "set_attribute", "nodes": "leaky", "attributes": {"alpha": "${alpha}"}},
        {"step": "set_shape", "inputs": {"x": [4.0]}},
    ]
    recipe = write(onnxcut, json.dumps({"description": None, "params": {"alpha": None}, "steps": steps}))
    assert run(onnxcut.apply(MODEL, "--recipe", recipe), X)["y"][0] == -1


def test_paths_start_where_they_were_written(onnxcut):
    inner = {"params": {"file": "w.npy"}, "steps": [{"step": "set_constant", "tensor": "two", "file": "${file}"}]}
    outer = {
        "params": {"file": None},
        "steps": [{"step": "include", "recipe": "deep/inner.json", "params": {"file": "${file}"}}],
    }
    write(onnxcut, json.dumps(outer), "recipes/outer.json")
    write(onnxcut, json.dumps(inner), "recipes/deep/inner.json")
    np.save(onnxcut.folder / "recipes/deep/w.npy", np.float32(3))
    np.save(onnxcut.folder / "w.npy", np.float32(5))
    assert run(onnxcut.apply(MODEL, "--recipe", "recipes/outer.json"), X)["y"][-1] == 8
    assert run(onnxcut.apply(MODEL, "--recipe", "recipes/outer.json", "--set", "file=w.npy"), X)["y"][-1] == 12
    error = onnxcut.refuses("g (float x) => (float y) { y = Neg(x) }", "--recipe", "recipes/outer.json")
    assert "outer.json, step 1 (include): recipes/deep/inner.json, step 1 (set_constant): 'tensor'" in error


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("scale", ["b"]),
        ("re:^[b-c]$", ["b", "c"]),
        ("re:^relu", ["a", "c"]),
        ("op:Relu", ["a", "c"]),
        (["c", "op:Relu"], ["c", "a"]),
        ({"op": "re:Relu$"}, ["a", "c", "d"]),
        ({"op": "Relu", "nth": -1}, ["c"]),
        ({"op": "Relu", "consumer": "op:Mul"}, ["a"]),
        ({"consumer": "sum", "input": 1}, ["d"]),
        ({"producer": {"producer": "relu1"}, "output": 0}, ["b"]),
        ({"producer": {"op": "Relu", "consumer": "sum"}}, ["c"]),
    ],
)
def test_selectors(onnxcut, selector, names):
    assert list(shapes(onnxcut.apply(MODEL, steps=[{"step": "cut", "outputs": selector}]).graph.output)) == names


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("op:Relu", "'op:Relu' matches 2 tensors where one is needed: 'a', 'c'"),
        ("op:Rleu", "no 'Rleu' node; did you mean 'Relu'"),
        ({"op": "Relu", "nth": 2}, "no tensor matches"),
        ({"consumer": "op:Conv"}, "no 'Conv' node"),
    ],
)
def test_a_selector_must_match_as_many_as_are_needed(onnxcut, selector, message):
    assert message in onnxcut.refuses(MODEL, steps=[{"step": "set_constant", "tensor": selector, "value": 1}])


SIMPLIFIABLE = """g (float[2,2] x) => (float[2,2] y) <float[1] one = {1}, float[1] other = {1}, float[1] three = {3}> {
    [turn] t = Transpose(x)
    u = Transpose(t)
    same = Identity(u)
    k = Mul(one, three)
    m = Mul(same, k)
    y = Add(m, other)
}"""
SQUARE = np.float32([[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("step", "feeds", "expected"),
    [
        ({"step": "cut", "outputs": "t"}, {"x": SQUARE}, SQUARE.T),
        ({"step": "cut", "outputs": "same"}, {"x": SQUARE}, SQUARE),
        ({"step": "cut", "outputs": "turn"}, {"x": SQUARE}, SQUARE.T),
        ({"step": "cut", "inputs": "t"}, {"t": SQUARE}, SQUARE.T * 3 + 1),
        ({"step": "set_constant", "tensor": "one", "value": 2}, {"x": SQUARE}, SQUARE * 6 + 1),
        ({"step": "set_constant", "tensor": "other", "value": 2}, {"x": SQUARE}, SQUARE * 3 + 2),
        ({"step": "set_attribute", "nodes": "turn", "attributes": {"perm": [0, 1]}}, {"x": SQUARE}, SQUARE.T * 3 + 1),
        ({"step": "insert", "after": "t", "text": "(a) => (b) { b = Neg(a) }"}, {"x": SQUARE}, SQUARE * -3 + 1),
    ],
)
def test_what_a_later_step_names_survives_simplify(onnxcut, step, feeds, expected):
    result = onnxcut.apply(SIMPLIFIABLE, steps=[{"step": "simplify"}, step])
    assert [entry.domain for entry in result.opset_import] == [""]
    np.testing.assert_array_equal(*run(result, feeds).values(), expected)


def test_names_of_outputs_hold_between_steps(onnxcut):
    text = "g (float[2] x) => (float[2] p, float[2] q, float[2] r) { p = Neg(x) q = Neg(x) r = Identity(x) }"
    steps = [
        {"step": "simplify"},
        {"step": "remove_outputs", "outputs": "re:^p"},
        {"step": "rename", "tensors": {"re:^([qr])": "new_$1"}},
    ]
    results = run(onnxcut.apply(text, steps=steps), {"x": np.float32([1, 2])})
    assert {name: value.tolist() for name, value in results.items()} == {"new_q": [-1, -2], "new_r": [1, 2]}


def test_fold_and_infer_shapes(onnxcut):
    model = parse(SIMPLIFIABLE)
    folded = onnxcut.apply(model, "--no-simplify", steps=[{"step": "fold"}, {"step": "infer_shapes"}])
    assert op_types(folded) == ["Transpose", "Transpose", "Mul", "Add"]
    assert shapes(folded.graph.value_info)["t"] == [2, 2]
    np.testing.assert_array_equal(run(folded, {"x": SQUARE})["y"], SQUARE * 3 + 1)
    broken = "g (float[2] a, float[3] b) => (float[3] y) { y = Add(a, b) }"
    assert "cannot run" in onnxcut.refuses(broken, steps=[{"step": "infer_shapes"}], status=1)
    assert "unknown key 'exact'" in onnxcut.refuses(model, steps=[{"step": "fold", "exact": True}])


def test_the_reference_and_the_schema_are_current(onnxcut):
    hint = "run scripts/generate_reference.sh"
    assert (ROOT / "docs/steps.md").read_text() == onnxcut("list", "steps", "--markdown").stdout, hint
    assert (ROOT / "recipes/recipe.schema.json").read_text() == onnxcut("list", "steps", "--schema").stdout, hint


def test_the_schema_takes_what_onnxcut_takes(onnxcut):
    schema = onnxcut("list", "--schema").json
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    validator.validate({"steps": [step["example"] for step in onnxcut("list", "steps", "--json").json["steps"]]})
    for path in [*ROOT.glob("recipes/*.json"), *ROOT.glob("examples/*.json")]:
        if "schema" not in path.name and path.name != "my_chip.json":
            lines = [line for line in path.read_text().splitlines() if not line.lstrip().startswith("//")]
            validator.validate(json.loads("\n".join(lines)))
    for step in (
        {"step": "nothing"},
        {"step": "cut", "output": "a"},
        {"step": "add_outputs"},
        {"step": "simplify", "exact": 1},
    ):
        assert not validator.is_valid({"steps": [step]})
