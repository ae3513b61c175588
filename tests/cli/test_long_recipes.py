"""Edits that follow each other share their indexes and check only what they touch. That must not change the result."""

import numpy as np
import pytest
from support import assert_same_results, op_counts, op_types, parse, run, shapes

CHAIN = """g (float[2,4] x) => (float[2,4] y, float[2,4] z) <float[4] k = {1,2,3,4}>
{ a = Add(x, k)  b = LeakyRelu<alpha=0.5>(a)  c = Sin(b)  d = Mul(c, a)  y = Tanh(d)  z = Cos(c) }"""
TWO_NODES = "(p) => (q) { t = Neg(p)  q = Exp(t) }"


def insert(after, text=TWO_NODES, **more):
    return {"step": "insert", "after": after, "text": text, **more}


def rename(**tensors):
    return {"step": "rename", "tensors": tensors}


RECIPES = {
    "new names": [insert("b"), insert("t"), insert("b_before"), insert("t_1"), rename(t_2="u"), insert("u")],
    "outputs": [insert("y"), rename(y="z", z="y"), insert("z"), {"step": "remove_node", "nodes": "y"}],
    "a freed name": [{"step": "remove_node", "nodes": "b"}, rename(c="b"), insert("b")],
    "constants": [
        {"step": "set_constant", "tensor": "k", "value": 3},
        {"step": "set_attribute", "nodes": "b", "attributes": {"alpha": 0.25}},
        {"step": "set_constant", "tensor": "c", "value": 2},
        insert("c"),
    ],
    "a new type in between": [
        insert("a"),
        insert("c", "(p) => (q) { q = ReduceMax<axes=[0]>(p) }"),
        insert("z"),
        {"step": "replace", "inputs": "a", "outputs": "d", "text": TWO_NODES},
    ],
    "a later tensor as input": [insert("a"), {"step": "replace", "inputs": "z", "outputs": "d", "text": TWO_NODES}],
    "a newer opset": [
        insert("a"),
        insert("b", '<ir_version: 8, opset_import: ["" : 18]> g (p) => (q) { q = Mish(p) }'),
        insert("c"),
    ],
}


def spelled(model):
    return sorted((node.op_type, *node.input, *node.output) for node in model.graph.node), shapes(model.graph.output)


@pytest.mark.parametrize("steps", RECIPES.values(), ids=RECIPES)
def test_one_run_gives_what_a_run_for_each_step_does(onnxcut, steps):
    expected = parse(CHAIN)
    for step in steps:
        expected = onnxcut.apply(expected, "--no-simplify", steps=[step])
    result = onnxcut.apply(CHAIN, "--no-simplify", steps=steps)
    assert spelled(result) == spelled(expected)
    assert_same_results(expected, result)


@pytest.mark.parametrize(
    ("step", "status", "reason"),
    [
        (insert("a", "(p, r) => (q) { q = Add(p, r) }", inputs="d"), 1, "cycle"),
        (insert("t", "(p, r) => (q) { q = Add(p, r) }", inputs="b"), 1, "cycle"),
        (insert("a", "(p) => (q) { q = Not(p) }"), 1, "would not be valid"),
        (insert("c", "(p) => (q) { q = Transpose(p) }"), 1, "could no longer run"),
        (insert("b_before_1"), 2, "no tensor or node is named"),
        (rename(c="t"), 1, "would both be named 't'"),
    ],
)
def test_a_fault_names_its_own_step(onnxcut, step, status, reason):
    message = onnxcut.refuses(CHAIN, steps=[insert("b"), step, insert("x")], status=status)
    assert "step 2 (" in message and reason in message


def test_a_changed_index_is_followed_to_its_gather(onnxcut):
    model = """g (float[4] x) => (float[2] y) <int64 from = {0}, int64 to = {2}, int64 by = {1}, int64 k = {1}>
        { r = Range(from, to, by)  i = Add(r, k)  a = Sin(x)  y = Gather(a, i) }"""
    steps = [insert("a"), {"step": "set_constant", "tensor": "k", "value": 7}]
    assert "is outside axis 0" in onnxcut.refuses(model, steps=steps, status=1)


def test_a_run_of_one_step_is_verified_as_a_whole(onnxcut):
    result = onnxcut.apply(CHAIN, "--verify", steps=[insert("y", "(p) => (q) { q = Neg(p) }")] * 51)
    assert op_types(result).count("Neg") == 51
    assert onnxcut.last.stdout.count("insert: compared, and the same as before: 'z'") == 1


def test_float16_on_more_nodes_than_the_runtime_is_left_to_cast_for(onnxcut):
    nodes = " ".join(f"v{i + 1} = Tanh(v{i})" for i in range(600))
    result = onnxcut.apply(f"g (float[4] v0) => (float[4] v600) {{ {nodes} }}", "--recipe", "float16", "--verify")
    assert "compared 1 tensor" in onnxcut.last.stdout
    assert op_counts(result) == {"Tanh": 600, "Cast": 2}


def test_a_long_table_of_places_is_not_stored(onnxcut):
    model = parse(
        """g (float[300001] x) => (float[3] best, int64[3] places) <int64[1] k = {3}> { best, places = TopK(x, k) }"""
    )
    result = onnxcut.apply(model, "--target", "npu")
    assert result.ByteSize() < 200_000
    x = np.zeros(300001, np.float32)
    x[[5, 150_000, 299_999, 300_000]] = [1, 1, 1, 2]
    assert run(result, {"x": x})["places"].tolist() == [300_000, 5, 150_000]
