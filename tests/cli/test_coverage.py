"""What verification covers, what it reports as not reached, and what happens if it is requested but impossible."""

import numpy as np
import onnx
import pytest
from support import parse


def compare(onnxcut, first, second, *flags, status=0):
    paths = onnxcut.save(first, "a.onnx"), onnxcut.save(second, "b.onnx")
    return onnxcut("compare", *paths, "--json", *flags, status=status).json


def caught(onnxcut, text, old="Abs", new="Neg", *flags, **weights):
    """The conclusion for a planted fault. The model must agree with itself, with everything reached."""
    assert compare(onnxcut, parse(text, **weights), parse(text, **weights))["not_reached"] == []
    report = compare(onnxcut, parse(text, **weights), parse(text.replace(old, new), **weights), *flags, status=1)
    assert report["verdict"] == "different"
    return report["conclusion"]


BRANCHES = "<then_branch = t () => (float[n] a) { a = Abs(x) }, else_branch = e () => (float[n] b) { b = Relu(x) }>"


@pytest.mark.parametrize(
    ("extra", "condition", "words"),
    [
        ("int64 r", "k = Constant<value_int=16000>() c = Equal(r, k)", "'r' at 16000"),
        ("int32 r", "k = Constant<value_int=-7>() w = Cast<to=7>(r) c = Less(w, k)", "'r' at -8"),
        ("float r", "k = Constant<value_float=99.0>() c = Greater(r, k)", "'r' at 112"),
        ("float r", "k = Constant<value_int=300>() s = Size(x) c = Greater(s, k)", "x [301]"),
        ("float r", "k = Constant<value_int=1>() s = Size(x) c = Equal(s, k)", "x [1]"),
        ("float r", "k = Constant<value_float=1e4>() s = Exp(r) c = Greater(s, k)", "forced into the then branch"),
    ],
)
def test_a_rare_branch_is_reached(onnxcut, extra, condition, words):
    assert words in caught(onnxcut, f"g (float[n] x, {extra}) => (float[n] y) {{ {condition} y = If(c) {BRANCHES} }}")


def test_a_rare_value_is_reached_without_a_branch(onnxcut):
    text = "g (float[2,6] x, int64[2,6] ids) => (float[2,6] y) { c = Equal(ids, k) a = Abs(x) y = Where(c, a, x) }"
    assert "'ids' at 50256" in caught(onnxcut, text.replace("a = Abs(x)", "e = Exp(x) a = Abs(e)"), k=np.int64(50256))


RARE = "s = ReduceMax<keepdims=0>(x) c = Greater(s, far)"


def test_a_branch_inside_a_loop_inside_a_branch_is_forced(onnxcut):
    text = f"""g (float[n] x) => (float[n] y) {{ {RARE} nearer = Greater(s, near)
        y = If(nearer) <else_branch = plain () => (float[n] p) {{ p = Relu(x) }}, then_branch = deep () => (float[n] q) {{
            q = Loop(two, , x) <body = body (int64 i, bool go, float[n] last) => (bool on, float[n] next) {{
                on = Identity(go)  next = If(c) {BRANCHES} }}> }}> }}"""
    assert "forced" in caught(onnxcut, text, far=np.float32(1e3), near=np.float32(1e2), two=np.int64(2))


@pytest.mark.parametrize(
    "repeat",
    [
        """last, y = Loop(two, , x) <body = body (int64 i, bool go, float[n] p) => (bool on, float[n] q, float[n] row) {{
            on = Identity(go)  q = Sin(p)  r = If(c) {}  row = Add(r, q) }}>""",
        """y = Scan(steps) <num_scan_inputs = 1, scan_output_axes = [0], body = body (float step) => (float[n] row) {{
            r = If(c) {}  row = Add(r, step) }}>""",
    ],
    ids=["Loop", "Scan"],
)
def test_branches_are_traced_beside_scan_outputs(onnxcut, repeat):
    text = f"g (float[n] x) => (float[2,n] y) {{ {RARE} {repeat.format(BRANCHES)} }}"
    assert "forced" in caught(onnxcut, text, far=np.float32(1e3), two=np.int64(2), steps=np.float32([1, 2]))


def test_a_branch_that_cannot_be_forced_is_named(onnxcut):
    text = f"g (float[n] x) => (float[n] y) {{ {RARE} [rare] y = If(c) {BRANCHES} }}"
    plain = "g (float[n] x) => (float[n] y) { y = Relu(x) }"
    report = compare(onnxcut, parse(text, far=np.float32(1e3)), plain)
    assert report["not_reached"] == ["the then branch of If node 'rare'"]
    assert report["conclusion"].endswith("; not reached: the then branch of If node 'rare'")
    assert "'rare' in the second model" in compare(onnxcut, plain, parse(text, far=np.float32(1e3)))["conclusion"]


def test_a_branch_that_no_input_of_the_fixed_size_takes_is_no_gap(onnxcut):
    text = f"g (float[n] x) => (float[n] y) {{ s = Size(x) c = Equal(s, one) y = If(c) {BRANCHES} }}"
    onnxcut.apply(parse(text, one=np.int64(1)), "--dim", "n=5", "--verify")
    assert "verified" in onnxcut.last.stdout and "not reached" not in onnxcut.last.stdout


def test_with_data_nothing_is_made_up_but_the_gaps_are_named(onnxcut):
    np.savez(onnxcut.folder / "in.npz", x=np.float32([1, -2]), r=8000)
    model = parse(f"g (float[n] x, int64 r) => (float[n] y) {{ c = Equal(r, k) y = If(c) {BRANCHES} }}", k=16000)
    report = compare(onnxcut, model, model, "--data", "in.npz")
    assert report["samples"][0] == "in.npz" and report["samples"][1].startswith("in.npz, forced")
    assert report["not_reached"] == ["odd sizes of the dynamic axes", "input 'r' at 16000"]


def test_odd_sizes_that_the_model_refuses_are_named(onnxcut):
    text = "g (float[1,3,h,w] x) => (float[1,12,?,?] y) { y = SpaceToDepth<blocksize=2>(x) }"
    (gap,) = compare(onnxcut, text, text)["not_reached"]
    assert gap == "odd sizes of the dynamic axes, on which the first model fails"


@pytest.mark.parametrize("keep", ["Less(x, t)", "Greater(x, minus)", "Cast<to=9>(x)"])
def test_a_run_without_rows_is_reached(onnxcut, keep):
    text = f"""g (float[200] x) => (float[n] y, float[1] mean) {{
        keep = {keep}  y = Compress<axis=0>(x, keep)  n = Shape(y)  f = Cast<to=1>(n)  d = Max(f, one)  mean = Div(t, d) }}"""
    numbers = {"t": np.float32(2), "minus": np.float32(-2), "one": np.float32(1), "half": np.float32(0.5)}
    caught(onnxcut, text, "Max(f, one)", "Max(f, half)", **numbers)


def test_a_list_that_was_never_empty_is_named(onnxcut):
    text = "g (float[40] x) => (float[n] y) { top = ReduceMax(x) keep = Equal(x, top) y = Compress<axis=0>(x, keep) }"
    assert compare(onnxcut, text, text)["not_reached"] == ["a run without rows"]


def test_generated_inputs_stay_small_however_many_axes_are_dynamic(onnxcut):
    for axes in (8, 30):
        dims = ",".join(f"d{i}" for i in range(axes))
        text = f"g (uint8[{dims}] x) => (int64 y) {{ y = Size(x) }}"
        for sample in compare(onnxcut, text, text)["samples"]:
            assert np.prod([int(size) for size in sample.split("[")[1].rstrip("]").split(",")]) <= 2**23


HEADS = {
    "QDQ": "h = Conv(x, w, bias)  q = QuantizeLinear(h, step, zero)  head = DequantizeLinear(q, step, zero)",
    "QLinearConv": """p = QuantizeLinear(x, step, mid)
        q = QLinearConv(p, step, mid, bytes, tiny, mid, step, mid, low)  head = DequantizeLinear(q, step, mid)""",
    "ConvInteger": """p, scale, point = DynamicQuantizeLinear(x)  i = ConvInteger(p, bytes, point, mid)
        f = Cast<to=1>(i)  both = Mul(scale, tiny)  m = Mul(f, both)  head = Add(m, column)""",
}


@pytest.mark.parametrize("form", HEADS)
def test_quantized_heads_get_synthetic_values(onnxcut, form):
    text = f"""g (float[1,3,16,16] x) => (float[1,n,4] boxes) {{ {HEADS[form]}
        rows = Reshape(head, flat)  lo, d, l = Split<axis=1>(rows, parts)  e = Exp(d)  hi = Add(lo, e)
        t = Concat<axis=1>(lo, hi)  b = Transpose<perm=[0,2,1]>(t)  s = Sigmoid(l)
        picked = NonMaxSuppression(b, s, k, iou, least)  j = Gather<axis=1>(picked, two)  boxes = Gather<axis=1>(b, j) }}"""
    w = np.random.default_rng(0).uniform(-0.3, 0.3, (5, 3, 1, 1)).astype(np.float32)
    bias = np.float32([0, 0, 0, 0, -12])
    numbers = dict(w=w, bias=bias, column=bias[:, None, None], low=np.int32(bias * 1000), k=[10], two=2)
    numbers |= dict(step=np.float32(0.1), tiny=np.float32(0.01), zero=np.int8(0), mid=np.uint8(128))
    numbers |= dict(bytes=np.uint8(w * 100 + 128), flat=[1, 5, 256], parts=[2, 2, 1], least=np.float32([0.3]))
    numbers |= dict(iou=np.float32([0.5]), wider=np.float32([0.6]))
    assert "synthetic" in caught(onnxcut, text, "k, iou", "k, wider", **numbers)
    onnxcut.apply(parse(text, **numbers), "--static", "--verify")
    assert "sets of synthetic" in onnxcut.last.stdout


def test_float16_is_rounded_after_each_node(onnxcut):
    text = "g (float16[64] x) => (float16[64] y) { a = Add(x, far) y = Sub(a, far) }"
    numbers = {"far": np.float16(2048), "near": np.float16(0), "large": np.float16(3e4)}
    assert "off by" in caught(onnxcut, text, "far", "near", **numbers)
    text = "g (float16[64] x) => (float16[64] y) { a = Mul(x, one) y = Div(a, one) }"
    assert "infinite" in caught(onnxcut, text, "one", "large", one=np.float16(1), **numbers)


@pytest.mark.parametrize(
    ("dtype", "body"),
    [
        ("float16", "a = Add(x, k) y = Sub(a, k)"),
        ("float", "h = Cast<to=10>(x) g = Cast<to=10>(k) a = Add(h, g) b = Sub(a, g) y = Cast<to=1>(b)"),
    ],
)
def test_float16_is_rounded_inside_local_functions(onnxcut, dtype, body):
    text = f"""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g ({dtype}[64] x) => ({dtype}[64] y) {{ y = local.There(x, far) }}
        <domain: "local", opset_import: ["" : 17]> There (x, k) => (y) {{ {body} }}"""
    far, near = np.array([2048, 0], np.float16 if dtype == "float16" else np.float32)
    assert "off by" in caught(onnxcut, text, "far", "near", far=far, near=near)
    onnxcut.apply(parse(text, far=far), "--verify", "--json")
    assert onnxcut.last.json["verification"]["verified"]


def test_a_fusion_that_is_more_precise_than_float16_is_not_refused(onnxcut):
    text = """g (float16[4,64] x) => (float16[4,64] y) {
        far = Add(x, shift)  mean = ReduceMean<axes=[-1]>(far)  d = Sub(far, mean)  square = Pow(d, two)
        variance = ReduceMean<axes=[-1]>(square)  v = Add(variance, epsilon)  s = Sqrt(v)  n = Div(d, s)  y = Mul(n, gain) }"""
    numbers = dict(shift=np.float16(40), two=np.float16(2), epsilon=np.float16(1e-3), gain=np.full(64, 2, np.float16))
    onnxcut.apply(parse(text, **numbers), "--verify", "--json")
    assert onnxcut.last.json["verification"]["verified"]


CUSTOM = """<ir_version: 8, opset_import: ["" : 17, "acme" : 1]>
    g (float[8] x) => (float[n] y, float[8] z) <float t = {0.3}> { k = Greater(x, t) y = Compress(x, k) z = acme.Op(x) }"""


def test_verification_that_was_asked_for_in_vain_writes_nothing(onnxcut):
    np.save(onnxcut.folder / "x.npy", np.ones(8, np.float32))
    for flags in (["--verify"], ["--data", "x.npy"], ["--verify", "--outputs", "z"]):
        message = onnxcut.refuses(CUSTOM, *flags, status=1)
        assert "not verified" in message and "acme" in message


def test_verification_that_was_not_asked_for_says_why_it_failed(onnxcut):
    no_kernel = CUSTOM.replace("z = acme.Op(x)", "b = Cast<to=16>(x) e = Exp(b) z = Cast<to=1>(e)")
    onnxcut(onnxcut.save(no_kernel), "--static", "-o", "static.onnx", "--json")
    check = onnxcut.last.json["verification"]
    assert not check["verified"] and check["lines"][0].startswith("not verified") and "Exp" in check["lines"][0]
    assert onnx.load(onnxcut.folder / "static.onnx").graph.output[0].name == "y"


def test_data_on_which_the_original_fails_verifies_nothing(onnxcut):
    model = parse("g (int64[2] i) => (float[2] y) { y = Gather(table, i) }", table=np.float32([1, 2]))
    np.save(onnxcut.folder / "bad.npy", [0, 7])
    np.save(onnxcut.folder / "good.npy", [0, 1])
    assert "not verified" in onnxcut.refuses(model, "--data", "bad.npy", status=1)
    onnxcut.apply(model, "--data", "bad.npy", "--data", "good.npy")
    assert "not reached: bad.npy" in " ".join(onnxcut.last.stdout.split())
