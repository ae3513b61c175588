"""--lower and limit_rank. tests/lowerings has a case for each lowering, as a target uses it."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import assert_same_results, op_types, parse, run, run_reference

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
DECOMPOSED = {"DeformConv", "Einsum", "GridSample", "InstanceNormalization", "Trilu"}
DEFINED = {s.name for s in onnx.defs.get_all_schemas() if s.has_function or s.has_context_dependent_function}
# The first is random, and test_backend_sequences.py has the second.
OPERATORS = sorted((DECOMPOSED | DEFINED) - {"Bernoulli", "SequenceMap"})


@pytest.fixture(scope="module")
def node_tests():
    """The folders of ONNX's tests of one node on NumPy's types, by operator."""
    folders = {}
    for path in sorted(NODE_TESTS.glob("*/model.onnx")):
        graph = onnx.load(path).graph
        types = [value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]]
        if len(graph.node) == 1 and max(types) <= onnx.TensorProto.UINT64:
            folders.setdefault(graph.node[0].op_type, []).append(path.parent)
    return folders


def tensors(folder, kind, values):
    paths = (folder / f"test_data_set_0/{kind}_{i}.pb" for i in itertools.count())
    return {v.name: numpy_helper.to_array(onnx.load_tensor(path)) for v, path in zip(values, paths, strict=False)}


def with_symbolic_sizes(model, names=None):
    """Each axis of the inputs with these names, or of all, gets a size of its own."""
    for value in model.graph.input:
        if names is None or value.name in names:
            for axis, dim in enumerate(value.type.tensor_type.shape.dim):
                dim.dim_param = f"{value.name}{axis}"
    for value in model.graph.output:
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()
    return model


def predates_the_order_of_softcap(node):
    """Before 1.22, ONNX's test data adds the mask before the cap, and numbers the fourth output's modes that way."""
    attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    is_masked = any(node.input[3:4])
    depends = attributes.get("qk_matmul_output_mode") in (1, 2) or (is_masked and attributes.get("softcap"))
    return node.op_type == "Attention" and depends and tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 22)


def corrected_attention(model, feeds, expected):
    """The results of a test without grouped queries, by the standard's formula."""
    node = model.graph.node[0]
    attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    q = feeds["Q"]
    if q.ndim == 3:
        q = q.reshape(*q.shape[:2], attributes["q_num_heads"], -1).transpose(0, 2, 1, 3)
    k, v = expected.get("present_key", feeds["K"]), expected.get("present_value", feeds["V"])
    bias = feeds["attn_mask"]
    if attributes.get("is_causal"):
        past = feeds["past_key"].shape[2]
        bias = bias + np.triu(np.full(bias.shape[-2:], -np.inf, "f"), past + 1)
    y, stages = attention_formula(q, k, v, bias, attributes.get("softcap"))
    if feeds["Q"].ndim == 3:
        y = y.transpose(0, 2, 1, 3).reshape(expected["Y"].shape)
    return expected | {"Y": y, "qk_matmul_output": stages[attributes.get("qk_matmul_output_mode", 0)]}


def attention_formula(q, k, v, bias, cap=None):
    """The result, and the fourth output in each of its modes."""
    scores = q @ k.swapaxes(2, 3) / np.float32(np.sqrt(q.shape[3]))
    capped = np.tanh(scores / cap) * cap if cap else scores
    biased = capped + bias
    powers = np.exp(biased)
    weights = powers / np.maximum(powers.sum(3, keepdims=True), np.float32(1e-30))
    return weights @ v, [scores, capped, biased, weights]


def attention_feeds(queries, keys):
    rng = np.random.default_rng(0)
    lengths = dict(q=queries, k=keys, v=keys)
    return {name: rng.standard_normal((1, 2, length, 8), "f") for name, length in lengths.items()}


@pytest.mark.parametrize("mode", range(4))
def test_attention_caps_its_scores_before_it_adds_the_mask(onnxcut, mode):
    mask = np.triu(np.full((4, 4), np.finfo("f").min), 1) + np.float32([0.5, -1, 0, 2])
    text = f"""g (float[1,2,4,8] q, float[1,2,4,8] k, float[1,2,4,8] v) => (float[1,2,4,8] y, float[1,2,4,4] s) {{
        y, , , s = Attention<softcap=2.0, qk_matmul_output_mode={mode}>(q, k, v, mask) }}"""
    feeds = attention_feeds(4, 4)
    actual = run(onnxcut.apply(parse(text, 23, mask=mask), "--opset", 20, "--verify"), feeds)
    y, stages = attention_formula(*feeds.values(), mask, 2.0)
    np.testing.assert_allclose(actual["y"], y, atol=1e-5)
    np.testing.assert_allclose(actual["s"], stages[mode], atol=1e-5)


@pytest.mark.parametrize(("left", "right"), [(1, -1), (-1, 1), (0, 0), (2, 1), (2**63 - 1, 2**63 - 1)])
@pytest.mark.parametrize(("queries", "keys", "length"), [(4, 4, None), (5, 2, None), (2, 6, 5)])
def test_attention_keeps_its_window(onnxcut, left, right, queries, keys, length):
    text = f"""g (float[1,2,{queries},8] q, float[1,2,{keys},8] k, float[1,2,{keys},8] v) => (float[1,2,{queries},8] y) {{
        y = Attention<left_window_size={left}, right_window_size={right}>(q, k, v{", , , , n" if length else ""}) }}"""
    model = parse(text, 25, **({"n": np.int64([length])} if length else {}))
    ahead = np.arange(keys) - np.arange(queries)[:, None] - (length - queries if length else 0)
    is_read = ((left < 0) | (-ahead <= left)) & ((right < 0) | (ahead <= right)) & (np.arange(keys) < (length or keys))
    feeds = attention_feeds(queries, keys)
    y, _ = attention_formula(*feeds.values(), np.where(is_read, 0, -np.inf))
    np.testing.assert_allclose(run(onnxcut.apply(model, "--opset", 20, "--verify"), feeds)["y"], y, atol=1e-5)


@pytest.mark.parametrize("op", OPERATORS)
def test_node_tests_of_onnx(onnxcut, node_tests, op):
    for folder in node_tests[op]:
        model = onnx.load(folder / "model.onnx")
        feeds, expected = tensors(folder, "input", model.graph.input), tensors(folder, "output", model.graph.output)
        if predates_the_order_of_softcap(model.graph.node[0]):
            expected = corrected_attention(model, feeds, expected)
        models = [model]
        if op in DECOMPOSED | {"Attention", "GroupNormalization", "RotaryEmbedding"}:
            free = [value.name for value in model.graph.input if value.name not in {"W", "cos_cache"}]
            models.append(with_symbolic_sizes(onnx.load(folder / "model.onnx"), free))
        for each in models:
            result = onnxcut.apply(each, "--lower", op, "--no-simplify")
            assert op not in op_types(result), folder.name
            for name, actual in run(result, feeds).items():
                tolerance = 3e-3 if actual.dtype == np.float16 else 1e-4
                np.testing.assert_allclose(
                    actual, expected[name], tolerance, tolerance, err_msg=folder.name, strict=True
                )


def random_einsum(rng):
    """An equation and its operands, with repeated labels, ellipses and sizes of 1 that broadcast."""
    sizes = dict(zip("abcde", rng.integers(1, 4, 5), strict=True))
    terms, operands = [], []
    for _ in range(rng.integers(1, 5)):
        letters = list(rng.choice(list(sizes), rng.integers(0, 5)))
        own = {letter: size if rng.random() < 0.85 else 1 for letter, size in sizes.items()}
        shape = [own[letter] for letter in letters]
        if rng.random() < 0.3:
            place = rng.integers(0, len(letters) + 1)
            letters.insert(place, "...")
            shape[place:place] = [2, 3][rng.integers(0, 3) :]
        terms.append("".join(letters))
        operands.append(rng.integers(-3, 4, shape).astype(np.float32))
    equation = ",".join(terms)
    if rng.random() < 0.8:
        kept = [letter for letter in sizes if letter in equation and rng.random() < 0.6] + ["..."] * ("." in equation)
        equation += "->" + "".join(rng.permutation(kept))
    return equation, operands


@pytest.mark.parametrize(("opset", "is_symbolic"), [(13, False), (13, True), (17, True)])
def test_random_einsums_agree_with_numpy(onnxcut, opset, is_symbolic):
    rng, nodes, feeds, expected = np.random.default_rng(opset + is_symbolic), [], {}, {}
    for i in range(60):
        equation, operands = random_einsum(rng)
        names = [f"x{i}_{j}" for j in range(len(operands))]
        feeds |= dict(zip(names, operands, strict=True))
        expected[f"y{i}"] = np.einsum(equation, *operands)
        nodes.append(onnx.helper.make_node("Einsum", names, [f"y{i}"], equation=equation))
    inputs = [onnx.helper.make_tensor_value_info(name, 1, value.shape) for name, value in feeds.items()]
    outputs = [onnx.helper.make_tensor_value_info(name, 1, value.shape) for name, value in expected.items()]
    model = parse("g () => () {}", opset)
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, "g", inputs, outputs))
    result = onnxcut.apply(with_symbolic_sizes(model) if is_symbolic else model, "--lower", "Einsum", "--no-simplify")
    assert "Einsum" not in op_types(result)
    for node, actual in zip(nodes, run(result, feeds).values(), strict=True):
        np.testing.assert_array_equal(actual, expected[node.output[0]], err_msg=str(node.attribute[0].s), strict=True)


@pytest.mark.parametrize("shapes", [([2, 3, 4], [2, 4, 5]), ([0, 3, 4], [0, 4, 5]), ([2, 0, 4], [2, 4, 0])])
@pytest.mark.parametrize("flags", [["--lower", "Einsum"], ["--opset", 11]])
def test_a_symbolic_size_may_be_zero(onnxcut, shapes, flags):
    model = 'g (float[a,b,c] x, float[d,e,f] w) => (float[?,?,?,?] y) { y = Einsum<equation="abc,dcf->fadb">(x, w) }'
    x, w = (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) for shape in shapes)
    actual = run(onnxcut.apply(model, *flags), {"x": x, "w": w})["y"]
    np.testing.assert_array_equal(actual, np.einsum("abc,dcf->fadb", x, w), strict=True)


def test_einsum_orders_its_operands_so_as_to_need_no_transpose(onnxcut):
    model = parse("""g (float[2,3,4,5] x, float[2,6,3] w) => (float[2,6,4,5] y) {
        y = Einsum<equation="bchw,bkc->bkhw">(x, w)
    }""")
    assert op_types(onnxcut.apply(model, "--lower", "Einsum")) == ["Reshape", "MatMul", "Reshape"]


def test_einsum_takes_the_small_products_first_and_states_its_limit(onnxcut):
    chain = 'g (float[9000] a, float[9000] b, float[9000] c) => (float[9000] y) { y = Einsum<equation="i,j,j->i">(a, b, c) }'
    result = onnxcut.apply(chain, "--lower", "Einsum")
    assert max(np.prod([d.dim_value for d in v.type.tensor_type.shape.dim]) for v in result.graph.value_info) <= 9000
    clique = """g (float[999,999] x) => (float y) {
        y = Einsum<equation="ab,ac,ad,bc,bd,cd->">(x, x, x, x, x, x)
    }"""
    assert "2^26" in onnxcut.refuses(clique, "--lower", "Einsum", status=1)


@pytest.mark.parametrize("sizes", [[4, 5], [1, 3], [3, 4, 2]])
def test_grid_sample_far_outside_the_image(onnxcut, sizes):
    modes = ["nearest", "linear", "cubic"][: 3 if len(sizes) == 2 else 2]
    forms = list(itertools.product(modes, ["zeros", "border", "reflection"], [0, 1]))
    if 1 in sizes:  # ONNX Runtime divides by zero there.
        forms = [form for form in forms if form[1:] != ("reflection", 1)]
    free = ",".join("?" * (len(sizes) + 2))
    outputs = ", ".join(f"float[{free}] y{i}" for i in range(len(forms)))
    body = "\n".join(
        f'y{i} = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={aligns}>(x, g)'
        for i, (mode, padding, aligns) in enumerate(forms)
    )
    model = parse(f"g (float[{free}] x, float[{free}] g) => ({outputs}) {{ {body} }}", 20)
    rng = np.random.default_rng(0)
    feeds = {"x": rng.normal(size=[2, 3, *sizes]), "g": rng.normal(0, 2, [2, *[6] * len(sizes), len(sizes)])}
    feeds = {name: value.astype(np.float32) for name, value in feeds.items()}
    result = onnxcut.apply(model, "--lower", "GridSample")
    assert_same_results(model, result, feeds, 1e-4)
    feeds["g"].flat[:4] = [np.nan, np.inf, -np.inf, 1e30]
    assert all(np.isfinite(y[1]).all() for y in run(result, feeds).values())


def test_deform_conv_with_symbolic_sizes(onnxcut):
    rng = np.random.default_rng(0)
    text = """g (float[n,4,h,w] x, float[n,24,a,b] o, float[n,12,a,b] m) => (float[n,6,a,b] y) {
        y = DeformConv<group=2, offset_group=2, strides=[2, 1], pads=[1, 0, 1, 2], dilations=[1, 2]>(x, k, o, , m)
    }"""
    model = parse(text, 19, k=rng.normal(size=[6, 2, 2, 3]).astype(np.float32))
    shapes = {"x": [2, 4, 5, 4], "o": [2, 24, 3, 2], "m": [2, 12, 3, 2]}
    feeds = {name: rng.normal(0, 2, shape).astype(np.float32) for name, shape in shapes.items()}
    expected = run_reference(model, feeds)["y"]
    for flags in (["--lower", "DeformConv"], ["--opset", 11]):
        np.testing.assert_allclose(run(onnxcut.apply(model, *flags), feeds)["y"], expected, 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (16, "g = Transpose<perm=[0,2,3,1]>(x) y = GridSample(x, g)"),
        (14, "y = Trilu(x)"),
        (23, "y = Attention<is_causal=1>(x, x, x)"),
        (23, "c = Constant<value=float[1,3,2] {1,2,3,4,5,6}>() y = RotaryEmbedding(x, c, c)"),
        (21, "y = GroupNormalization<num_groups=1>(x, s, s)"),
    ],
)
def test_an_older_opset_gets_the_same_lowerings(onnxcut, opset, body):
    text = f"g (float[n,2,3,4] x) => (float[n,2,3,4] y) <float[2] s = {{2, 3}}> {{ {body} }}"
    model = parse(text, opset)
    feeds = {"x": np.random.default_rng(0).normal(size=[1, 2, 3, 4]).astype(np.float32)}
    assert_same_results(model, onnxcut.apply(model, "--opset", 11), feeds)


def test_group_normalization_with_a_scale_for_each_group(onnxcut):
    model = parse(
        "g (float[n,4,3] x, float[2] s) => (float[n,4,3] y) { y = GroupNormalization<num_groups=2>(x, s, s) }", 18
    )
    feeds = {"x": np.random.default_rng(0).normal(size=[2, 4, 3]).astype(np.float32), "s": np.float32([2, -3])}
    assert_same_results(model, onnxcut.apply(model, "--lower", "GroupNormalization"), feeds)


def test_constant_gathers_along_a_symbolic_axis(onnxcut):
    model = parse("""g (float[n,m] x) => (float[n,5] y, float[m] z) <int64[5] i = {-2, -1, 0, 1, 0}, int64 last = {-1}> {
        y = Gather<axis=1>(x, i)
        z = Gather(x, last)
    }""")
    result = onnxcut.apply(model, "--lower", "Gather")
    assert "Gather" not in op_types(result)
    assert_same_results(model, result, {"x": np.arange(12, dtype=np.float32).reshape(3, 4)})


def test_focus_with_symbolic_sizes_leaves_other_slices(onnxcut):
    model = parse("""g (float[n,3,h,w] x) => (float[n,5,?,?] y) <
        int64[2] s0 = {0,0}, int64[2] s1 = {1,0}, int64[2] s2 = {0,1}, int64[2] s3 = {1,1}, int64[2] axes = {2,3},
        int64[2] end = {9223372036854775807,9223372036854775807}, int64[2] step = {2,2}, int64[1] one = {1}, int64[1] six = {6}
    > {
        a = Slice(x, s0, end, axes, step) b = Slice(x, s1, end, axes, step)
        c = Slice(x, s2, end, axes, step) d = Slice(x, s3, end, axes, step)
        f = Concat<axis=1>(a, b, c, d) r = Relu(f) y = Slice(r, one, six, one)
    }""")
    result = onnxcut.apply(model, "--lower", "Focus")
    assert op_types(result).count("Slice") == 1
    assert_same_results(model, result, {"x": np.arange(144, dtype=np.float32).reshape(2, 3, 4, 6)})


NORMS = """g (float[n,4] x) => (float[n,4] y) <float[4] s = {1,2,3,4}> {
    a = LayerNormalization(x, s, s) b = RMSNormalization(a, s) y = Gelu(b)
}"""


@pytest.mark.parametrize("names", [["re:Normalization$"], ["LayerNormalization", "ai.onnx.RMSNormalization", "Einsum"]])
def test_names_and_patterns_choose_operators_and_simplifying_undoes_nothing(onnxcut, names):
    model = parse(NORMS, 23)
    result = onnxcut.apply(model, "--lower", *names, "--verify")
    assert {"LayerNormalization", "RMSNormalization", "Gelu"} & set(op_types(result)) == {"Gelu"}
    assert op_types(onnxcut.apply(result)) == op_types(result)
    assert_same_results(model, result)


def test_the_simplifier_brings_no_chosen_operator_in(onnxcut):
    model = parse("g (float[4] x) => (float[4] y) { s = Softplus(x) t = Tanh(s) y = Mul(x, t) }", 18)
    assert op_types(onnxcut.apply(model)) == ["Mish"]
    assert op_types(onnxcut.apply(model, "--lower", "Mish")) == ["Softplus", "Tanh", "Mul"]
    assert not {"Mish", "Softplus"} & set(op_types(onnxcut.apply(model, "--lower", "Mish", "Softplus")))


def test_subgraphs_and_local_functions(onnxcut):
    model = parse("""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (float[3,3] x, bool c) => (float[3,3] y) {
        y = If(c) <then_branch = t () => (float[3,3] a) { a = Trilu(x) }, else_branch = e () => (float[3,3] b) { b = local.F(x) }>
    }
    <domain: "local", opset_import: ["" : 17]> F (v) => (r) { r = Trilu<upper=0>(v) }""")
    result = onnxcut.apply(model, "--lower", "Trilu", "--no-simplify")
    assert ("Trilu" in op_types(result), len(result.functions)) == (False, 0)
    for flag in (True, False):
        assert_same_results(model, result, {"x": np.ones([3, 3], np.float32), "c": np.array(flag)})
    assert op_types(onnxcut.apply(model, "--lower", r"re:^local\.", "--no-simplify")).count("Trilu") == 2


def test_an_old_opset_stays(onnxcut):
    model = parse("g (float[2,4] x) => (float[4] y) <int64 i = {1}> { a = Gather(x, i) y = Elu(a) }", 9)
    result = onnxcut.apply(model, "--lower", "Gather", "Elu")
    assert (result.opset_import[0].version, {"Gather", "Elu"} & set(op_types(result))) == (9, set())
    assert_same_results(model, result)


def test_an_operator_of_the_newest_opset(onnxcut):
    onnxcut(onnxcut.save(parse("g (float[4] x) => (float[4] y) { y = Expm1(x) }", 29)), "--lower", "Expm1", "--json")
    assert set(onnxcut.last.json["after"]["operators_by_type"]) == {"Add", "Exp", "Mul", "Tanh"}


@pytest.mark.parametrize(
    ("body", "names", "status", "message"),
    [
        ("y = Relu(x)", ["Einsun"], 2, "did you mean 'Einsum'"),
        ("y = Relu(x)", ["re:^acme\\."], 2, "names no operator"),
        ("y = Erf(x)", ["Erf"], 1, "Erf node that gives 'y': there is no lowering"),
        ("y = Gather(x, i)", ["Gather"], 1, "constant indices"),
        ("y = Transpose(x)", ["Transpose"], 1, "--input-shape"),
        ('y = Einsum<equation="aB">(x)', ["Einsum"], 1, "needs a '->'"),
        ('y = Einsum<equation="abc->a">(x)', ["Einsum", "--no-simplify"], 1, "does not fit its inputs"),
        ("y = Gather(x, k)", ["Gather", "Slice", "--dim", "n=3"], 1, "undone"),
    ],
)
def test_refusals(onnxcut, body, names, status, message):
    model = f"g (float[n,4] x, int64[2] i) => (float[?,?] y) <int64[2] k = {{2, 0}}> {{ {body} }}"
    assert message in onnxcut.refuses(model, "--lower", *names, status=status)


def highest_rank(model):
    return max(len(value.type.tensor_type.shape.dim) for value in model.graph.value_info)


SHUFFLE = """g (float[BATCH,6,4,5] x) => (float[BATCH,6,4,5] y) <int64[5] high = {-1,2,3,4,5}, int64[4] low = {-1,6,4,5}> {
    r = Reshape(x, high) t = Transpose<perm=[0,2,1,3,4]>(r) y = Reshape(t, low)
}"""
WINDOWS = """g (float[BATCH,4,6,5] x) => (float[?,4,5] y) <int64[6] high = {-1,2,2,3,2,5}, int64[3] low = {-1,4,5}> {
    r = Reshape(x, high) t = Transpose<perm=[0,1,3,2,4,5]>(r) y = Reshape(t, low)
}"""


@pytest.mark.parametrize("text", [SHUFFLE, WINDOWS], ids=["shuffle", "windows"])
@pytest.mark.parametrize("batch", ["3", "n"])
def test_limit_rank(onnxcut, text, batch):
    model = parse(text.replace("BATCH", batch))
    result = onnxcut.apply(model, "--recipe", "limit_rank")
    assert (highest_rank(result) <= 4, op_types(result)) == (True, ["Reshape", "Transpose", "Reshape"])
    sizes = [dim.dim_value or 3 for dim in model.graph.input[0].type.tensor_type.shape.dim]
    assert_same_results(model, result, {"x": np.arange(360, dtype=np.float32).reshape(sizes)})


def test_limit_rank_names_what_it_cannot_lower(onnxcut):
    model = "g (float[1,2,3,4,5] x) => (float[1,2,1,1,1] y) { y = GlobalMaxPool(x) }"
    assert "GlobalMaxPool" in onnxcut.refuses(model, "--recipe", "limit_rank", status=1)
    assert op_types(onnxcut.apply(model, "--recipe", "limit_rank", "--allow-unsupported")) == ["GlobalMaxPool"]


def test_a_model_without_the_chosen_vendors_operators_stays(onnxcut):
    result = onnxcut.apply("g (float[2] x) => (float[2] y) { y = Relu(x) }", "--lower", "re:^com.microsoft")
    assert op_types(result) == ["Relu"] and "nothing to lower" in onnxcut.last.stdout
