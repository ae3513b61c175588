"""Loading and saving lose nothing, and accept irregular files."""

import numpy as np
import onnx
import pytest
import support
from onnx import TensorProto, helper, numpy_helper
from support import assert_same_results, op_types, shapes

UNKNOWN_FIELD = b"\xc2\x3e\x05later"  # field 1000
CHAIN = "g (float[n,2] x) => (float[n,2] y) { a = Sin(x) b = Cos(a) y = Tanh(b) }"


def parse(text: str, **more) -> onnx.ModelProto:
    """Without the empty strings that the text parser sets, which count when messages are compared."""
    model = support.parse(text, **more)
    for node in (node for body in (model.graph, *model.functions) for node in body.node):
        for field in ("domain", "overload"):
            if not getattr(node, field):
                node.ClearField(field)
    return model


def with_vendor_node(**attributes) -> onnx.ModelProto:
    model = parse("g (float[2] x) => (float[2] y) { y = vendor.Op(x) }")
    model.opset_import.add(domain="vendor", version=1)
    model.graph.node[0].attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
    return model


def annotate(message, text: str) -> None:
    message.doc_string = text
    if hasattr(message, "metadata_props"):
        message.metadata_props.add(key="about", value=text)
    message.MergeFromString(UNKNOWN_FIELD)


def sparse(name: str) -> onnx.SparseTensorProto:
    values = numpy_helper.from_array(np.float32([5]), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([1])), [2])


def test_annotations_and_unknown_fields_survive(onnxcut):
    model = parse(
        "g (float[n,2] x) => (float[n,2] y) <float[n,2] a> { a = LeakyRelu<alpha=0.5>(x) y = Add(a, w) }",
        w=np.float32([1, 2]),
    )
    graph = model.graph
    parts = [model, graph, graph.node[0], graph.node[0].attribute[0], graph.initializer[0]]
    for number, part in enumerate([*parts, graph.input[0], graph.output[0], graph.value_info[0]]):
        annotate(part, f"part {number} ✓")
    graph.input[0].type.denotation = "TENSOR"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.quantization_annotation.add(tensor_name="a").quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="w")
    model.training_info.add().algorithm.name = "training"
    model.producer_name, model.producer_version, model.domain, model.model_version = "maker", "1.2", "org.example", 7
    assert onnxcut.apply(model) == model


def test_every_kind_of_attribute_survives(onnxcut):
    tensor, body = numpy_helper.from_array(np.int64([1, -2]), "t"), parse("b () => (float[2] r) { r = Neg(x) }").graph
    annotate(tensor, "labelled")
    kind = helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.INT8, ["n", 1]))
    single = {"i": -(2**63), "f": -0.0, "s": b"\xff\0", "t": tensor, "g": body, "sparse": sparse("s"), "type": kind}
    model = with_vendor_node(**single, **{name + "_list": [value, value] for name, value in single.items()})
    model.graph.node[0].attribute.add(name="empty", type=onnx.AttributeProto.FLOATS)
    assert onnxcut.apply(model, "--no-simplify") == model


@pytest.mark.parametrize("count", [5, 70_001])
def test_every_element_type_survives_in_its_typed_field(onnxcut, count):
    model = with_vendor_node()
    for name, number in TensorProto.DataType.items():
        if number == TensorProto.UNDEFINED:
            continue
        numbers = np.resize(np.float32([1, 0, -2, 1, 1] if not name.startswith("U") else [1, 0, 3, 2, 1]), count)
        values = numbers.astype(str if name == "STRING" else helper.tensor_dtype_to_np_dtype(number))
        model.graph.initializer.append(helper.make_tensor(name, number, [count], values))
        model.graph.node[0].input.append(name)
    model.ir_version = onnx.IR_VERSION
    result = onnxcut.apply(model, "--no-simplify")
    for before, after in zip(model.graph.initializer, result.graph.initializer, strict=True):
        assert not before.raw_data
        assert after == numpy_helper.from_array(numpy_helper.to_array(before), before.name), before.name


def test_sparse_initializers_and_other_types_survive(onnxcut):
    model = parse(
        """g (seq(float[n]) s, optional(float[2]) o, map(int64, float[]) m, sparse_tensor(float[2]) p) => (seq(float[n]) y)
        { y = vendor.Op(s, o, m, p, "", w) }"""
    )
    model.opset_import.add(domain="vendor", version=1)
    model.graph.sparse_initializer.append(sparse("w"))
    assert onnxcut.apply(model) == model


def test_functions_survive(onnxcut):
    model = parse(
        """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[2] x) => (float[2] y) { a = local.Leak:one<slope=0.25>(x) y = local.Leak:two(a) }
        <domain: "local", overload: "one", opset_import: ["" : 18]>
        Leak <slope> (v) => (r) <float[2] t> { t = Neg(v) r = LeakyRelu<alpha: float = @slope>(t) }
        <domain: "local", overload: "two", opset_import: ["" : 18]>
        Leak <slope: float = 0.5> (v) => (r) { r = LeakyRelu<alpha: float = @slope>(v) }"""
    )
    annotate(model.functions[0], "first")
    result = onnxcut.apply(model, "--no-simplify")
    assert result.functions == model.functions
    assert_same_results(model, result)


def test_the_same_model_gives_the_same_bytes(onnxcut):
    first = onnxcut.apply("g (float[n,6] x) => (float[n,6] y) { s = Shape(x) a = Sin(x) y = Reshape(a, s) }")
    assert onnxcut.apply(first).SerializeToString() == first.SerializeToString()


def test_nodes_out_of_order_are_sorted(onnxcut):
    model = parse(CHAIN)
    model.graph.node.reverse()
    assert op_types(onnxcut.apply(model)) == ["Sin", "Cos", "Tanh"]


def test_equally_named_nodes_get_names_of_their_own(onnxcut):
    model = parse(CHAIN)
    for node, name in zip(model.graph.node, ["same", "same", "same_1"], strict=True):
        node.name = name
    assert [node.name for node in onnxcut.apply(model).graph.node] == ["same", "same_2", "same_1"]


def test_the_default_domain_may_be_spelled_out(onnxcut):
    model = parse("g (float[2] x) => (float[2] y) { a = Identity(x) y = Sin(a) }")
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    assert op_types(onnxcut.apply(model)) == ["Sin"]


def test_a_weight_that_is_written_twice_counts_once(onnxcut):
    model = parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }", w=np.float32([1, 2]))
    model.graph.initializer.append(model.graph.initializer[0])
    assert len(onnxcut.apply(model).graph.initializer) == 1


def test_stale_shapes_are_replaced(onnxcut):
    result = onnxcut.apply("g (float[-1,2] x) => (float[-1,9] y) <float[1,5] a> { a = Sin(x) y = Cos(a) }")
    assert shapes([*result.graph.input, *result.graph.value_info, *result.graph.output]) == dict.fromkeys(
        "xay", ["", 2]
    )


def test_an_opset_that_is_too_new_is_passed_through(onnxcut):
    model = parse("g (float[2] x) => (float[2] y) { a = Identity(x) y = Novel<k=1>(a, w) }", opset=99)
    model.graph.initializer.add(name="w", dims=[4], data_type=99, raw_data=b"abc")
    onnxcut(onnxcut.save(model), "-o", "out.onnx")
    result = onnx.load(onnxcut.folder / "out.onnx")
    assert op_types(result) == ["Identity", "Novel"]
    assert result.opset_import == model.opset_import
    assert result.graph.initializer == model.graph.initializer
