"""Steps that change names, order, batch size, types, layout and preprocessing."""

import itertools
import json

import numpy as np
import onnx
import pytest
from support import assert_same_results, op_types, parse, random_feeds, run, shapes

PAIR = """g (float[2] in_a, float[2] in_b) => (float[2] out_sum, float[2] out_diff) {
    [negate] inner = Neg(in_b)
    out_sum = Add(in_a, in_b)
    out_diff = Add(in_a, inner)
}"""
RNG = np.random.default_rng(0)


def weights(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def as_lists(results):
    return {name: value.tolist() for name, value in results.items()}


def test_rename(onnxcut):
    steps = [
        {
            "step": "rename",
            "tensors": {"in_a": "in_b", "in_b": "in_a", "re:^out_(.*)": "$1/\\1"},
            "nodes": {"re:e": "E"},
        },
        {"step": "rename", "tensors": {"re:_": ".", "sum/sum": "inner"}},
        {"step": "rename", "only": "inputs", "tensors": {"re:^in": "x"}},
    ]
    result = onnxcut.apply(PAIR, "--no-simplify", steps=steps)
    assert result.graph.node[0].name == "nEgatE"
    assert as_lists(run(result, {"x.b": np.float32([5, 5]), "x.a": np.float32([1, 2])})) == {
        "inner": [6, 7],
        "diff/diff": [4, 3],
    }


def test_reorder(onnxcut):
    model = parse(PAIR)
    result = onnxcut.apply(model, steps=[{"step": "reorder", "inputs": "in_b", "outputs": ["re:diff", "re:out"]}])
    assert list(shapes(result.graph.input)) + list(shapes(result.graph.output)) == [
        "in_b",
        "in_a",
        "out_diff",
        "out_sum",
    ]
    feeds = random_feeds(model, 0)
    assert as_lists(run(result, feeds)) == as_lists(run(model, feeds))


def test_set_metadata(onnxcut):
    model = parse(
        '<ir_version: 8, opset_import: ["" : 17], producer_name: "old", metadata_props: ["a": "1", "b": "2", "c": "3"]>'
        + PAIR
    )
    step = {
        "step": "set_metadata",
        "entries": {"a": "é", "b": None, "names": ["猫", 1]},
        "description": ["x", "y"],
        "producer": "me",
        "model_version": 7,
        "graph_name": "net",
    }
    result = onnxcut.apply(model, steps=[step])
    entries = {entry.key: entry.value for entry in result.metadata_props}
    assert (list(entries), entries["a"], json.loads(entries["names"])) == (["a", "c", "names"], "é", ["猫", 1])
    assert (result.doc_string, result.producer_name, result.model_version, result.graph.name) == (
        "x\ny",
        "me",
        7,
        "net",
    )
    assert_same_results(model, result)
    assert not onnxcut.apply(model, steps=[{"step": "set_metadata", "clear": True}]).metadata_props


@pytest.mark.parametrize(
    ("step", "status", "message"),
    [
        ({"step": "rename"}, 2, "give 'tensors' or 'nodes'"),
        ({"step": "rename", "tensors": {"iner": "x"}}, 2, "did you mean 'inner'"),
        ({"step": "rename", "tensors": {"in_a": "in_b"}}, 1, "would both be named 'in_b'"),
        ({"step": "rename", "tensors": {"re:^out.*": "out"}}, 1, "would both be named 'out'"),
        ({"step": "rename", "tensors": {"inner": "in_a"}}, 1, "would both be named"),
        ({"step": "rename", "tensors": {"in_a": ""}}, 2, "would have no name"),
        ({"step": "rename", "tensors": {"re:(a)": "$2"}}, 2, "not a valid replacement for this pattern"),
        ({"step": "rename", "only": "outputs", "tensors": {"in_a": "x"}}, 2, "matches none of the outputs"),
        ({"step": "reorder", "outputs": "out_sun"}, 2, "did you mean 'out_sum'"),
        ({"step": "reorder"}, 2, "give 'inputs' or 'outputs'"),
        ({"step": "set_metadata", "entries": ["a"]}, 2, "takes an object"),
        ({"step": "set_metadata", "graph_name": ""}, 2, "cannot be empty"),
        ({"step": "set_shape"}, 2, "give 'inputs' or 'dims'"),
        ({"step": "set_shape", "inputs": {"in_a": [3]}}, 1, "could no longer run"),
        ({"step": "set_batch", "size": 0.5}, 2, "is no size"),
        ({"step": "set_batch", "size": 0}, 2, "at least 1"),
        ({"step": "set_input_type", "type": "uint8"}, 2, "has 2 inputs, so name the one"),
        ({"step": "set_input_type", "inputs": "in_a", "type": "complex64"}, 1, "would not be valid"),
        ({"step": "set_output_type", "outputs": "in_a", "type": "uint8"}, 2, "no output 'in_a'"),
        ({"step": "set_output_type", "outputs": "out_sum", "type": "int4"}, 1, "would not be valid"),
        ({"step": "set_layout", "inputs": "in_a", "layout": "NHWC"}, 1, "which is no image"),
        ({"step": "preprocess", "inputs": "in_a", "mean": [1, 2, 3], "std": [1, 2]}, 2, "one for each channel"),
        ({"step": "preprocess", "inputs": "in_a", "std": 0}, 2, "cannot be 0"),
        ({"step": "preprocess", "inputs": "in_a", "mean": [1, 2, 3]}, 1, "give 'axis'"),
        ({"step": "preprocess", "inputs": "in_a", "mean": [1, 2, 3], "axis": 0}, 1, "has 2 channels, not 3"),
        ({"step": "freeze_inputs", "inputs": "in_a"}, 2, "unknown key 'inputs'"),
    ],
)
def test_errors(onnxcut, step, status, message):
    assert message in onnxcut.refuses(PAIR, steps=[step], status=status)


def test_types(onnxcut):
    steps = [
        {"step": "set_input_type", "inputs": "re:in", "type": "uint8"},
        {"step": "set_output_type", "outputs": "out_diff", "type": "int32"},
    ]
    results = run(onnxcut.apply(PAIR, steps=steps), {"in_a": np.uint8([200, 1]), "in_b": np.uint8([200, 3])})
    assert as_lists(results) == {"out_sum": [400, 4], "out_diff": [0, -2]}
    assert [value.dtype for value in results.values()] == [np.float32, np.int32]


@pytest.mark.parametrize(
    ("old", "layout", "new", "axes"),
    [
        ("n,3,4,5", "NHWC", ["n", 4, 5, 3], (0, 2, 3, 1)),
        ("3,4,5", "nhwc", [4, 5, 3], (1, 2, 0)),
        ("2,4,5,6,3", "NCHW", [2, 3, 4, 5, 6], (0, 4, 1, 2, 3)),
    ],
)
def test_layout(onnxcut, old, layout, new, axes):
    model = parse(f"g (float[{old}] x) => (float[{old}] y) {{ y = Softmax<axis = 1>(x) }}")
    x = random_feeds(model, 0)["x"]
    expected = run(model, {"x": x})["y"]
    result = onnxcut.apply(model, steps=[{"step": "set_layout", "layout": layout}])
    assert shapes(result.graph.input) == {"x": new}
    np.testing.assert_allclose(run(result, {"x": x.transpose(axes)})["y"], expected, rtol=1e-6)
    result = onnxcut.apply(model, steps=[{"step": "set_layout", "layout": layout, "outputs": "y"}])
    assert shapes(result.graph.output) == {"y": new}
    np.testing.assert_allclose(run(result, {"x": x})["y"], expected.transpose(axes), rtol=1e-6)


# Each has the layout already: the input's shape, what computes y, and whether y has that layout too.
LAID_OUT = {
    "colors last": ("NHWC", "n,h,w,3", "y = Relu(x)", True),
    "colors first": ("NCHW", "3,8,8", "y = Relu(x)", True),
    "convolved": ("NCHW", "1,8,5,3", "r = Relu(x) c = Conv(r, w) y = Sigmoid(c)", True),
    "transposed and convolved": ("NHWC", "1,3,5,8", "t = Transpose<perm=[0,3,1,2]>(x) y = Conv(t, w)", False),
    "transposed back": (
        "NHWC",
        "1,3,5,8",
        "t = Transpose<perm=[0,3,1,2]>(x) c = Conv(t, w) y = Transpose<perm=[0,2,3,1]>(c)",
        True,
    ),
}


@pytest.mark.parametrize("name", LAID_OUT)
def test_a_layout_that_is_there_already_is_refused(onnxcut, name):
    layout, shape, body, is_kept = LAID_OUT[name]
    unknown = ",".join("?" for _ in shape.split(","))
    model = parse(f"g (float[{shape}] x) => (float[{unknown}] y) {{ {body} }}", w=weights(8, 8, 1, 1))
    step = {"step": "set_layout", "layout": layout}
    for each in [step, step | {"outputs": "y"}] if is_kept else [step]:
        assert f"which is {layout} already" in onnxcut.refuses(model, steps=[each], status=1)
    assert shapes(onnxcut.apply(model, steps=[step | {"check": False}]).graph.input) != shapes(model.graph.input)
    # The convolution decides, even where the other end has the size 3.
    other = step | {"layout": "NCHW" if layout == "NHWC" else "NHWC"}
    assert shapes(onnxcut.apply(model, steps=[other]).graph.input) != shapes(model.graph.input)


NORMALISE = {
    "step": "preprocess",
    "scale": 1 / 255,
    "mean": [0.4, 0.5, 0.6],
    "std": [0.2, 0.3, 0.4],
    "reverse_channels": True,
}


def normalised(bgr):
    return (
        (bgr[:, ::-1] / 255 - np.reshape([0.4, 0.5, 0.6], (3, 1, 1))) / np.reshape([0.2, 0.3, 0.4], (3, 1, 1))
    ).astype("f")


@pytest.mark.parametrize(
    ("body", "flags", "types"),
    [
        ("y = Conv(x, w)", [], ["Conv"]),
        ("y = Conv(x, w, b)", [], ["Conv"]),
        ("y = Conv<pads = [0, 0, 1, 0]>(x, w, b)", [], ["Sub", "Conv"]),
        ('y = Conv<auto_pad = "SAME_UPPER">(x, w, b)', [], ["Sub", "Conv"]),
        (
            "a = Conv(x, w) c = Conv(a, w) d = Conv<dilations = [2, 2]>(x, w) y = Add(c, d)",
            [],
            ["Conv", "Conv", "Conv", "Add"],
        ),
        ("y = Conv<group = 3>(x, grouped)", [], ["Gather", "Sub", "Mul", "Conv"]),
        ("a = Conv<pads = [1, 1, 1, 1]>(x, w) y = Add(a, x)", [], ["Gather", "Sub", "Mul", "Conv", "Add"]),
        ("y = Conv(x, w)", ["--exact"], ["Gather", "Sub", "Mul", "Conv"]),
    ],
)
def test_preprocess_is_folded_only_where_that_is_exact(onnxcut, body, flags, types):
    text = f"g (float[1,3,8,8] x) => (float[1,3,h,w] y) {{ {body} }}"
    model = parse(text, w=weights(3, 3, 3, 3), b=weights(3), grouped=weights(3, 1, 3, 3))
    result = onnxcut.apply(model, "--no-simplify", *flags, steps=[NORMALISE])
    assert op_types(result) == types
    bgr = RNG.integers(0, 256, (1, 3, 8, 8)).astype("f")
    np.testing.assert_allclose(
        run(result, {"x": bgr})["y"], run(model, {"x": normalised(bgr)})["y"], rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize(
    "steps",
    itertools.permutations(
        [NORMALISE, {"step": "set_input_type", "type": "uint8"}, {"step": "set_layout", "layout": "NHWC"}]
    ),
)
def test_preprocessing_steps_come_in_any_order(onnxcut, steps):
    model = parse(
        "g (float[1,3,8,9] x) => (float[1,2,8,9] y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }", w=weights(2, 3, 3, 3)
    )
    bgr = RNG.integers(0, 256, (1, 3, 8, 9)).astype(np.uint8)
    actual = run(onnxcut.apply(model, steps=list(steps)), {"x": bgr.transpose(0, 2, 3, 1)})["y"]
    np.testing.assert_allclose(actual, run(model, {"x": normalised(bgr)})["y"], rtol=1e-4, atol=1e-4)


def sizes(*numbers):
    return np.array(numbers, np.int64)


BAKED = {
    "flatten": ("1,4,2,2", "r = Reshape(x, s) y = MatMul(r, w)", 2, {"s": sizes(1, -1), "w": weights(16, 3)}),
    "batch of two": (
        "2,4,6",
        "r = Reshape(x, s) e = Expand(r, t) y = Softmax(e)",
        4,
        {"s": sizes(2, 4, 2, 3), "t": sizes(2, 4, 2, 3)},
    ),
    "heads": (
        "1,5,8",
        "t = Transpose<perm = [1, 0, 2]>(x) h = Reshape(t, s) p = Softmax<axis = 0>(h) f = Reshape(p, flat) m = MatMul(f, w) "
        "u = Reshape(m, back) y = Transpose<perm = [1, 0, 2]>(u)",
        3,
        {"s": sizes(5, 2, 4), "flat": sizes(5, 8), "w": weights(8, 8), "back": sizes(5, 1, 8)},
    ),
    "class token": ("1,4,3", "y = Concat<axis = 1>(token, x)", 3, {"token": weights(1, 1, 3)}),
    "resize": ("1,2,3,3", 'y = Resize(x, "", "", s)', 4, {"s": sizes(1, 2, 6, 6)}),
    "slice": ("1,4", "y = Slice(x, s, e)", 2, {"s": sizes(0, 1), "e": sizes(1, 3)}),
    "dynamic sides": ("1,4,h,w", "y = Reshape(x, s)", 3, {"s": sizes(1, 2, -1)}),
    "state": (
        "1,3,2",
        't = Transpose<perm = [1, 0, 2]>(x) all, last = GRU<hidden_size = 2>(t, w, r, "", "", h) y = Transpose<perm = [1, 0, 2]>(last)',
        3,
        {"w": weights(1, 6, 2), "r": weights(1, 6, 2), "h": weights(1, 1, 2)},
    ),
}


@pytest.mark.parametrize("size", [6, "n"])
@pytest.mark.parametrize("case", BAKED)
def test_set_batch(onnxcut, case, size):
    shape, body, rank, constants = BAKED[case]
    model = parse(f"g (float[{shape}] x) => (float[{','.join('?' * rank)}] y) {{ {body} }}", **constants)
    result = onnxcut.apply(model, steps=[{"step": "set_batch", "size": size}])
    assert shapes(result.graph.input)["x"][0] == shapes(result.graph.output)["y"][0] == size
    batches = [random_feeds(model, 2 * seed)["x"] for seed in range(6 // int(shape[0]))]
    expected = np.concatenate([run(model, {"x": x})["y"] for x in batches])
    np.testing.assert_allclose(run(result, {"x": np.concatenate(batches)})["y"], expected, rtol=1e-4, atol=1e-5)


def test_a_baked_batch_size_points_to_set_batch(onnxcut):
    model = "g (float[1,2,3] x) => (float[1,6] y) <int64[2] to = {1, 6}> { y = Reshape(x, to) }"
    assert "--recipe set_batch --set size=" in onnxcut.refuses(model, "--input-shape", "4,2,3", status=1)
    assert shapes(onnxcut.apply(model, "--recipe", "set_batch", "--set", "size=4").graph.output) == {"y": [4, 6]}


def test_set_batch_refuses_a_detector_that_would_look_at_one_image_only(onnxcut):
    text = "g (float[1,4] x) => (float[n] y) { r = Gather(x, zero) m = Less(r, far) y = Compress(r, m) }"
    model = parse(text, zero=np.int64(0), far=np.float32(100))
    assert "do not give in 'y'" in onnxcut.refuses(model, steps=[{"step": "set_batch", "size": "n"}], status=1)
    onnxcut.apply(model, steps=[{"step": "set_batch", "size": 2, "check": False}])


def test_set_batch_names_the_node_that_has_no_rule(onnxcut):
    model = parse("g (float[1,2,2] x) => (float y) { r = Gather(x, zero) y = Det(r) }", zero=np.int64(0))
    assert "Det node" in onnxcut.refuses(model, steps=[{"step": "set_batch", "size": "n"}], status=1)


@pytest.mark.parametrize("size", [3, "n"])
@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    "body",
    [
        "first = Gather(x, zero) t = Transpose(first) y = Softmax<axis=0>(t)",
        "c = Conv(x, w) p = MaxPool<kernel_shape=[2,2]>(c) f = Reshape(p, flat) v, i = TopK(f, two) y = Gather(f, i)",
        "s = Shape(x) n = Cast<to=1>(s) m = ReduceMean<keepdims=0>(x) y = Mul(n, m)",
        "first = Gather(x, zero) a, b = Split(first) t = Transpose<perm=[0,2,1]>(b) m = MatMul(a, t) y = Concat<axis=1>(m, m)",
        "first = Gather(x, zero) p = Pad(first, pads) t = Tile(p, three) y = CumSum<reverse=1>(t, zero)",
        "first = Gather(x, zero) f = Reshape(first, flat) m = ReduceMean<keepdims=0>(f) y = Clip(f, m)",
        "first = Gather(x, zero) f = Reshape(first, flat) m = MatMul(f, f) y = Mul(f, m)",
        "first = Gather(x, zero) i = ArgMax<axis=2, keepdims=0>(first) y = Gather<axis=1>(first, i)",
        "first = Gather(x, zero) i = ArgMax<axis=0, keepdims=0>(first) y = Gather(first, i)",
        "first = Gather(x, zero) i = ArgMax<axis=0, keepdims=0>(first) y = Gather<axis=1>(w, i)",
        "first = Gather(x, zero) i = ArgMax<axis=0, keepdims=0>(first) j = ArgMin<axis=1>(i) k = Mod(j, two) y = GatherND(first, k)",
        "f = Reshape(x, flat) v, i = TopK(f, two) n = Neg(v) y = ScatterElements(f, i, n)",
        "f = Reshape(x, flat) i = ArgMax(f) v = ReduceMin<keepdims=0>(f) y = ScatterND(f, i, v)",
        "r = Resize(x, none, none, larger) y = Gather(r, zero)",
        "m = ReduceMax<keepdims=0>(x) b = Mul(box, m) i = Sub(two, two) r = RoiAlign(x, b, i) y = Gather(r, zero)",
    ],
)
def test_set_batch_gives_every_tensor_a_leading_axis_where_the_batch_is_built_in(onnxcut, body, opset, size):
    model = parse(
        f"g (float[1,2,4,4] x) => (y) <int64 zero = {{0}}, int64[1] two = {{2}}, int64[1] flat = {{-1}}> {{ {body} }}",
        opset,
        w=np.random.default_rng(0).random((3, 2, 1, 1), np.float32),
        pads=sizes(0, 1, 2, 0, 1, 0),
        three=sizes(2, 1, 3),
        larger=sizes(1, 2, 6, 8),
        none=np.zeros(0, np.float32),
        box=np.float32([[0, 0, 2, 3]]),
    )
    model = onnx.shape_inference.infer_shapes(model)
    result = onnxcut.apply(model, "--no-simplify", steps=[{"step": "set_batch", "size": size}])
    x = np.random.default_rng(1).random((3, 2, 4, 4), np.float32)
    alone = [run(model, {"x": sample[None]})["y"] for sample in x]
    expected = np.concatenate(alone) if len(alone[0]) == 1 else np.stack(alone)
    np.testing.assert_allclose(run(result, {"x": x})["y"], expected, rtol=1e-5, strict=True)
