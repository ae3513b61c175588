"""Every argument of every public call gets values of every wrong kind."""

import inspect
import re

import numpy as np
import onnxcut
import pytest
from onnxcut import onnxsim, onnxslim
from support import parse

MODEL = parse("g (float[n,2] x) => (float[n,2] y) { a = Mul(x, w) y = Relu(a) }", w=np.float32([2, 3]))
WRONG = [
    None,
    True,
    -1,
    2**70,
    1.5,
    "no",
    b"no",
    [None],
    [[1], 2],
    {1: 2},
    {"x": object()},
    {"x": [1.5]},
    object(),
    dict,
]
WRONG += [np.zeros(2), np.bool_(False), {"x"}, "\ud800", "a\0"]
RAW = re.compile(
    "incompatible|bad_cast|std::|nanobind|_core|object (is not|has no)|unpack|allow_pickle|argument must be|unsupported operand"
)


def expect_own_error(call, *args, **kwargs):
    try:
        call(*args, **kwargs)
    except (onnxcut.Error, TypeError, IndexError) as error:
        assert not RAW.search(str(error)), (call, args, kwargs, error)


def vary(call, good, names=()):
    for name in [*good, *names]:
        for wrong in WRONG:
            expect_own_error(call, **{**good, name: wrong})
    expect_own_error(call, **good, unknown=1)
    expect_own_error(call, *[None] * 30)


CALLS = [
    (onnxcut.load, {"source": MODEL}),
    *((call, {"model": MODEL}) for call in (onnxcut.run, onnxcut.simplify, onnxcut.inspect, onnxcut.network_nodes)),
    (onnxcut.cut, {"model": MODEL, "outputs": "a"}),
    (onnxcut.make_static, {"model": MODEL, "verify": False}),
    (onnxcut.run_recipe, {"model": MODEL, "recipe": "fold"}),
    (onnxcut.split, {"model": MODEL, "folder": None}),
    (onnxcut.join, {"folder": "parts"}),
    (onnxcut.compare, {"first": MODEL, "second": MODEL}),
    (onnxcut.catalog, {}),
    *((call, {"name": "npu"}) for call in (onnxcut.builtin_recipe, onnxcut.builtin_target)),
    *((call, {"model": MODEL}) for call in (onnxslim.slim, onnxsim.simplify)),
]


@pytest.mark.filterwarnings("ignore:onnxcut has no rule")
@pytest.mark.parametrize(("call", "good"), CALLS, ids=lambda value: getattr(value, "__name__", ""))
def test_functions(call, good, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {onnxcut.run: onnxcut.Options, onnxslim.slim: onnxslim.SlimOptions}.get(call, object)
    vary(call, good, [*inspect.signature(call).parameters, *getattr(options, "__annotations__", [])])


def test_no_function_is_left_out():
    functions = {getattr(onnxcut, name) for name in onnxcut.__all__} - {call for call, _ in CALLS}
    assert not [function for function in functions if inspect.isfunction(function)]


@pytest.mark.parametrize("kind", ["Model", "Graph", "Node", "Value"])
def test_methods_and_properties(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def fresh():
        model = onnxcut.load(MODEL)
        return {"Model": model, "Graph": model.graph, "Node": model.graph.nodes[0], "Value": model.graph.inputs[0]}

    good = {
        "add_node": {"op_type": "Relu", "inputs": [], "attributes": {}, "outputs": 1, "name": "", "domain": ""},
        "add_input": {"name": "z", "dtype": "int8", "shape": [1]},
        "add_constant": {"array": 1, "name": ""},
        "set_input": {"index": 0, "value": None},
        "set_attribute": {"name": "a", "value": 1},
        "set_metadata": {"key": "a", "value": "b"},
        "from_path": {"path": "no", "lazy": False},
    }
    for name, member in vars(getattr(onnxcut, kind)).items():
        if name.startswith("_"):
            continue
        if isinstance(member, property):
            for wrong in WRONG if member.fset else []:
                parts = fresh()
                expect_own_error(setattr, parts[kind], name, wrong)
                expect_own_error(parts["Model"].to_bytes)
            continue
        for wrong in WRONG:
            expect_own_error(getattr(fresh()[kind], name), wrong)
        vary(getattr(fresh()[kind], name), good.get(name, {}))
    vary(getattr(onnxcut, kind), {"opset": 17})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: onnxcut.simplify(MODEL, opset="17"), "simplify(): opset takes an integer or None, not str"),
        (lambda: onnxcut.simplify(MODEL, dims={"n": 1.5}), "not dict with float"),
        (lambda: onnxcut.load(MODEL).graph.add_node("Relu"), "Graph.add_node(): missing a required argument: 'inputs'"),
        (lambda: onnxcut.load(MODEL).graph.nodes[0].set_input("0", None), "index takes an integer, not str"),
        (
            lambda: setattr(onnxcut.load(MODEL).graph, "outputs", ["a"]),
            "(each item an onnxcut.Value), not list with str",
        ),
    ],
)
def test_the_message_names_the_argument(call, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        call()
