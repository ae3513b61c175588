"""The step that rewrites by the user's own pattern."""

import numpy as np
import pytest
from support import assert_same_results, op_types, parse, run

SWISH = "(x) => (y) { s = Sigmoid(x) y = Mul(x, s) }"
RELU = "(x) => (y) { y = Relu(x) }"
X = {"x": np.float32([[-2, 0, 3]])}


def graph(body, constants=""):
    return parse(f"g (float[1,3] x) => (float[1,3] y) {constants} {{ {body} }}")


def rewrite(pattern, replacement=RELU, **more):
    return [{"step": "rewrite", "pattern": pattern, "replacement": replacement, **more}]


def test_operands_commute_and_matches_may_follow_each_other(onnxcut):
    model = graph("s = Sigmoid(x) a = Mul(s, x) t = Sigmoid(a) y = Mul(a, t)")
    result = onnxcut.apply(model, "--no-simplify", steps=rewrite(SWISH, "(x) => (y) { y = Neg(x) }", matches=2))
    assert [(node.op_type, node.output[0]) for node in result.graph.node] == [("Neg", "a"), ("Neg", "y")]
    np.testing.assert_array_equal(run(result, X)["y"], X["x"])


def test_a_choice_of_order_is_taken_back(onnxcut):
    model = graph("n = Neg(x) s = Add(n, x) y = Div(s, x)")
    steps = rewrite("(a, b) => (y) { s = Add(a, b) y = Div(s, a) }", "(b) => (y) { y = Identity(b) }")
    np.testing.assert_array_equal(run(onnxcut.apply(model, steps=steps), X)["y"], -X["x"])


def test_an_inner_tensor_stays_for_its_other_readers(onnxcut):
    model = graph("s = Sigmoid(x) m = Mul(x, s) y = Sub(m, s)")
    assert sorted(op_types(onnxcut.apply(model, steps=rewrite(SWISH)))) == ["Relu", "Sigmoid", "Sub"]
    assert "has more readers than 1" in onnxcut.refuses(
        model, steps=rewrite(SWISH, where={"s": {"readers": 1}}), status=1
    )


def test_attributes_are_captured_with_their_defaults(onnxcut):
    model = graph("a = LeakyRelu<alpha = 0.5>(x) y = LeakyRelu(a)")
    steps = rewrite("(x) => (y) { y = LeakyRelu<alpha = @slope>(x) }", "(x) => (y) { y = Elu<alpha = @slope>(x) }")
    assert_same_results(graph("a = Elu<alpha = 0.5>(x) y = Elu<alpha = 0.01>(a)"), onnxcut.apply(model, steps=steps), X)


def test_what_is_put_in_is_not_matched_again(onnxcut):
    steps = rewrite("(x) => (y) { y = Neg(x) }", "(y) => (z) { z = Neg(y) }")
    np.testing.assert_array_equal(run(onnxcut.apply(graph("y = Neg(x)"), steps=steps), X)["y"], X["x"])


def test_matches_in_subgraphs_and_with_several_outputs(onnxcut):
    model = parse("""g (float[4] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] p) { a, b = Split(x) p = Sub(a, b) },
                   else_branch = e () => (float[2] q) { q = Constant<value = float[2] {0, 0}>() }>
    }""")
    steps = rewrite("(x) => (a, b) { a, b = Split(x) }", "(x) => (b, a) { a, b = Split(x) }")
    assert run(onnxcut.apply(model, steps=steps), {"x": np.float32([1, 2, 4, 8]), "c": np.array(True)})[
        "y"
    ].tolist() == [3, 6]


SCALED = graph("[mul] m = Mul(c, x) y = LeakyRelu<alpha = 0.2>(m)", "<float[1] c = {0.1}>")
SCALE = "(x, c) => (y) { m = Mul(x, c) y = LeakyRelu<alpha = @a>(m) }"


@pytest.mark.parametrize(
    ("pattern", "more"),
    [
        ("(x) => (y) <float c = {0.1}> { m = Mul(x, c) y = LeakyRelu<alpha = 0.2>(m) }", {}),
        (
            "(x) => (y) { c = Constant<value_float = 0.1001>() m = Mul(x, c) y = LeakyRelu(m) }",
            {"tolerance": 0.01, "ignore_other_attributes": True},
        ),
        ("(float[n,3] x, float[n] c) => (y) { m = Mul(x, c) y = LeakyRelu<alpha = @a>(m) }", {}),
        (SCALE, {"where": {"c": {"constant": True}}}),
        (
            SCALE,
            {
                "where": {
                    "c": {"value": 0.1, "min": 0.1, "max": 0.1, "one_of": [3, [0.1]]},
                    "@a": {"one_of": [0.1, 0.2]},
                }
            },
        ),
        (
            SCALE,
            {"where": {"x": {"shape": [-1, 3], "rank": 2, "type": "float32", "constant": False}, "m": {"readers": 1}}},
        ),
    ],
)
def test_conditions_that_hold(onnxcut, pattern, more):
    result = onnxcut.apply(SCALED, steps=rewrite(pattern, **more))
    np.testing.assert_array_equal(run(result, X)["y"], [[0, 0, 3]])


@pytest.mark.parametrize(
    ("pattern", "more", "message"),
    [
        ("(x) => (y) { y = Tanh(x) }", {}, "no 'Tanh' node"),
        (
            "(x, c) => (y) { m = Div(x, c) y = LeakyRelu<alpha = @a>(m) }",
            {},
            "Mul node 'mul' stands where the pattern has Div",
        ),
        ("(x) => (y) { y = LeakyRelu<alpha = 0.3>(x) }", {}, "has alpha = 0.2, where the pattern has 0.3"),
        (RELU.replace("Relu", "LeakyRelu"), {}, "<alpha = @alpha> takes any"),
        ("(x) => (y) { y = Mul(x, x) }", {}, "'x' would be both"),
        ("(x) => (y) <float c = {0.2}> { y = Mul(x, c) }", {}, "{0.1}, not float32[] {0.2}"),
        ("(float[n,n] x, c) => (y) { y = Mul(x, c) }", {}, "not float32[n,n]"),
        (SCALE, {"where": {"c": {"min": 1}}}, "is not at least 1"),
        (SCALE, {"where": {"@a": {"value": 0.1}}}, "alpha = 0.2, which is not 0.1"),
        (SCALE, {"where": {"m": {"shape": [2, 3]}}}, "is float32[1,3], not [2,3]"),
        (SCALE, {"where": {"m": {"type": "int8"}}}, "not int8"),
        (SCALE, {"where": {"m": {"rank": 4}}}, "not of rank 4"),
        (SCALE, {"matches": 2}, "matches 1 time, not 2"),
        (SCALE, {"matches": 0}, "matches 1 time, not 0"),
    ],
)
def test_a_miss_is_explained(onnxcut, pattern, more, message):
    assert message in onnxcut.refuses(SCALED, steps=rewrite(pattern, **more), status=1)


def test_the_nearest_of_several_candidates_is_named(onnxcut):
    model = graph("[far] a = Mul(x, x) s = Sigmoid(x) [near] b = Mul(a, s) t = Tanh(b) [last] y = Mul(b, t)")
    assert "missed at Mul node 'near'" in onnxcut.refuses(model, steps=rewrite(SWISH), status=1)
    assert_same_results(model, onnxcut.apply(model, steps=rewrite(SWISH, optional=True)))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (rewrite("(x) => (y) { y = Relu(x"), "'pattern': not valid ONNX text"),
        (rewrite("(x) => (x) { }"), "one operator"),
        (rewrite("(x) => (a, b) { a = Neg(x) b = Abs(x) }"), "one operator"),
        (rewrite("(x, z) => (y) { y = Neg(x) }"), "does not read 'z'"),
        (rewrite("(x) => (y) { z = Abs(x) y = Neg(x) }"), "does not lead"),
        (rewrite(SWISH, "(input) => (y) { y = Relu(input) }"), "'replacement': the pattern has no tensor 'input'"),
        (rewrite(SWISH, "(x) => (y) { y = Elu<alpha = @a>(x) }"), "no attribute capture 'a'"),
        (rewrite(SWISH, "(x) => (y, x) { y = Neg(x) }"), "has 2 outputs"),
        (rewrite(SWISH, where={"x": {"reader": 1}}), "did you mean 'readers'"),
        (rewrite(SWISH, where={"x": {"rank": "four"}}), "takes a number"),
        (rewrite(SWISH, where={"zzz": {"rank": 1}}), "no tensor 'zzz'"),
    ],
)
def test_bad_patterns(onnxcut, steps, message):
    assert message in onnxcut.refuses(SCALED, steps=steps)
