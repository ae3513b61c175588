"""float16, explicit_pads, external_data and assert."""

import itertools

import numpy as np
import onnx
import pytest
from support import ROOT, assert_same_results, op_types, parse, random_feeds, run, scene_feeds

RNG = np.random.default_rng(0)
FLOAT16 = [{"step": "float16"}]


def weights(*shape, scale=1.0):
    return (RNG.normal(size=shape) * scale / np.sqrt(shape[0])).astype(np.float32)


def halves(model):
    """The operators that give float16, casts aside."""
    names = {
        value.name for value in model.graph.value_info if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    }
    return [node.op_type for node in model.graph.node if node.op_type != "Cast" and node.output[0] in names]


def between_layers(body, **more):
    """`body` makes b of a."""
    text = f"g (float[4,8] x) => (float[4,8] y) {{ a = MatMul(x, w) {body} c = MatMul(b, v) y = Tanh(c) }}"
    return parse(text, **{"w": weights(8, 8), "v": weights(8, 8)} | more)


def test_float16_keeps_the_interface(onnxcut):
    model = between_layers("b = Relu(a)")
    result = onnxcut.apply(model, steps=FLOAT16)
    assert halves(result) == ["MatMul", "Relu", "MatMul"]
    assert {tensor.data_type for tensor in result.graph.initializer} == {onnx.TensorProto.FLOAT16}
    assert_same_results(model, result, tolerance=1e-2)
    assert halves(onnxcut.apply(model, steps=[{"step": "float16", "keep": "op:Relu"}])) == ["MatMul", "MatMul"]
    assert "no 'Conv' node" in onnxcut.refuses(model, steps=[{"step": "float16", "keep": "op:Conv"}])


@pytest.mark.parametrize(
    ("body", "more", "kept"),
    [
        (
            "m = Add(a, mask) b = Softmax(m)",
            {"mask": np.float32([[0], [0], [0], [0]]) + np.float32([0] * 7 + [-1e9])},
            {"Add", "Softmax"},
        ),
        (
            "k = Mul(a, big) s = Mul(k, k) r = ReduceMean<axes = [1]>(s) q = Sqrt(r) b = Div(k, q)",
            {"big": np.float32(500)},
            {"ReduceMean", "Sqrt", "Div"},
        ),
        ("z = Relu(a) d = Add(z, tiny) b = Div(z, d)", {"tiny": np.float32(1e-12)}, {"Add", "Div"}),
        (
            "m = MatMul(a, u) r = Relu(m) b = Softsign(r)",
            {"w": weights(8, 8, scale=1000), "u": weights(8, 8, scale=1000)},
            {"Relu", "Softsign"},
        ),
    ],
    ids=["mask", "variance", "epsilon", "measured"],
)
def test_float16_leaves_what_would_overflow(onnxcut, body, more, kept):
    model = between_layers(body, **more)
    result = onnxcut.apply(model, "--no-simplify", steps=FLOAT16)
    assert "MatMul" in halves(result)
    assert not kept & set(halves(result))
    assert_same_results(model, result, tolerance=3e-2)


def test_float16_leaves_the_decoding_of_distributions(onnxcut):
    """As YOLOv8 ends: each side of a box is the mean of a softmax over 16 bins, spelled as a Conv."""
    text = """g (float[1,8,4,4] x) => (float[1,1,4,4] y) {
        logits = Conv(x, w)  t = Transpose<perm=[0,2,3,1]>(logits)  p = Softmax(t)
        back = Transpose<perm=[0,3,1,2]>(p)  side = Conv(back, bins)  y = Mul(side, stride) }"""
    bins = np.arange(16, dtype=np.float32).reshape(1, 16, 1, 1)
    model = parse(text, w=weights(16, 8, 1, 1), bins=bins, stride=np.float32(32))
    assert halves(onnxcut.apply(model, "--no-simplify", steps=FLOAT16)) == ["Conv"]


def test_float16_leaves_angles(onnxcut):
    """Rotary embeddings: positions in the thousands, times frequencies."""
    text = """g (float[4,8] x, int64[4,1] places) => (float[4,8] y) {
        p = Cast<to=1>(places)  angles = MatMul(p, rates)  both = Concat<axis=1>(angles, angles)  c = Cos(both)
        a = MatMul(x, w)  b = Mul(a, c)  y = MatMul(b, w) }"""
    model = parse(text, w=weights(8, 8), rates=np.float32([[0.9, 0.7, 0.3, 0.1]]))
    result = onnxcut.apply(model, "--no-simplify", steps=FLOAT16)
    assert halves(result) == ["MatMul", "Mul", "MatMul"]
    feeds = {"x": weights(4, 8), "places": np.int64([[8001], [8002], [8003], [8004]])}
    assert_same_results(model, result, feeds, tolerance=1e-2)


def test_verification_measures_what_float16_costs(onnxcut):
    text = (
        "g (float[4,8] x) => (int64[4,1] best) { a = MatMul(x, w) logits = MatMul(a, w) best = ArgMax<axis=1>(logits) }"
    )
    onnxcut.apply(parse(text, w=weights(8, 8)), "--verify", "--no-simplify", "--json", steps=FLOAT16)
    check = onnxcut.last.json["verification"]
    assert check["verified"] and "'logits', is off by up to" in check["lines"][0]
    assert check["details"][0]["not_checked"] == ["best"]
    # The two constants are one number in float16.
    cancelling = between_layers("s = Add(a, big) b = Sub(s, near)", big=np.float32(8001), near=np.float32(8000))
    assert "float16 is too coarse" in onnxcut.refuses(cancelling, "--verify", steps=FLOAT16, status=1)


def test_float16_is_verified_by_default(onnxcut):
    cancelling = between_layers("s = Add(a, big) b = Sub(s, near)", big=np.float32(8001), near=np.float32(8000))
    assert "float16 is too coarse" in onnxcut.refuses(cancelling, steps=FLOAT16, status=1)
    assert "Add" in halves(onnxcut.apply(cancelling, "--no-verify", "--no-simplify", steps=FLOAT16))
    onnxcut.apply(between_layers("b = Relu(a)"), "--recipe", "float16", "--json")
    assert onnxcut.last.json["verification"]["verified"]


def amplifier(shape):
    """Fits float16 for inputs in 0..1, and overflows for inputs in 0..255."""
    sizes, width = ",".join(map(str, shape)), shape[-1]
    text = f"g (float[{sizes}] x) => (float[{sizes}] y) {{ a = MatMul(x, w) b = Relu(a) y = MatMul(b, v) }}"
    return parse(text, w=np.eye(width, dtype="f") * 500, v=np.eye(width, dtype="f") / 500)


@pytest.mark.parametrize("shape", [(1, 3, 16, 16), (1, 1, 28, 28), ("n", 40, 40, 3), (3, 16, 16)], ids=str)
def test_float16_is_safe_for_pixels_up_to_255(onnxcut, shape):
    model = amplifier(shape)
    result = onnxcut.apply(model, steps=FLOAT16)
    assert "generated inputs, including pixels in 0..255 for 'x'" in onnxcut.last.stdout
    white = np.full([2 if size == "n" else size for size in shape], 255, "f")
    assert "Relu" not in halves(result)
    assert_same_results(model, result, {"x": white})


def test_float16_takes_no_sequence_and_no_given_data_for_pixels(onnxcut):
    assert "Relu" in halves(onnxcut.apply(amplifier((1, 16, 16)), steps=FLOAT16))
    assert "ranges on generated inputs;" in onnxcut.last.stdout
    np.save(onnxcut.folder / "x.npy", np.ones((1, 3, 16, 16), "f"))
    assert "Relu" in halves(onnxcut.apply(amplifier((1, 3, 16, 16)), "--data", "x.npy", steps=FLOAT16))
    assert "ranges on 1 given sample." in onnxcut.last.stdout


def test_float16_leaves_quantized_nodes_whole(onnxcut):
    body = "q = QuantizeLinear(a, s) d = DequantizeLinear(q, s) r = Relu(d) p = QuantizeLinear(r, s) b = DequantizeLinear(p, s)"
    model = between_layers(body, s=np.float32(0.1))
    assert "Cast" not in op_types(onnxcut.apply(model, "--no-simplify", steps=FLOAT16))


def test_float16_measures_on_given_data(onnxcut):
    model = between_layers("b = Softsign(a)")
    x = random_feeds(model, 0)["x"] * 1e6
    np.save(onnxcut.folder / "x.npy", x)
    assert_same_results(
        model, onnxcut.apply(model, steps=[{"step": "float16", "data": "x.npy"}]), {"x": x}, tolerance=1e-2
    )


@pytest.mark.parametrize("path", ["tests/models/tv_retinanet.onnx", "examples/d2_mask_rcnn.onnx"])
def test_float16_keeps_detections(onnxcut, path):
    model = onnx.load(ROOT / path)
    result = onnxcut.apply(ROOT / path, steps=[{"step": "simplify"}, *FLOAT16])
    assert halves(result).count("Conv") == sum(node.op_type == "Conv" for node in result.graph.node)
    assert not {"Exp", "TopK", "RoiAlign", "Sigmoid"} & set(halves(result))
    assert result.ByteSize() < 0.7 * model.ByteSize()
    feeds = scene_feeds(model)
    expected, actual = (next(iter(run(each, feeds).values())) for each in (model, result))
    assert len(expected) >= 3
    assert all(np.abs(actual - box).max(axis=1).min() < 0.5 for box in expected[:3])


def window_cases():
    for op, mode, size, kernel, stride, dilation in itertools.product(
        ["Conv", "ConvTranspose", "MaxPool", "AveragePool"],
        ["SAME_UPPER", "SAME_LOWER", "VALID"],
        [7, 8],
        [1, 2, 3],
        [1, 2, 4],
        [1, 2],
    ):
        if dilation == 1 or op != "AveragePool":
            yield (
                op,
                {"auto_pad": mode, "kernel_shape": [kernel, 2], "strides": [stride, 1]}
                | ({"dilations": [2, 1]} if dilation > 1 else {}),
                size,
            )


def test_explicit_pads_mean_the_same(onnxcut):
    """All cases that ONNX Runtime runs stand side by side in one model."""
    inputs = [
        onnx.helper.make_tensor_value_info(f"x{size}", onnx.TensorProto.FLOAT, [1, 1, size, 5]) for size in (7, 8)
    ]
    model = parse("g () => () {}", **{f"w{kernel}": weights(1, 1, kernel, 2) for kernel in (1, 2, 3)})
    model.graph.input.extend(inputs)
    feeds = random_feeds(model, 0)
    for number, (op, attributes, size) in enumerate(window_cases()):
        if (
            attributes["kernel_shape"][0] < attributes["strides"][0]
            and "Pool" in op
            and attributes["auto_pad"] != "VALID"
        ):
            continue  # ONNX Runtime may refuse these
        operands = [f"x{size}"] + ([f"w{attributes['kernel_shape'][0]}"] if "Conv" in op else [])
        model.graph.node.append(onnx.helper.make_node(op, operands, [f"y{number}"], **attributes))
        model.graph.output.append(onnx.helper.make_tensor_value_info(f"y{number}", onnx.TensorProto.FLOAT, [None] * 4))
        if op == "Conv" and "dilations" in attributes and attributes["auto_pad"] != "VALID":
            del model.graph.node[-1], model.graph.output[-1]  # it refuses these too
    result = onnxcut.apply(model, "--no-simplify", steps=[{"step": "explicit_pads"}])
    assert_same_results(model, result, feeds)
    for node in result.graph.node:
        values = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        if "auto_pad" in values:
            assert "dilations" in values or values["kernel_shape"][0] < values["strides"][0]
    assert "Left auto_pad on" in onnxcut.last.stdout


def test_explicit_pads_of_tiny_yolo(onnxcut):
    """Its last pool has a stride of 1, so it keeps 13x13 only by padding one side."""
    text = """g (float[1,1,{0},{0}] x) => (float[1,1,?,?] y) {{
        a = MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [2, 2], strides = [2, 2]>(x)
        y = MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [2, 2], strides = [1, 1]>(a)
    }}"""
    model = parse(text.format(26), opset=8)
    result = onnxcut.apply(model, steps=[{"step": "explicit_pads"}])
    assert [list(a.ints) for node in result.graph.node for a in node.attribute if "pad" in a.name] == [
        [0, 0, 0, 0],
        [0, 0, 1, 1],
    ]
    assert_same_results(model, result)
    assert "--input-shape" in onnxcut.refuses(
        parse(text.format("s"), opset=8), steps=[{"step": "explicit_pads"}], status=1
    )


def test_explicit_pads_inside_functions(onnxcut):
    model = parse("""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (float[1,1,5,5] x) => (float[1,1,3,3] y) { y = local.F(x) }
        <domain: "local", opset_import: ["" : 17]>
        F (p) => (q) { q = MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [2, 2], strides = [2, 2]>(p) }""")
    result = onnxcut.apply(model, steps=[{"step": "explicit_pads"}])
    assert b"auto_pad" not in result.SerializeToString()
    assert_same_results(model, result)


def test_external_data_on_and_off(onnxcut):
    model = parse("g (float[1,256] x) => (float[1,256] y) { y = MatMul(x, w) }", w=weights(256, 256))
    assert_same_results(model, onnxcut.apply(model, steps=[{"step": "external_data"}]))
    outside = onnxcut.folder / "outside.onnx"
    (onnxcut.folder / "result.onnx").rename(outside)
    assert outside.stat().st_size < 2000
    assert_same_results(model, onnxcut.apply(outside, steps=[{"step": "external_data", "enabled": False}]))
    assert (onnxcut.folder / "result.onnx").stat().st_size > 256 * 256 * 4
    assert "true or false" in onnxcut.refuses(model, steps=[{"step": "external_data", "enabled": "no"}])


FILTER = "g (float[n,3] x) => (float[n,3] y, int64[2,k] i) { y = Relu(x) i = NonZero(y) }"


def test_assertions_that_hold(onnxcut):
    step = {
        "step": "assert",
        "no_ops": ["If"],
        "only_ops": ["Relu", "NonZero"],
        "shapes": {"y": [-1, 3]},
        "types": {"i": "int64"},
    }
    step |= {"inputs": "x", "outputs": ["y", "i"], "max_operators": 2, "max_opset": 17}
    assert_same_results(parse(FILTER), onnxcut.apply(FILTER, steps=[step]))
    onnxcut.apply(FILTER, "--dim", "n=2", "--outputs", "y", steps=[{"step": "assert", "static": True}])
    onnxcut.apply(
        ROOT / "tests/models/tv_retinanet.onnx",
        "--no-verify",
        steps=[{"step": "include", "recipe": "static"}, {"step": "assert", "static": True}],
    )


@pytest.mark.parametrize(
    ("claims", "status", "message"),
    [
        ({"static": True}, 1, "not static: the NonZero node"),
        ({"no_ops": "NonZero", "max_opset": 11}, 1, "has 1 NonZero node; the opset is 17"),
        ({"only_ops": ["NonZero"]}, 1, "has 1 Relu node"),
        ({"shapes": {"y": ["a", "a"]}}, 1, "'y' is float32[2,3], not [a,a]"),
        ({"shapes": {"gone": [1]}}, 1, "'gone'"),
        ({"types": {"y": "uint8"}}, 1, "not uint8"),
        ({"outputs": ["i", "y"]}, 1, "the outputs are 'y', 'i'"),
        ({"max_operators": 1}, 1, "2 operators, more than 1"),
        ({}, 2, "nothing is asserted"),
        ({"no_ops": "nonzero"}, 2, "is spelled 'NonZero'"),
    ],
)
def test_assertions_that_fail(onnxcut, claims, status, message):
    assert message in onnxcut.refuses(FILTER, "--dim", "n=2", steps=[{"step": "assert", **claims}], status=status)


def test_simplifying_does_not_break_a_closing_assertion(onnxcut):
    text = "g (float[4,8] x) => (float[4,8] y) { a = MatMul(x, w) b = Identity(a) y = Add(b, bias) }"
    model = parse(text, w=weights(8, 8), bias=weights(8))
    assert op_types(onnxcut.apply(model, steps=[{"step": "assert", "no_ops": "If"}])) == ["Gemm"]
    assert "Gemm" not in op_types(onnxcut.apply(model, steps=[{"step": "assert", "no_ops": "Gemm"}]))
    assert "Not simplified" in onnxcut.last.stdout


def test_a_ban_that_may_be_misspelt_is_pointed_out(onnxcut):
    onnxcut.apply(FILTER, steps=[{"step": "assert", "no_ops": "NonZeros"}])
    assert "did you mean 'NonZero'" in onnxcut.last.stdout


def test_the_recipe_float16_folds_weights_before_it_rounds_them(onnxcut):
    w, scale = np.float32([[1.0004]]), np.float32([1.0004])
    model = parse("g (float[1,1] x) => (float[1,1] y) { v = Mul(w, scale) y = MatMul(x, v) }", w=w, scale=scale)
    (weight,) = onnxcut.apply(model, "--recipe", "float16").graph.initializer
    assert onnx.numpy_helper.to_array(weight) == (w * scale).astype(np.float16) != 1
