"""Rules that the user adds to the simplifier."""

import numpy as np
import pytest
from support import assert_same_results, op_types, parse


def graph(body, **weights):
    return parse(f"g (float[n,3] x) => (float[n,3] y) {{ {body} }}", **weights)


def rule(pattern, replacement, name="mine", **more):
    return {"step": "add_rule", "name": name, "pattern": pattern, "replacement": replacement, **more}


ABS_OF_EXP = rule("(x) => (y) { e = Exp(x) y = Abs(e) }", "(e) => (e) {}")
LOG_OF_EXP = rule("(x) => (y) { e = Exp(x) y = Log(e) }", "(x) => (x) {}", "log_of_exp")
POWER = "(x, p) => (y) { y = Pow(x, p) }"


def test_they_alternate_with_each_other_and_the_built_in_rules(onnxcut):
    """The Transposes hide the first match, that one hides the second, and that one the Negs."""
    model = graph("a = Neg(x) e = Exp(a) t = Transpose(e) u = Transpose(t) b = Abs(u) l = Log(b) m = Neg(l) y = Sin(m)")
    assert len(op_types(onnxcut.apply(model))) == 6
    result = onnxcut.apply(model, steps=[LOG_OF_EXP, ABS_OF_EXP])
    assert op_types(result) == ["Sin"]
    assert "The rule 'mine' fired 1 time." in onnxcut.last.stdout
    assert "erified" in onnxcut.last.stdout
    assert_same_results(model, result)


def test_a_replacement_is_folded_and_takes_attributes(onnxcut):
    model = graph("a = LeakyRelu<alpha = 0.25>(x) y = Div(a, w)", w=np.float32([2, 4, 8]))
    steps = [
        rule(
            "(x, c) => (y) { a = LeakyRelu<alpha = @a>(x) y = Div(a, c) }",
            "(x, c) => (y) <float one = {1}> { r = Div(one, c) m = Mul(x, r) y = LeakyRelu<alpha = @a>(m) }",
            where={"c": {"min": 1}},
        )
    ]
    result = onnxcut.apply(model, steps=steps)
    assert op_types(result) == ["Mul", "LeakyRelu"]
    assert_same_results(model, result)


def test_a_condition_holds_it_back_and_the_log_says_so(onnxcut):
    steps = [rule(POWER, "(x) => (y) { s = Mul(x, x) y = Mul(s, x) }", where={"p": {"value": 3}})]
    assert op_types(onnxcut.apply(graph("y = Pow(x, p)", p=np.float32(3)), steps=steps)) == ["Mul", "Mul"]
    assert op_types(onnxcut.apply(graph("y = Pow(x, p)", p=np.float32(5)), "-v", steps=steps)) == ["Pow"]
    assert "The rule 'mine' did not fire" in onnxcut.last.stdout
    assert "which is not 3" in onnxcut.last.stderr


def test_a_wrong_rule_is_caught_and_named_without_being_asked(onnxcut):
    model = graph("e = Exp(x) a = Abs(e) s = Sin(a) y = Abs(s)")
    steps = [ABS_OF_EXP, rule("(x) => (y) { s = Sin(x) y = Abs(s) }", "(s) => (s) {}", "wrong")]
    assert "wrong on " in onnxcut.refuses(model, steps=steps, status=1)
    assert op_types(onnxcut.apply(model, "--skip", "wrong", steps=steps)) == ["Exp", "Sin", "Abs"]


def test_exact_runs_only_a_rule_that_claims_to_be(onnxcut):
    model = graph("e = Exp(x) y = Abs(e)")
    assert op_types(onnxcut.apply(model, "--exact", steps=[ABS_OF_EXP])) == ["Exp", "Abs"]
    assert op_types(onnxcut.apply(model, "--exact", steps=[{**ABS_OF_EXP, "exact": True}])) == ["Exp"]


def test_it_holds_for_later_steps_only(onnxcut):
    still_there = {"step": "add_outputs", "outputs": {"consumer": "op:Abs"}}
    steps = [{"step": "simplify"}, still_there, ABS_OF_EXP]
    assert "Abs" not in op_types(onnxcut.apply(graph("e = Exp(x) y = Abs(e)"), steps=steps))


def test_it_fires_in_a_branch(onnxcut):
    model = parse("""g (float[2] x, bool c) => (float[2] y) { e = Exp(x)
      y = If<then_branch = a () => (float[2] p) { b = Abs(e) p = Sin(b) }, else_branch = b () => (float[2] q) { q = Cos(x) }>(c) }""")
    assert "Abs" not in op_types(onnxcut.apply(model, steps=[ABS_OF_EXP]))


def test_a_rule_that_fits_its_own_work_fires_once(onnxcut):
    steps = [rule("(a, b) => (y) { y = Mul(a, b) }", "(a, b) => (y) { y = Mul(b, a) }")]
    result = onnxcut.apply(graph("s = Sin(x) y = Mul(s, x)"), steps=steps)
    assert list(result.graph.node[-1].input) == ["x", "s"]
    assert "fired 1 time" in onnxcut.last.stdout


def test_a_rule_that_undoes_a_built_in_one_is_refused(onnxcut):
    written_out = "(x) => (y) { h = HardSigmoid<alpha = 0.16666667>(x) y = Mul(x, h) }"
    model, steps = graph("y = HardSwish(x)"), [rule("(x) => (y) { y = HardSwish(x) }", written_out)]
    assert "the rule 'mine': it keeps firing" in onnxcut.refuses(model, steps=steps, status=1)
    assert op_types(onnxcut.apply(model, "--skip", "fuse_hard_swish", steps=steps)) == ["HardSigmoid", "Mul"]


def test_a_custom_operator_gets_the_type_of_what_it_replaces(onnxcut):
    steps = [rule("(x) => (y) { e = Exp(x) y = Sin(e) }", "(x) => (y) { y = acme.ExpSin(x) }")]
    model = parse("g (float[2,3] x) => (int64[2] y) { e = Exp(x) s = Sin(e) y = Shape(s) }")
    result = onnxcut.apply(model, "--outputs", "s", "y", steps=steps)
    assert op_types(result) == ["ExpSin"]
    assert "not verified" in onnxcut.last.stdout.lower()


@pytest.mark.parametrize(
    ("steps", "status", "words"),
    [
        ([{**ABS_OF_EXP, "name": "fuse_gelu"}], 2, "there is a rule 'fuse_gelu' already"),
        ([ABS_OF_EXP, ABS_OF_EXP], 2, "there is a rule 'mine' already"),
        ([{**ABS_OF_EXP, "replacement": "(y) => (z) { z = Abs(y) }"}], 2, "cannot read 'y'"),
        ([{**ABS_OF_EXP, "replacement": "(e) => (y) { y = Cast<to = 7>(e) }"}], 1, "into int64"),
        ([{**ABS_OF_EXP, "replacement": "(e) => (y) { y = Rellu(e) }"}], 1, "did you mean 'Relu'"),
        ([{**ABS_OF_EXP, "replacement": '<opset_import: ["" : 20]> g (e) => (y) { y = Relu(e) }'}], 1, "--opset 20"),
    ],
)
def test_a_rule_that_cannot_be_is_refused(onnxcut, steps, status, words):
    assert words in onnxcut.refuses(graph("e = Exp(x) y = Abs(e)"), steps=steps, status=status)


def test_a_plugin_needs_no_domain(onnxcut):
    text = "text=(x) => (float[n,3] y) { y = LayerNorm(x) }"
    words = ["--recipe", "replace", "--set", "inputs=x", "--set", "outputs=y", "--set"]
    result = onnxcut.apply(graph("y = Relu(x)"), *words, text)
    assert [(node.domain, node.op_type) for node in result.graph.node] == [("trt.plugins", "LayerNorm")]
    assert "If it is a plugin" in onnxcut.refuses(
        graph("y = Relu(x)"), *words, text.replace("float[n,3] ", ""), status=1
    )
