"""set_attribute, set_constant, remove_node, insert, replace and merge."""

import numpy as np
import onnx
import pytest
from support import op_types, parse, run, shapes

MODEL = """g (float[2,3] x) => (float[2,3] y) <float[3] w = {1, 2, 3}> {
    [leaky] a = LeakyRelu<alpha = 0.5>(x)
    [mul] b = Mul(w, a)
    [add] y = Add(b, a)
}"""
X = np.float32([[-2, 0, 2], [4, -4, 1]])
A = np.where(X < 0, X / 2, X)
W = np.float32([1, 2, 3])
NEGATE = "(p) => (q) { q = Neg(p) }"


def edit(onnxcut, step, model=MODEL, **feeds):
    return run(onnxcut.apply(model, "--no-simplify", steps=[step]), feeds or {"x": X})


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"step": "set_attribute", "nodes": "leaky", "attributes": {"alpha": 1}}, X * W + X),
        (
            {"step": "set_attribute", "nodes": "a", "attributes": {"alpha": None}},
            np.where(X < 0, X * 0.01, X) * (W + 1),
        ),
        ({"step": "set_constant", "tensor": "w", "value": 5}, A * 6),
        ({"step": "set_constant", "tensor": "w", "value": [[1], [2]]}, A * [[2], [3]]),
        ({"step": "set_constant", "tensor": "a", "value": [1, 1, 1, 2, 2, 2]}, (W + 1) * [[1], [2]]),
        ({"step": "set_constant", "nodes": "add", "input": "B", "value": "-inf"}, np.full((2, 3), -np.inf)),
        ({"step": "set_constant", "nodes": "mul", "input": 1, "value": 0}, A),
        ({"step": "set_constant", "tensor": "x", "value": 1}, np.tile(W + 1, (2, 1))),
        ({"step": "remove_node", "nodes": "mul"}, A * 2),
        ({"step": "remove_node", "nodes": ["leaky", "mul"]}, X * 2),
        ({"step": "remove_node", "nodes": "add", "input": 1}, A),
        ({"step": "remove_node", "nodes": "re:."}, X),
        ({"step": "insert", "after": "a", "text": NEGATE}, -A * (W + 1)),
        ({"step": "insert", "after": "x", "text": NEGATE}, np.where(X > 0, -X / 2, -X) * (W + 1)),
        ({"step": "insert", "after": "y", "text": NEGATE}, -A * (W + 1)),
        ({"step": "insert", "after": "a", "before": "add", "text": NEGATE}, A * (W - 1)),
        (
            {"step": "insert", "after": "b", "inputs": ["x", "x"], "text": "(b, x, a) => (y) { y = Sum(b, x, a) }"},
            A * (W + 1) + 2 * X,
        ),
        (
            {
                "step": "replace",
                "inputs": "x",
                "outputs": "b",
                "text": ["(p) => (q) <float k = {3}> {", "q = Mul(p, k) }"],
            },
            X * 3 + A,
        ),
        ({"step": "replace", "inputs": "x", "outputs": ["a", "b"], "text": "(p) => (q, p) { q = Abs(p) }"}, X + abs(X)),
    ],
)
def test_edits(onnxcut, step, expected):
    np.testing.assert_allclose(edit(onnxcut, step)["y"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("step", "status", "message"),
    [
        ({"step": "set_attribute", "nodes": "leaky", "attributes": {"alfa": 1}}, 2, "did you mean 'alpha'"),
        ({"step": "set_attribute", "nodes": "leaky", "attributes": {"alpha": [1, 2]}}, 2, "takes a float"),
        ({"step": "set_attribute", "nodes": "leaky", "attributes": {"alpha": "big"}}, 2, "is no number"),
        ({"step": "set_attribute", "nodes": "x", "attributes": {"alpha": 1}}, 2, "no node makes"),
        ({"step": "set_constant", "tensor": "w"}, 2, "give either 'value' or 'file'"),
        ({"step": "set_constant", "nodes": "mul", "value": 1}, 2, "'nodes' and 'input'"),
        ({"step": "set_constant", "nodes": "mul", "input": 2, "value": 1}, 2, "has no input 2"),
        ({"step": "set_constant", "nodes": "mul", "input": "C", "value": 1}, 2, "has no input 'C'"),
        ({"step": "set_constant", "tensor": "w", "value": [[1], [1, 2]]}, 2, "uneven"),
        ({"step": "set_constant", "tensor": "w", "value": 1e300}, 2, "float32 cannot hold"),
        ({"step": "set_constant", "tensor": "w", "value": 300, "type": "uint8"}, 2, "uint8 cannot hold 300"),
        ({"step": "set_constant", "tensor": "w", "value": 0.5, "type": "int64"}, 2, "int64 cannot hold 0.5"),
        ({"step": "set_constant", "tensor": "w", "value": [1, 2]}, 1, "Mul node 'mul' could no longer run"),
        ({"step": "set_constant", "tensor": "w", "value": 1, "type": "int64"}, 1, "one type, not int64 and float32"),
        ({"step": "remove_node", "nodes": "leaky", "input": 3}, 2, "has no input 3"),
        ({"step": "insert", "after": "a", "text": "(" + "seq(" * 100_000}, 2, "nested at most"),
        ({"step": "insert", "after": "a"}, 2, "give either 'text' or 'model'"),
        ({"step": "insert", "after": "a", "text": "(p) => (q) { q = Neg(r) }"}, 2, "'r', which is not defined"),
        ({"step": "insert", "after": "a", "text": NEGATE + " r = Abs(q)"}, 2, "not valid ONNX text"),
        ({"step": "insert", "after": "a", "text": "(p) => (q) { q = Sigmod(p) }"}, 1, "did you mean 'Sigmoid'"),
        ({"step": "insert", "after": "a", "text": "(p) => (q) { q = Mish(p) }"}, 1, "at opset 17"),
        ({"step": "insert", "after": "a", "text": "(p) => (q) { q = Softmax<axes = 1>(p) }"}, 1, "did you mean 'axis'"),
        (
            {"step": "insert", "after": "a", "text": "(p) => (q) { q = Softmax<axis = @a>(p) }"},
            2,
            "only in the step 'rewrite'",
        ),
        ({"step": "insert", "after": "a", "text": "(int64[2,3] p) => (q) { q = Neg(p) }"}, 1, "takes int64[2,3]"),
        ({"step": "insert", "after": "a", "text": "(p, r) => (q) { q = Add(p, r) }"}, 2, "take 2 inputs, but get 1"),
        ({"step": "insert", "after": "a", "inputs": "y", "text": "(p, r) => (q) { q = Add(p, r) }"}, 1, "cycle"),
        ({"step": "insert", "after": "b", "before": "leaky", "text": NEGATE}, 2, "none of these nodes reads 'b'"),
        (
            {"step": "replace", "inputs": "x", "outputs": ["a", "b"], "text": NEGATE},
            2,
            "give 1 output, but must give 2",
        ),
        ({"step": "merge", "inputs": {"pp": "y"}, "text": NEGATE}, 2, "did you mean 'p'"),
        ({"step": "merge", "text": NEGATE}, 2, "needs a type"),
        (
            {"step": "merge", "outputs": {"q": "a"}, "text": "(float[2,3] p) => (q) { q = Neg(p) }"},
            2,
            "'a' is no input",
        ),
        (
            {"step": "merge", "outputs": {"q": "x"}, "text": "(float[5] p) => (float[5] q) { q = Neg(p) }"},
            1,
            "takes float32[2,3]",
        ),
        ({"step": "merge", "model": "gone.onnx"}, 2, "gone.onnx"),
    ],
)
def test_errors(onnxcut, step, status, message):
    error = onnxcut.refuses(MODEL, steps=[step], status=status)
    assert f"recipe.json, step 1 ({step['step']})" in error
    assert message in error


def test_an_edit_may_change_the_shape_and_type_of_an_output(onnxcut):
    text = "g (float[n,m] x) => (float[n,m] y) { y = Transpose<perm = [0, 1]>(x) }"
    steps = [
        {"step": "set_attribute", "nodes": "y", "attributes": {"perm": [1, 0]}},
        {"step": "insert", "after": "y", "text": "(p) => (q) { q = Cast<to = 6>(p) }"},
    ]
    result = onnxcut.apply(text, steps=steps)
    assert shapes(result.graph.output) == {"y": ["m", "n"]}
    np.testing.assert_array_equal(run(result, {"x": X})["y"], X.T.astype(np.int32), strict=True)


def test_set_constant_from_a_file_and_for_an_omitted_input(onnxcut):
    np.save(onnxcut.folder / "w.npy", np.float64([3, 2, 1]))
    np.testing.assert_array_equal(
        edit(onnxcut, {"step": "set_constant", "tensor": "w", "file": "w.npy"})["y"], A * [4, 3, 2]
    )
    clip = "g (float[2,3] x) => (float[2,3] y) { y = Clip(x) }"
    step = {"step": "set_constant", "nodes": "op:Clip", "input": "max", "value": 1}
    np.testing.assert_array_equal(edit(onnxcut, step, clip)["y"], np.minimum(X, 1))


def test_a_node_whose_other_output_is_read_is_not_removed(onnxcut):
    text = "g (float[3] x) => (float[3] y, bool[3] mask) { y, mask = Dropout(x) }"
    assert "'mask'" in onnxcut.refuses(text, steps=[{"step": "remove_node", "nodes": "op:Dropout"}], status=1)


def test_a_removed_node_passes_on_the_data_and_not_a_computed_constant(onnxcut):
    text = "g (float[2,3] x) => (float[2,3] y) <float[2,3] w = {1,2,3,4,5,6}> { k = Neg(w) y = Mul(k, x) }"
    np.testing.assert_array_equal(edit(onnxcut, {"step": "remove_node", "nodes": "op:Mul"}, text)["y"], X)


def test_replace_keeps_names_and_drops_the_region(onnxcut):
    onnxcut.save("g (float[2,3] x) => (float[2,3] a) { y = Abs(x) a = Sqrt(y) }", "other.onnx")
    steps = [{"step": "replace", "inputs": "x", "outputs": "a", "model": "other.onnx"}]
    result = onnxcut.apply(MODEL, "--no-simplify", steps=steps)
    assert op_types(result) == ["Abs", "Sqrt", "Mul", "Add"]
    assert [node.output[0] for node in result.graph.node][1:] == ["a", "b", "y"]
    np.testing.assert_allclose(run(result, {"x": X})["y"], np.sqrt(abs(X)) * (W + 1), rtol=1e-6)


@pytest.mark.parametrize(
    ("links", "inputs", "expected"),
    [
        ({"inputs": {"x": "y"}}, ["x"], {"y": np.abs(A * (W + 1)) - 1}),
        ({"outputs": {"y": "x"}}, ["x"], {"y": np.where(abs(X) < 1, (abs(X) - 1) / 2, abs(X) - 1) * (W + 1)}),
        ({"inputs": {"x": "x"}, "prefix": "b/"}, ["x"], {"y": A * (W + 1), "b/y": abs(X) - 1}),
        ({"inputs": {"x": "y"}, "keep_outputs": True}, ["x"], {"y": A * (W + 1), "y_1": np.abs(A * (W + 1)) - 1}),
        ({}, ["x", "x_1"], {"y": A * (W + 1), "y_1": abs(X) - 1}),
    ],
)
def test_merge_resolves_name_clashes(onnxcut, links, inputs, expected):
    onnxcut.save(
        "g (float[2,3] x) => (float[2,3] y) <float w = {1}> { [leaky] a = Abs(x) y = Sub(a, w) }", "other.onnx"
    )
    result = onnxcut.apply(MODEL, steps=[{"step": "merge", "model": "other.onnx", **links}])
    assert list(shapes(result.graph.input)) == inputs
    actual = run(result, dict.fromkeys(inputs, X))
    assert list(actual) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value)
    assert ("is now 'y_1'" in onnxcut.last.stdout) == ("y_1" in expected)


@pytest.mark.parametrize(("ours", "theirs"), [(11, 18), (18, 11)])
def test_merge_resolves_opsets(onnxcut, ours, theirs):
    """Softmax at opset 11 flattens from its axis on, and at 18 it does not."""
    text = "g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis = 1>(x) }"
    first, second = parse(text, ours), parse(text, theirs)
    onnxcut.save(second, "other.onnx")
    result = onnxcut.apply(first, steps=[{"step": "merge", "model": "other.onnx", "inputs": {"x": "y"}}])
    assert result.opset_import[0].version == 18
    x = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("f")
    np.testing.assert_allclose(
        run(result, {"x": x})["y"], run(second, {"x": run(first, {"x": x})["y"]})["y"], rtol=1e-5
    )


def test_merge_keeps_functions_and_dimensions_apart(onnxcut):
    def with_function(op):
        return f"""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (float[n] x) => (float[n] y) {{ y = local.F(x) }}
        <domain: "local", opset_import: ["" : 17]> F (p) => (q) {{ q = {op}(p) }}"""

    onnxcut.save(with_function("Abs"), "other.onnx")
    result = onnxcut.apply(with_function("Neg"), "--no-simplify", steps=[{"step": "merge", "model": "other.onnx"}])
    assert shapes(result.graph.input) == {"x": ["n"], "x_1": ["n_2"]}
    actual = run(result, {"x": np.float32([1]), "x_1": np.float32([2, -3])})
    assert [value.tolist() for value in actual.values()] == [[-1], [2, 3]]


def test_a_custom_operator_can_be_inserted(onnxcut):
    step = {"step": "insert", "after": "a", "text": "(p) => (q) { q = com.microsoft.QuickGelu<alpha = 0.0>(p) }"}
    result = onnxcut.apply(MODEL, steps=[step])
    assert onnx.helper.make_opsetid("com.microsoft", 1) in result.opset_import
    np.testing.assert_allclose(run(result, {"x": X})["y"], A / 2 * (W + 1), rtol=1e-5)
