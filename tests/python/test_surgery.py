"""The edits that scripts for onnx-graphsurgeon make."""

import copy

import numpy as np
import onnx
import onnxcut
import pytest
from support import op_types, parse, run, shapes

X = {"x": np.float32([[1, -2]])}


@pytest.fixture
def model() -> onnxcut.Model:
    text = "g (float[1,2] x) => (float[1,2] y) { a = Mul(x, w) b = Relu(a) y = Neg(b) }"
    return onnxcut.load(parse(text, w=np.float32([2, 3])))


def checked(model: onnxcut.Model) -> onnx.ModelProto:
    onnx.checker.check_model(proto := model.to_proto(), full_check=True)
    return proto


def test_an_operator_is_changed_in_place(model):
    node = model.graph.node("op:Relu")
    node.op_type = "LeakyRelu"
    node.attributes["alpha"] = 0.5
    assert run(checked(model), X)["y"].tolist() == [[-2, 3]]
    del node.attributes["alpha"]
    node.op_type = "Cast"
    node.attributes.update(to=np.int32)
    assert model.graph.outputs[0].dtype == np.int32 == np.dtype(model.graph.outputs[0].dtype)
    assert run(checked(model), X)["y"].tolist() == [[-2, 6]]


@pytest.mark.parametrize("domain", ["", "trt.plugins"])
def test_a_plugin_keeps_the_type_of_the_operator_that_it_was(model, domain):
    node = model.graph.node("op:Neg")
    node.op_type, node.domain = "Plugin", domain
    proto = onnxcut.simplify(model).to_proto()
    assert (proto.graph.node[-1].domain, proto.graph.node[-1].op_type) == (domain, "Plugin")
    assert shapes(proto.graph.output) == {"y": [1, 2]}


def test_a_plugins_types_are_declared_and_followed(model):
    graph = model.graph
    count, boxes = graph.add_node("MyNMS_TRT", [graph.tensor("b"), 0.5], outputs=["count", "boxes"]).outputs
    count.dtype, count.shape = onnx.TensorProto.INT32, [1, 1]
    boxes.shape = [1, 7]
    boxes.dtype, boxes.shape = np.float16, ["n", None, 4]
    turned = graph.add_node("Transpose", [boxes], outputs=["turned"]).output
    assert (turned.dtype, turned.shape) == ("float16", [4, "?", "n"])
    graph.outputs = [count, turned]
    outputs = onnxcut.simplify(model).to_proto().graph.output
    assert [(end.type.tensor_type.elem_type, shapes([end])[end.name][0]) for end in outputs] == [(6, 1), (10, 4)]


def test_an_input_gets_another_size_and_type(model):
    x, y = model.graph.inputs[0], model.graph.outputs[0]
    x.shape[0] = "batch"
    assert y.shape == ["batch", 2]
    x.dtype = np.dtype("float64")
    model.graph.tensor("w").set_numpy(np.float64([2, 3]))
    assert shapes(checked(model).graph.output) == {"y": ["batch", 2]}
    assert run(checked(model), {"x": np.ones((3, 2))})["y"].tolist() == [[-2, -3]] * 3


def test_an_output_of_a_plugin_needs_a_type_but_no_name(model):
    model.graph.outputs = [output := model.graph.add_node("Magic_TRT", model.graph.inputs).output]
    with pytest.raises(onnxcut.RequestError, match="set its dtype"):
        model.to_bytes()
    output.dtype = "int8"
    model.graph.remove_dead_code()
    assert op_types(model.to_proto()) == ["Magic_TRT"]


@pytest.mark.parametrize(
    ("name", "value", "words"), [("dtype", "float16", "one type"), ("shape", [4], "no longer run")]
)
def test_an_input_that_breaks_a_later_node_is_not_saved(name, value, words):
    model = onnxcut.load(parse("g (float[2] x) => (float[2] y) { a = Sin(x) y = Add(a, w) }", w=np.float32([1, 2])))
    setattr(model.graph.inputs[0], name, value)
    with pytest.raises(onnxcut.InputError, match=words):
        model.to_bytes()


def test_a_type_that_is_proven_otherwise_is_refused(model):
    before, b = model.to_bytes(), model.graph.tensor("b")
    for name, value in [("dtype", "int64"), ("shape", [1, 3]), ("shape", [2])]:
        with pytest.raises(onnxcut.InputError, match=r"gives float32\[1,2\], not"):
            setattr(b, name, value)
    with pytest.raises(onnxcut.InputError, match="set_numpy"):
        model.graph.tensor("w").dtype = np.float16
    assert model.to_bytes() == before


def test_a_computed_tensor_becomes_the_input(model):
    graph, a = model.graph, model.graph.tensors["a"]
    graph.inputs = [a]
    a.name, a.shape = "features", [None, 2]
    assert graph.inputs == [a]
    proto = checked(model)
    assert (op_types(proto), shapes(proto.graph.input)) == (["Relu", "Neg"], {"features": ["", 2]})
    graph.remove_dead_code()
    assert model.to_proto() == proto


def test_an_input_that_is_still_needed_cannot_go(model):
    x = model.graph.inputs.pop()
    with pytest.raises(onnxcut.InputError, match="still need 'x'"):
        model.to_bytes()
    model.graph.inputs += [model.graph.tensor("w"), x]
    assert run(checked(model), {**X, "w": np.float32([1, -1])})["y"].tolist() == [[-1, -2]]


def test_a_new_node_takes_over_a_tensor(model):
    graph, y = model.graph, model.graph.outputs[0]
    clip = graph.add_node("Clip", [graph.tensor("a"), -1, 1], outputs=[y])
    graph.remove_dead_code()
    assert (y.producer, y.name, op_types(checked(model))) == (clip, "y", ["Mul", "Clip"])
    assert run(checked(model), X)["y"].tolist() == [[1, -1]]


def test_pythons_numbers_take_the_type_that_the_operator_wants():
    model = onnxcut.Model(opset=13)
    graph = model.graph
    x = graph.add_input("x", np.float16, [None, 4])
    part = graph.add_node("Slice", [graph.add_node("Mul", [2, x]).output, [1], [3], [1]]).output
    graph.outputs.append(graph.add_node("Where", [[True, False], part, 0.5], outputs=["y"]).output)
    y = run(checked(model), {"x": np.float16([[1, 2, 3, 4]])})["y"]
    assert (y.dtype, y.tolist()) == (np.float16, [[4, 0.5]])
    with pytest.raises(TypeError, match=r"int64 here, which cannot hold 1\.5"):
        graph.add_node("Reshape", [x, [1.5]])
    assert graph.add_node("Pow", [x, np.float64(2)]).inputs[1].dtype == "float64"


def test_lists_write_through_and_their_copies_do_not(model):
    graph, node = model.graph, model.graph.node("op:Mul")
    stale = graph.outputs
    graph.outputs.append(graph.tensor("a"))
    stale.insert(0, graph.tensor("b"))
    node.inputs[-1] = np.float32(10)
    for plain in (list(graph.outputs), graph.outputs[:], copy.copy(graph.outputs), graph.outputs + []):
        plain.clear()
    assert [(name, value.tolist()) for name, value in run(checked(model), X).items()] == [
        ("b", [[10, 0]]),
        ("y", [[-10, 0]]),
        ("a", [[10, -20]]),
    ]


def test_a_node_gains_an_output_and_the_graph_prints(model):
    node = model.graph.node("op:Relu")
    node.op_type = "Dropout"
    model.graph.outputs.append(node.add_output("mask"))
    assert run(checked(model), X)["mask"].all()
    assert "Dropout(a)" in str(model.graph)
