"""A ModelProto is read and rebuilt field by field, which must give the same result as passing its bytes."""

import builtins
import gc
import threading

import numpy as np
import onnx
import onnxcut
import pytest
from onnx import helper, numpy_helper
from support import assert_same_results, op_types, parse

SIDE = 96
UNKNOWN_FIELD = b"\xa2\x38\x03new"


def matrix(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((SIDE, SIDE), np.float32)


@pytest.fixture
def model() -> onnx.ModelProto:
    """Large weights that stay, change, have an exact or near duplicate, and are in a node, a subgraph or a typed field."""
    nearly = matrix(0)
    nearly[-1, -1] += 1
    model = parse(
        f"""g (float[n,{SIDE}] x, bool c) => (float[n,{SIDE}] y) {{
          turned = Transpose(w) a = MatMul(x, kept) b = MatMul(a, turned) d = MatMul(b, duplicate) e = MatMul(d, nearly)
          k = Constant<value = float {{0}}>() f = MatMul(e, k) h = MatMul(f, typed)
          y = If<then_branch = yes () => (float[n,{SIDE}] p) {{ p = MatMul(h, inner) }},
                 else_branch = no () => (float[n,{SIDE}] q) {{ q = Abs(h) }}>(c)
        }}""",
        w=matrix(1),
        kept=matrix(0),
        duplicate=matrix(0),
        nearly=nearly,
    )
    graph = model.graph
    graph.node[5].attribute[0].t.CopyFrom(numpy_helper.from_array(matrix(2)))
    graph.node[-1].attribute[0].g.initializer.append(numpy_helper.from_array(matrix(3), "inner"))
    graph.initializer.append(helper.make_tensor("typed", onnx.TensorProto.FLOAT, [SIDE, SIDE], matrix(4).ravel()))
    graph.initializer[1].doc_string = graph.node[5].doc_string = graph.doc_string = model.doc_string = "kept"
    return model


def assert_like_its_bytes(model: onnx.ModelProto, **options) -> onnx.ModelProto:
    before = model.SerializeToString()
    result = onnxcut.simplify(model, **options)
    assert result == onnx.ModelProto.FromString(onnxcut.simplify(before, **options))
    assert model.SerializeToString() == before
    return result


def test_weights_of_every_kind(model):
    result = assert_like_its_bytes(model)
    assert "Transpose" not in op_types(result)
    assert {tensor.name for tensor in result.graph.initializer} == {"kept", "turned", "nearly", "k", "typed"}
    assert_same_results(model, result, feeds={"x": matrix(5)[:2], "c": np.array(True)})
    assert_like_its_bytes(model, simplify=False)


@pytest.mark.parametrize(
    "part",
    [
        lambda model: model,
        lambda model: model.graph,
        lambda model: model.graph.initializer[1],
        lambda model: model.graph.node[5],
        lambda model: model.graph.node[5].attribute[0].t,
    ],
)
@pytest.mark.parametrize("field", [UNKNOWN_FIELD, "doc_string"])
def test_unknown_fields_and_text_that_is_not_utf8_survive(model, part, field):
    if field == "doc_string":
        field = bytes([part(model).DESCRIPTOR.fields_by_name[field].number << 3 | 2]) + b"\x03\xff\xfe\xfd"
    part(model).MergeFromString(field)
    assert field in assert_like_its_bytes(model, simplify=False).SerializeToString()


def test_a_protobuf_that_cannot_list_unknown_fields(model, monkeypatch):
    real = builtins.__import__
    monkeypatch.setattr(
        builtins, "__import__", lambda name, *rest: real("missing" if name.endswith("unknown_fields") else name, *rest)
    )
    assert_like_its_bytes(model)


def test_external_data_that_onnx_has_loaded(model, tmp_path):
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True)
    assert_like_its_bytes(onnx.load(tmp_path / "model.onnx"))
    with pytest.raises(onnxcut.InputError, match="given by its path"):
        onnxcut.simplify(onnx.load(tmp_path / "model.onnx", load_external_data=False))


def test_a_sparse_initializer_does_not_shift_the_others(model):
    values, indices = numpy_helper.from_array(np.float32([1]), "sparse"), numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [SIDE, SIDE]))
    model.graph.node[1].input[1] = "sparse"
    assert len(assert_like_its_bytes(model).graph.sparse_initializer) == 1


def test_bytes_that_disagree_with_the_shape_are_refused(model):
    model.graph.initializer[1].raw_data += b"\0"
    with pytest.raises(onnxcut.InputError, match="'kept'.* bytes"):
        onnxcut.simplify(model)


@pytest.mark.parametrize("keep", [onnxcut.load, lambda m: onnxcut.load(m, lazy=True), lambda m: onnxcut.run(m).model])
def test_a_model_does_not_follow_its_proto(model, keep):
    kept = keep(model)
    model.graph.initializer[1].raw_data = bytes(4 * SIDE * SIDE)
    model.Clear()
    gc.collect()
    assert np.array_equal(kept.graph.tensor("kept").to_numpy(), matrix(0))


def test_weights_are_computed_on_several_threads_from_a_proto(tmp_path):
    """The writer's threads each need the GIL to read it."""
    weights = {f"w{i}": np.full((1024, 1024), i, np.float32) + np.arange(1024, dtype=np.float32) for i in range(4)}
    layers = " ".join(f"t{i} = Transpose(w{i}) v{i + 1} = MatMul(v{i}, t{i})" for i in range(4))
    model = parse(f"g (float[1,1024] v0) => (float[1,1024] v4) {{ {layers} }}", **weights)
    results = {}
    threads = [
        threading.Thread(target=lambda i=i: results.update({i: onnxcut.simplify(model, tmp_path / f"{i}.onnx")}))
        for i in range(2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results[0] == results[1] == onnx.load(tmp_path / "0.onnx")
    assert np.array_equal(numpy_helper.to_array(results[0].graph.initializer[-1]), weights["w3"].T)
