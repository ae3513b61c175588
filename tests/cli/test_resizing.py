"""Changing a size that the export had fixed, and sizes at which a model cannot run."""

import re
import shlex

import numpy as np
import pytest
from support import ROOT, assert_same_results, parse, shapes


def ones(*shape):
    return np.ones(shape, np.float32)


def image_model(body, size=32, **weights):
    header = f"g (float[1,3,{size},{size}] x) => (float[?,?,?,?] y)"
    return parse(f"{header} {{ c = Conv<pads=[1,1,1,1]>(x, w) {body} }}", w=ones(4, 3, 3, 3) / 27, **weights)


def ints(*numbers):
    return np.array(numbers, np.int64)


HALVE = "MaxPool<kernel_shape=[2,2], strides=[2,2]>"
CHANNELS = np.float32([0.3, 1.1, -0.7, 0.9]).reshape(4, 1, 1)

FREE = {
    "plain": ("r = Relu(c) p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r) y = GlobalAveragePool(p)", {}),
    "plain average": ("y = AveragePool<kernel_shape=[2,2], strides=[2,2], pads=[0,0,0,0]>(c)", {}),
    "plain maximum": ("y = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[0,0,0,0], ceil_mode=0>(c)", {}),
    "scaled up": ("y = Resize(c, , s)", dict(s=np.array([1, 1, 2, 2], "f"))),
    "sized like the input": ("s = Shape(c) p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c) y = Resize(p, , , s)", {}),
    "flattened": ("y = Reshape(c, s)", dict(s=ints(1, 2, 2, -1))),
    "strided": ("y = Slice(c, a, b, axis, step)", dict(a=ints(1), b=ints(2**63 - 1), axis=ints(2), step=ints(2))),
    "some channels": ("y = Slice(c, a, b, axis)", dict(a=ints(0), b=ints(2), axis=ints(1))),
    "padded for a window": ("y = Pad(c, p)", dict(p=ints(0, 0, 0, 0, 0, 0, 1, 1))),
    "normalised": ("d = Div(c, n) y = Clip(d, , n)", dict(n=np.float32(255))),
    "wide pool": ('y = MaxPool<kernel_shape=[5,5], auto_pad="SAME_UPPER">(c)', {}),
    "relu6": ("y = Clip(c, a, b)", dict(a=np.float32(0), b=np.float32(6))),
    "same padding": (
        "p = Pad(c, n) y = Conv<strides=[2,2]>(p, v)",
        dict(n=ints(0, 0, 0, 0, 0, 0, 1, 1), v=ones(2, 4, 3, 3)),
    ),
    "frozen norm": ("m = Mul(c, k) a = Add(m, k) y = Conv(a, v)", dict(k=CHANNELS, v=ones(2, 4, 1, 1))),
    "bias": ("y = Add(c, k)", dict(k=CHANNELS)),
    "hard swish": (
        "a = Add(c, three) r = Clip(a, zero, six) m = Mul(c, r) d = Div(m, six) y = Conv(d, v)",
        dict(zero=np.float32(0), three=np.float32(3), six=np.float32(6), v=ones(2, 4, 1, 1)),
    ),
    "gelu": (
        "d = Div(c, root) e = Erf(d) a = Add(e, one) m = Mul(c, a) g = Mul(m, half) y = Conv(g, v)",
        dict(root=np.float32(2**0.5), one=np.float32(1), half=np.float32(0.5), v=ones(2, 4, 1, 1)),
    ),
    "bias of the input's type": (
        "z = CastLike(zero, c) b = Expand(z, n) y = Conv(c, v, b)",
        dict(zero=np.int64(0), n=ints(2), v=ones(2, 4, 1, 1)),
    ),
    "squeeze and excite": ("g = GlobalAveragePool(c) s = Sigmoid(g) y = Mul(c, s)", {}),
    "divided by its own size": ("s = Size(c) f = Cast<to=1>(s) y = Div(c, f)", {}),
}


@pytest.mark.parametrize("name", FREE)
def test_a_convolutional_network_can_be_resized(onnxcut, name):
    body, weights = FREE[name]
    result = onnxcut.apply(image_model(body, **weights), "--input-shape", "1,3,48,48")
    assert_same_results(image_model(body, 48, **weights), result)


# The sizes in each are a function of the height and the width.
DERIVED = {
    "flattened": ("y = Reshape(c, s)", lambda h, w: dict(s=ints(1, 2, 2, h * w))),
    "anchors apart": ("y = Reshape(c, s)", lambda h, w: dict(s=ints(2, -1, h, w))),
    "rows of boxes": (
        "t = Transpose<perm=[0,2,3,1]>(c) y = Reshape(t, s)",
        lambda h, w: dict(s=ints(1, h, 2 * w, 2)),
    ),
    "flattened and back": (
        "f = Reshape(c, flat) m = Softmax(f) y = Reshape(m, back)",
        lambda h, w: dict(flat=ints(1, 2, -1), back=ints(1, 4, h, w)),
    ),
    "repeated": (
        "r = Reshape(c, apart) e = Expand(r, twice) y = Reshape(e, s)",
        lambda h, w: dict(apart=ints(1, 4, h, 1, w, 1), twice=ints(1, 4, h, 2, w, 2), s=ints(1, 4, 2 * h, 2 * w)),
    ),
    "resized for a sum": (
        f"p = {HALVE}(c) q = {HALVE}(p) r = Resize(q, , , s) a = Relu(r) y = Add(a, p)",
        lambda h, w: dict(s=ints(1, 4, h // 2, w // 2)),
    ),
    "resized to the image for a product": (
        f"p = {HALVE}(c) r = Resize(p, , , s) y = Mul(r, c)",
        lambda h, w: dict(s=ints(1, 4, h, w)),
    ),
    "expanded for a Concat": (
        f"p = {HALVE}(c) g = GlobalAveragePool(p) e = Expand(g, s) y = Concat<axis=1>(p, e)",
        lambda h, w: dict(s=ints(1, 4, h // 2, w // 2)),
    ),
    "sizes put together": (
        f"p = {HALVE}(c) front = Shape<end=2>(p) s = Concat<axis=0>(front, back) r = Resize(p, , , s) y = Add(r, c)",
        lambda h, w: dict(back=ints(h, w)),
    ),
}

# In each, `r` is meant to have the input's size or a fixed one, and the graph does not show which.
AMBIGUOUS = {
    "resized to the image": (f"p = {HALVE}(c) r = Resize(p, , , s) y = Relu(r)", lambda h, w: dict(s=ints(1, 4, h, w))),
    "expanded to the image": (
        "g = GlobalAveragePool(c) r = Expand(g, s) y = Relu(r)",
        lambda h, w: dict(s=ints(1, 4, h, w)),
    ),
    "resized and flattened": (
        f"p = {HALVE}(c) r = Resize(p, , , s) y = Reshape(r, flat)",
        lambda h, w: dict(s=ints(1, 4, h, w), flat=ints(1, 2, 2, h * w)),
    ),
    "resized and then cropped to fit": (
        f"p = {HALVE}(c) r = Resize(p, , , s) ends = Shape(c) q = Slice(r, starts, ends) y = Add(q, c)",
        lambda h, w: dict(s=ints(1, 4, h, w), starts=ints(0, 0, 0, 0)),
    ),
}


def sized_model(name, height, width, batch=1, constants_for=None):
    body, weights = (DERIVED | AMBIGUOUS)[name]
    header = f"g (float[{batch},3,{height},{width}] x) => (float[?,?,?,?] y)"
    kernel = np.random.default_rng(0).standard_normal((4, 3, 3, 3)).astype("f")
    return parse(
        f"{header} {{ c = Conv<pads=[1,1,1,1]>(x, w) {body} }}", w=kernel, **weights(*constants_for or (height, width))
    )


@pytest.mark.parametrize(("height", "width"), [(48, 20), (32, 40)])
@pytest.mark.parametrize("name", DERIVED)
def test_sizes_are_derived_again(onnxcut, name, height, width):
    result = onnxcut.apply(sized_model(name, 32, 32), "--input-shape", f"1,3,{height},{width}")
    assert "Derived the sizes of" in onnxcut.last.stdout
    assert_same_results(sized_model(name, height, width), result)


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_a_size_that_may_be_fixed_is_asked_for(onnxcut, name):
    message = onnxcut.refuses(sized_model(name, 32, 32), "--input-shape", "1,3,48,64", status=1)
    assert "'r' is meant to be fixed, or to follow" in message
    shapes_flags, follows, is_fixed = (shlex.split(flags) for flags in re.findall(r": (--.*)", message))
    result = onnxcut.apply(sized_model(name, 32, 32), *shapes_flags, *follows)
    assert_same_results(sized_model(name, 48, 64), result)
    assert is_fixed == ["--set", "keep_size=r"]


@pytest.mark.parametrize("name", ["resized to the image", "expanded to the image", "resized and flattened"])
def test_a_size_that_is_said_to_be_fixed_stays(onnxcut, name):
    step = dict(step="set_shape", inputs={"x": [1, 3, 48, 64]}, keep_size="r")
    result = onnxcut.apply(sized_model(name, 32, 32), steps=[step])
    assert_same_results(sized_model(name, 48, 64, constants_for=(32, 32)), result)


def test_each_resize_has_its_own_answer_and_the_proven_ones_need_none(onnxcut):
    def model(size, fixed):
        text = f"""g (float[1,3,{size},{size}] x) => (float[?,?,?,?] a, float[?,?,?,?] b) {{
            p = {HALVE}(x) q = {HALVE}(p) up = Resize(q, , , half) m = Add(up, p)
            a = Resize(m, , , fixed) b = Resize(q, , , whole) }}"""
        sizes = dict(half=size // 2, whole=size, fixed=fixed)
        return parse(text, **{name: ints(1, 3, side, side) for name, side in sizes.items()})

    step = dict(step="set_shape", inputs={"x": [1, 3, 48, 48]})
    assert "'a' and 1 more" in onnxcut.refuses(model(32, 32), steps=[step], status=1)
    result = onnxcut.apply(model(32, 32), steps=[step | dict(keep_size="a", follow_input="b")])
    assert_same_results(model(48, 32), result)


@pytest.mark.parametrize(
    ("answer", "status", "message"),
    [
        (dict(follow_input="r"), 1, "computes with the constant 32"),
        (dict(keep_size="r", inputs={"x": [4, 3, 48, 48]}), 1, "Export it again"),
        (dict(follow_input="p"), 2, "is no Resize or Expand"),
        (dict(follow_input="r", keep_size="r"), 2, "is in both"),
        (dict(keep_size="r", check=False), 2, "needs 'check'"),
    ],
)
def test_an_answer_vouches_for_nothing_else(onnxcut, answer, status, message):
    model = image_model(f"p = {HALVE}(c) r = Resize(p, , , s) y = Min(r, n)", s=ints(1, 4, 32, 32), n=np.float32(32))
    step = dict(step="set_shape", inputs={"x": [1, 3, 48, 48]}) | answer
    assert message in onnxcut.refuses(model, steps=[step], status=status)


def test_sizes_are_derived_inside_a_function(onnxcut):
    def model(size):
        return parse(f"""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
            g (float[1,4,{size},{size}] x) => (float[?,?,?,?] y) {{ y = local.Regroup(x) }}
            <domain: "local", opset_import: ["" : 17]>
            Regroup (a) => (b) {{ s = Constant<value = int64[4] {{2, -1, {size}, {size}}}>() b = Reshape(a, s) }}""")

    assert_same_results(model(64), onnxcut.apply(model(32), "--input-shape", "1,4,64,64"))


def test_sizes_are_derived_beside_a_free_batch(onnxcut):
    result = onnxcut.apply(sized_model("sizes put together", 32, 32, "n"), "--input-shape", "n,3,48,20")
    feeds = {"x": np.random.default_rng(0).standard_normal((3, 3, 48, 20)).astype("f")}
    assert_same_results(sized_model("sizes put together", 48, 20, "n"), result, feeds)


@pytest.mark.parametrize(("name", "sizes"), [("flattened", "1,3,h,w"), ("resized to the image", "1,3,47,47")])
def test_sizes_that_do_not_follow_are_refused(onnxcut, name, sizes):
    assert "Export it again" in onnxcut.refuses(sized_model(name, 32, 32), "--input-shape", sizes, status=1)


@pytest.mark.parametrize("sizes", ["1,3,32,64", "1,3,64,32"])
@pytest.mark.parametrize("target", [(1, 4, 1, 1024), (1, 4, 1024, 1), (1, 4, 16, 64), (1, 4, 64, 16), (1, 1, 2, 2048)])
def test_chunks_are_refused_where_one_side_stays(onnxcut, target, sizes):
    assert "Export it again" in onnxcut.refuses(
        image_model("y = Reshape(c, s)", s=ints(*target)), "--input-shape", sizes, status=1
    )


BAKED = {
    "clipped": ("y = Clip(c, , n)", dict(n=np.float32(32))),
    "divided": ("y = Mul(c, n)", dict(n=np.float32(1 / 32))),
    "divided by a cast": ("f = Cast<to=1>(n) y = Div(c, f)", dict(n=np.int64(32))),
    "averaged by hand": ("s = ReduceSum(c, axes) y = Div(s, n)", dict(axes=ints(2, 3), n=np.float32(1024))),
    "pooled globally": ("y = AveragePool<kernel_shape=[32,32], strides=[32,32]>(c)", {}),
    "resized to a size": ("y = Resize(c, , , s)", dict(s=ints(1, 4, 64, 64))),
    "cropped": ("y = Slice(c, a, b, axis)", dict(a=ints(0), b=ints(30), axis=ints(2))),
    "gathered": ("y = Gather<axis=3>(c, i)", dict(i=ints(31))),
    "padded to a multiple": ("y = Pad(c, p)", dict(p=ints(0, 0, 0, 0, 0, 0, 8, 8))),
    "reshaped by the width": ("y = Reshape(c, s)", dict(s=ints(1, 4, -1, 16))),
    "unravelled": (
        "f = Reshape(c, s) i = ArgMax<axis=3>(f) row = Div(i, n) y = Cast<to=1>(row)",
        dict(s=ints(1, 1, 4, -1), n=np.int64(6)),
    ),
    "aspect ratio": ("y = Mul(c, n)", dict(n=np.float32(1))),
    "boxes scaled": ("y = Mul(c, n)", dict(n=np.float32([31, 15, 31, 15]).reshape(4, 1, 1))),
    "boxes scaled by a matrix": (
        "t = Transpose<perm=[0,2,3,1]>(c) y = MatMul(t, n)",
        dict(n=np.eye(4, dtype="f") / 31),
    ),
    "anchors over the size": ("e = Exp(c) y = Mul(e, n)", dict(n=np.float32([10, 13, 16, 30]).reshape(4, 1, 1) / 32)),
    "between layers": ("d = Div(c, n) y = Conv(d, v)", dict(n=np.float32(31), v=ones(2, 4, 1, 1))),
    "grid read at a position": (
        "i = ArgMax<axis=3>(c) y = Gather(n, i)",
        dict(n=np.arange(99, dtype="f") / 32),
    ),
    "scaled to a size": ("y = Resize(c, , s)", dict(s=np.float32([1, 1, 7, 7]))),
    "expanded to a size": ("g = GlobalAveragePool(c) y = Expand(g, s)", dict(s=ints(1, 4, 30, 30))),
    "expanded to a small size": ("g = GlobalAveragePool(c) y = Expand(g, s)", dict(s=ints(1, 4, 8, 8))),
    "resized to its own size": ("y = Resize(c, , , s)", dict(s=ints(1, 4, 32, 32))),
    "resized to a size that a tensor has by chance": (
        f"p = {HALVE}(c) q = {HALVE}(p) y = Resize(q, , , s)",
        dict(s=ints(1, 4, 16, 16)),
    ),
    "two resized alike": (
        f"p = {HALVE}(c) q = {HALVE}(p) a = Resize(q, , , s) b = Resize(c, , , s) y = Add(a, b)",
        dict(s=ints(1, 4, 16, 16)),
    ),
    "cut into windows": ("r = Reshape(c, s) y = Softmax(r)", dict(s=ints(4, 32, 4, 8))),
    "one window": ("r = Reshape(c, s) y = Softmax(r)", dict(s=ints(1, 4, 1, 1024))),
    "pooled to a size and flattened": (
        "p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c) y = Reshape(p, s)",
        dict(s=ints(1, 2, 2, 256)),
    ),
    "maxima of a fixed number, flattened": (
        "p = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[0,0,0,0]>(c) y = Reshape(p, s)",
        dict(s=ints(1, 2, 2, 256)),
    ),
    "flattened and clipped": ("r = Reshape(c, s) y = Clip(r, , n)", dict(s=ints(1, 2, 2, 1024), n=np.float32(32))),
    "flattened beside anchors": (
        "r = Reshape(c, s) y = Add(r, grid)",
        dict(s=ints(1, 2, 2, 1024), grid=np.arange(1024, dtype="f")),
    ),
    "repeated as often as a map is wide": (
        f"p = {HALVE}(c) q = {HALVE}(p) m = ReduceMean<axes=[3]>(q) u = Unsqueeze(m, first) e = Expand(u, s)"
        " y = Squeeze(e, first)",
        dict(first=ints(0), s=ints(1, 1, 4, 8, 8)),
    ),
    "broadcast to the size": ("g = GlobalAveragePool(c) y = Add(g, z)", dict(z=0 * ones(32, 32))),
    "pooled to a size": ("y = AveragePool<kernel_shape=[8,8], strides=[8,8]>(c)", {}),
    "adaptive average": ("y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c)", {}),
    "adaptive maximum": ("y = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[0,0,0,0]>(c)", {}),
    "scaled to the size that it has": ("y = Resize(c, , s)", dict(s=ones(4))),
    "already a multiple": ("p = Pad(c, n) y = Conv(p, v)", dict(n=ints(*[0] * 8), v=ones(2, 4, 3, 3))),
    "a share of the pixels": ("y, i = TopK(c, k)", dict(k=ints(8))),
    "in a branch": (
        """top = ReduceMax<keepdims=0>(c) yes = Cast<to=9>(top)
        y = If(yes) <then_branch = a () => (float[?,?,?,?] p) { p = Min(c, n) },
        else_branch = b () => (float[?,?,?,?] q) { q = Neg(c) }>""",
        dict(n=np.float32(32)),
    ),
}


@pytest.mark.parametrize("sizes", ["1,3,48,48", "1,3,h,w"])
@pytest.mark.parametrize("name", BAKED)
def test_constants_of_the_old_size_are_refused(onnxcut, name, sizes):
    body, weights = BAKED[name]
    assert "Export it again" in onnxcut.refuses(image_model(body, **weights), "--input-shape", sizes, status=1)


FUNCTIONS_OF_THE_SIZE = {
    "less one": lambda size: size - 1,
    "over a stride": lambda size: size / 16,
    "middle": lambda size: (size - 1) / 2,
    "half a pixel": lambda size: 0.5 / size,
    "grid step": lambda size: 2 / (size - 1),
    "root of the area": lambda size: (3 * size * size) ** -0.5,
    "diagonal": lambda size: size * 2**0.5,
    "logarithm": lambda size: np.log(size),
    "unbiased": lambda size: size**2 / (size**2 - 1),
    "ratio to a frame": lambda size: 1080 / size,
}
USES = {
    "factor": "y = Mul(c, n)",
    "term": "y = Sub(n, c)",
    "bound": "y = Clip(c, , n)",
    "computed": "r = Sqrt(n) y = Div(c, r)",
    "after a sum": "s = ReduceSum(c) d = Div(s, n) m = Mul(c, d) y = Conv(m, v)",
    "on a size": "s = Size(c) f = Cast<to=1>(s) d = Div(f, n) y = Mul(c, d)",
}


@pytest.mark.parametrize("size", [32, 256])
@pytest.mark.parametrize("name", FUNCTIONS_OF_THE_SIZE)
def test_no_function_of_the_size_passes(onnxcut, name, size):
    for body in USES.values():
        model = image_model(body, size, n=np.float32(FUNCTIONS_OF_THE_SIZE[name](size)), v=ones(2, 4, 1, 1))
        assert "Export it again" in onnxcut.refuses(model, "--input-shape", "1,3,48,48", status=1)


@pytest.mark.parametrize("sizes", ["1,3,47,47", "1,3,h,w"])
@pytest.mark.parametrize("body", [FREE["same padding"][0], "y = Conv<strides=[2,2], pads=[0,0,1,1]>(c, v)"])
def test_same_padding_holds_the_old_remainder(onnxcut, body, sizes):
    model = image_model(body, **FREE["same padding"][1])
    assert "constants for axis" in onnxcut.refuses(model, "--input-shape", sizes, status=1)


def test_a_grid_along_the_axis_that_stays_is_refused(onnxcut):
    model = image_model("r = Relu(c) y = Add(r, rows)", rows=np.arange(32, dtype="f")[:, None] / 32)
    assert "Export it again" in onnxcut.refuses(model, "--input-shape", "1,3,32,48", status=1)


def test_anchors_that_are_an_output_of_their_own_are_refused(onnxcut):
    model = parse("g (float[1,8] x) => (float[1,8] y, float[8] z) { y = Relu(x) z = Identity(grid) }", grid=ones(8))
    assert "'z' is a constant" in onnxcut.refuses(model, "--input-shape", "1,12", status=1)


def test_constants_that_work_on_each_sample_suit_any_batch(onnxcut):
    model = parse("g (float[1,4] x) => (float[1,4] y) { m = Mul(x, k) y = Add(m, k) }", k=np.float32(37))
    assert shapes(onnxcut.apply(model, "--input-shape", "5,4").graph.output) == {"y": [5, 4]}


def test_a_traced_detector_is_refused(onnxcut):
    message = onnxcut.refuses(ROOT / "examples/d2_mask_rcnn.onnx", "--input-shape", "3,512,640", status=1)
    assert "Export it again" in message


def test_the_user_may_skip_the_check_of_constants(onnxcut):
    body, weights = BAKED["clipped"]
    step = dict(step="set_shape", inputs={"x": [1, 3, 48, 48]}, check=False)
    assert shapes(onnxcut.apply(image_model(body, **weights), steps=[step]).graph.output) == {"y": [1, 4, 48, 48]}


# Each runs with n at the first size, and fails at the second.
LIMITED = {
    "long range": (
        "s = Size(x) i = Range(zero, s, one) u = Unsqueeze(i, axes) y = Gather(table, u)",
        dict(zero=np.int64(0), one=np.int64(1), axes=ints(0), table=ones(5000)),
        (5000, 5001),
    ),
    "computed index": (
        "s = Size(x) f = Cast<to=1>(s) r = Sqrt(f) i = Cast<to=7>(r) y = Gather(table, i)",
        dict(table=ones(4)),
        (9, 16),
    ),
    "constant index": ("y = Gather<axis=2>(x, i)", dict(i=ints(-4)), (4, 3)),
    "index pairs": ("y = GatherND(x, i)", dict(i=ints(0, 0, 3)[None]), (4, 3)),
    "top k": ("y, i = TopK(x, k)", dict(k=ints(4)), (4, 3)),
    "reflection": ('y = Pad<mode="reflect">(x, p)', dict(p=ints(0, 0, 3, 0, 0, 3)), (4, 3)),
    "kernel": ("y = Conv(x, w)", dict(w=ones(1, 1, 4)), (4, 3)),
    "layer norm": ("y = LayerNormalization(x, w)", dict(w=ones(4)), (4, 3)),
}


@pytest.mark.parametrize("name", LIMITED)
def test_sizes_that_cannot_run_are_refused(onnxcut, name):
    body, weights, (good, bad) = LIMITED[name]
    model = parse(f"g (float[1,1,n] x) => (float[?] y) {{ {body} }}", **weights)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    result = onnxcut.apply(model, "--dim", f"n={good}")
    assert_same_results(model, result, {"x": ones(1, 1, good)})
    for flags in (["--dim", f"n={bad}"], ["--input-shape", f"1,1,{bad}", "--no-simplify"]):
        assert "could no longer run" in onnxcut.refuses(model, *flags, status=1)


def test_an_edit_may_not_index_past_the_end(onnxcut):
    model = parse("g (float[4] x) => (float[1] y) { y = Gather(x, i) }", i=ints(0))
    assert "outside axis 0" in onnxcut.refuses(model, steps=[dict(step="set_constant", tensor="i", value=4)], status=1)


def test_a_batch_size_that_cannot_be_tried_is_refused(onnxcut):
    model = """<ir_version: 8, opset_import: ["" : 17, "acme" : 1]>
        g (float[1,4] x) => (float[1,4] y) { y = acme.Magic(x) }"""
    assert '"check": false' in onnxcut.refuses(model, steps=[dict(step="set_batch", size=2)], status=1)
