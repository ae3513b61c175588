"""Decoders with a KV cache: generated inputs, named sizes, stages of a pipeline, float16 and advice."""

import json
import re
import shlex

import numpy as np
import onnx
import pytest
from decoders import WIDTH, decoder, feeds_for, merged_decoder, parse_with_formulas
from support import assert_same_results, op_counts, parse, run, shapes

FORMS = {"plain": decoder, "fused": lambda: decoder(fused=True, total="total"), "merged": merged_decoder}
each_form = pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
MICROSOFT = '<ir_version: 9, opset_import: ["" : 19, "com.microsoft" : 1]>\n'


def weights(**sizes):
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in sizes.items()}


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(
    ("past", "total"), [("past", "past + sequence"), ("p", "t"), ("past", "past + 1"), ("sequence", "sequence")]
)
def test_generated_inputs_fill_the_cache_and_fit_the_mask(onnxcut, fused, past, total):
    path = onnxcut.save(decoder(1, fused, past, total))
    text = onnxcut("compare", path, path).stdout
    found = re.findall(r"input_ids \[\d+,(\d+)\], attention_mask \[\d+,(\d+)\], past_key0 \[\d+,1,(\d+),", text)
    sizes = [tuple(map(int, sample)) for sample in found]
    assert all(mask == new + cached for new, mask, cached in sizes[:3])
    assert {(new > 1, cached > 0) for new, _, cached in sizes} >= {(True, True), (True, False), (False, True)}
    assert "not reached" not in text


@each_form
def test_a_fault_that_needs_a_past_is_found(onnxcut, make):
    wrong = make()
    graphs = [wrong.graph, *(attribute.g for node in wrong.graph.node for attribute in node.attribute)]
    for node in (node for graph in graphs for node in graph.node):
        node.input[:] = [{"past_key1": "past_value1"}.get(name, name) for name in node.input]
    onnxcut("compare", onnxcut.save(make()), onnxcut.save(wrong, "wrong.onnx"), status=1)
    assert "different" in onnxcut.last.stdout


def test_the_cache_holds_what_the_model_makes_of_a_prompt(onnxcut):
    # The two agree only on a cache that the model has made, which is never negative.
    text = """g (float[b,s,4] x, float[b,p,4] cache) => (float[b,t,4] all, float[b,t,4] y) {{
        new = Abs(x)  all = Concat<axis=1>(cache, new)  y = {}(all) }}"""
    onnxcut("compare", onnxcut.save(text.format("Relu")), onnxcut.save(text.format("Abs"), "other.onnx"))
    assert "cache [1,4,4]" in onnxcut.last.stdout


def test_lengths_that_are_inputs_suit_the_cache(onnxcut):
    model = f"""{MICROSOFT} g (float[b,s,16] q, float[b,1,p,16] k, float[b,1,p,16] v, int32[b] last, int32 total)
        => (float[b,s,16] y, float[b,1,t,16] all_k, float[b,1,t,16] all_v) {{
        y, all_k, all_v = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(q, q, q, k, v, last, total) }}"""
    path = onnxcut.save(model)
    assert "q [1,7,16], k [1,1,4,16]" in onnxcut("compare", path, path).stdout


def test_a_chunk_of_audio_comes_with_its_sample_rate(onnxcut):
    model = """g (float[?,?] audio, float[2,?,4] state, int64 rate) => (float[?,?] y)
        <int64 usual = {16000}, int64[2] long = {-1, 512}, int64[2] short = {-1, 256}> {
        is_usual = Equal(rate, usual)  size = Where(is_usual, long, short)  frames = Reshape(audio, size)
        both = ReduceSum<keepdims=0>(state)  y = Add(frames, both) }"""
    onnxcut.apply(model, "--verify")
    assert "verified: 1 output" in onnxcut.last.stdout


@pytest.mark.parametrize(
    ("name", "flags", "size"),
    [
        ("past + sequence", "--dim past=3 --dim sequence=2", 5),
        ("past+sequence", "--dim past=0 --input-shape x:2", 2),
        ("2*past - sequence + 1", "--dim past=3 --dim sequence=2", 5),
        ("past + sequence", "--dim past=3", "sequence + 3"),
        ("past + sequence", "--dim past=0", "sequence"),
        ("past + 1", "--dim past=3 --dim 'past + 1=9'", 9),
        ("past + other", "--dim past=3", "past + other"),
        ("past + 1", "--dim sequence=2", "past + 1"),
    ],
)
def test_a_dimension_follows_those_that_it_is_named_after(onnxcut, name, flags, size):
    model = f"""g (float[sequence] x, float[past] cache, float["{name}"] mask) => (float[?] a, float[?] b, float[?] c) {{
        a = Neg(x)  b = Neg(cache)  c = Neg(mask) }}"""
    assert shapes(onnxcut.apply(parse_with_formulas(model), *shlex.split(flags)).graph.input)["mask"] == [size]


def test_named_sizes_are_fixed_in_two_runs_and_cannot_be_negative(onnxcut):
    fixed = onnxcut.apply(onnxcut.apply(decoder(1), "--dim", "past=3"), "--dim", "sequence=2", "--dim", "batch=1")
    assert shapes(fixed.graph.output)["present_key0"] == [1, 1, 5, WIDTH]
    assert_same_results(decoder(1), fixed, feeds_for(1))
    model = 'g (float[n] x, float["n - 4"] y) => (float[?] z) { z = Concat<axis=0>(x, y) }'
    assert "'n - 4' would be -1" in onnxcut.refuses(parse_with_formulas(model), "--dim", "n=3")


def split(onnxcut, model, *flags):
    onnxcut("split", onnxcut.save(model), "-o", "parts", *flags)
    paths = [
        onnxcut.folder / "parts" / part["file"]
        for part in json.loads((onnxcut.folder / "parts/parts.json").read_text())["parts"]
    ]
    for path in paths:
        onnx.checker.check_model(path, full_check=True)
    return [onnx.load(path) for path in paths]


def assert_parts_equal_whole(parts, model, feeds):
    tensors = dict(feeds)
    for part in parts:
        tensors |= run(part, tensors)
    for name, expected in run(model, feeds).items():
        np.testing.assert_allclose(tensors[name], expected, atol=1e-5, err_msg=name)


def cache_of(part):
    return sorted(
        value.name for value in (*part.graph.input, *part.graph.output) if re.match("past|present", value.name)
    )


def layer_cache(*layers):
    return sorted(f"{time}_{kind}{i}" for time in ("past", "present") for kind in ("key", "value") for i in layers)


@each_form
def test_equal_parts_each_have_the_cache_of_their_layers(onnxcut, make):
    parts = split(onnxcut, make(), "--parts", 4, "--verify")
    assert [cache_of(part) for part in parts] == [layer_cache(i) for i in range(4)]
    sizes = [sum(len(tensor.raw_data) for tensor in part.graph.initializer) for part in parts]
    assert max(sizes) < 1.15 * min(sizes)
    onnxcut("join", "parts", "-o", "joined.onnx")
    for past in (0, 3):
        assert_parts_equal_whole(parts, make(), feeds_for(past=past))
        assert_same_results(make(), onnx.load(onnxcut.folder / "joined.onnx"), feeds_for(past=past))


@pytest.mark.parametrize("count", [1, 2, 3, 7, 12])
def test_attention_is_not_cut_however_the_file_is_ordered(onnxcut, count):
    model = decoder()
    # The latest order that is valid has the mask and the values' projections elsewhere; this one has them first.
    ready, ordered = {value.name for value in (*model.graph.input, *model.graph.initializer)}, []
    while len(ordered) < len(model.graph.node):
        ordered += [node for node in reversed(model.graph.node) if node not in ordered and ready >= set(node.input)]
        ready |= {name for node in ordered for name in node.output}
    model.graph.CopyFrom(
        onnx.helper.make_graph(ordered, "g", model.graph.input, model.graph.output, model.graph.initializer)
    )
    parts = split(onnxcut, model, "--parts", count)
    assert len(parts) == count
    for i in range(4):
        assert sum(set(layer_cache(i)) <= set(cache_of(part)) for part in parts) == 1
    assert sum(len(cache_of(part)) for part in parts) == 16
    assert_parts_equal_whole(parts, model, feeds_for())


def test_the_cut_is_where_few_bytes_cross_and_sizes_keep_their_names(onnxcut):
    # Equal weights alone would cut at b.
    model = parse(
        """g (float[n,64] x) => (float[n,60] y) {
        a = MatMul(x, w0)  b = MatMul(a, w1)  c = MatMul(b, w2)  d = MatMul(c, w3)  y = MatMul(d, w4) }""",
        **weights(w0=(64, 64), w1=(64, 64), w2=(64, 4), w3=(4, 128), w4=(128, 60)),
    )
    head, tail = split(onnxcut, model, "--parts", 2, "--no-simplify")
    assert shapes(head.graph.output) == shapes(tail.graph.input) == {"c": ["n", 4]}
    manifest = json.loads((onnxcut.folder / "parts/parts.json").read_text())
    assert manifest["parts"][1]["inputs"] == [{"name": "c", "type": "float32", "shape": ["n", 4]}]


def test_outputs_that_are_inputs_constants_or_repeated_survive(onnxcut):
    model = parse(
        """g (float[n,8] x) => (float[n,8] y, float[n,8] again, float[n,8] a, float[n,8] copy, float[8,8] w0) {
        a = MatMul(x, w0)  b = Relu(a)  y = MatMul(b, w1)  again = Identity(y)  copy = Identity(x) }""",
        **weights(w0=(8, 8), w1=(8, 8)),
    )
    parts = split(onnxcut, model, "--parts", 2, "--verify")
    assert_parts_equal_whole(parts, model, weights(x=(3, 8)))


@pytest.mark.parametrize("fused", [False, True])
def test_cuts_may_be_given_several_times_in_any_order(onnxcut, fused):
    model = decoder(fused=fused)
    parts = split(onnxcut, model, "--at", "h3", "--at", "r0", "d0", "--verify")
    assert [cache_of(part) for part in parts] == [layer_cache(0), layer_cache(1, 2), layer_cache(3)]
    assert {"r0", "d0"} <= set(shapes(parts[0].graph.output))
    assert_parts_equal_whole(parts, model, feeds_for())


def test_branches_with_weights_of_their_own_are_both_balanced(onnxcut):
    def layers(w):
        return f"{w}a = MatMul(x, {w}0)  {w}b = Relu({w}a)  {w}c = MatMul({w}b, {w}1)"

    model = parse(
        f"""g (float[n,8] x, bool c) => (float[n,8] y) {{
        y = If(c) <then_branch = t () => (uc) {{ {layers("u")} }}, else_branch = e () => (vc) {{ {layers("v")} }}> }}""",
        **weights(u0=(8, 8), u1=(8, 8), v0=(8, 8), v1=(8, 8)),
    )
    parts = split(onnxcut, model, "--parts", 2, "--verify")
    assert [op_counts(part)["MatMul"] for part in parts] == [2, 2]


def test_a_command_that_an_error_offers_keeps_the_cuts(onnxcut):
    message = onnxcut("split", onnxcut.save(decoder()), "--parts", 2, "--static", status=1).stderr
    assert "part 1" in onnxcut(*shlex.split(message.splitlines()[-1])[1:]).stdout


def test_casts_of_the_cache_stay_with_their_layers(onnxcut):
    parts = split(onnxcut, decoder(), "--recipe", "float16", "--parts", 4)
    assert [cache_of(part) for part in parts] == [layer_cache(i) for i in range(4)]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--parts 0", 2, "--parts takes 1 or more"),
        ("--parts 2 --at h1", 2, "does not go with --at"),
        ("--parts 2 --emit c", 2, "--emit is for host parts"),
        ("--parts 99", 1, "at most, not 99"),
        ("--at h1 --at h1", 1, "nothing lies between"),
        ("--at h1 --at logits", 1, "nothing comes after 'logits'"),
        ("--at h1 --at input_ids", 1, "nothing comes before it"),
        ("--at h1 --at nowhere", 2, "nowhere"),
    ],
)
def test_impossible_cuts_are_refused(onnxcut, flags, status, message):
    assert message in onnxcut("split", onnxcut.save(decoder()), "-o", "parts", *flags.split(), status=status).stderr
    assert not (onnxcut.folder / "parts").exists()


def all_weights(model):
    graphs = [model.graph, *(attribute.g for node in model.graph.node for attribute in node.attribute)]
    return [tensor for graph in graphs for tensor in graph.initializer if len(tensor.dims) > 1]


@each_form
def test_float16_converts_each_weight_once(onnxcut, make):
    result = onnxcut.apply(make(), "--recipe", "float16", "--verify")
    assert [tensor.data_type for tensor in all_weights(result)] == [onnx.TensorProto.FLOAT16] * len(all_weights(make()))
    assert not re.search("box|row", onnxcut.last.stdout)
    for past in (0, 3):
        assert_same_results(make(), result, feeds_for(past=past), tolerance=0.01)


@pytest.mark.parametrize("side", ["then", "else"])
def test_float16_measures_each_branch(onnxcut, side):
    other = "else" if side == "then" else "then"
    model = parse(
        f"""g (float[n,4] x, bool c) => (float[n,4] y) {{ y = If(c) <
        {side}_branch = a () => (p) {{ h = MatMul(x, large)  r = Relu(h)  p = MatMul(r, small) }},
        {other}_branch = b () => (q) {{ q = MatMul(x, tame) }}> }}""",
        large=np.full((4, 4), 5e4, np.float32) + np.eye(4, dtype=np.float32),
        small=np.full((4, 4), 1e-4, np.float32),
        **weights(tame=(4, 4)),
    )
    result = onnxcut.apply(model, "--recipe", "float16")
    assert "Converted 1 node " in onnxcut.last.stdout
    for c in (False, True):
        assert_same_results(model, result, {"x": np.ones((2, 4), np.float32), "c": np.array(c)}, tolerance=0.01)


def test_float16_keeps_what_a_branch_gives_to_a_sine(onnxcut):
    model = parse(
        """g (float[n,4] x, bool c) => (float[n,4] y) <float far = {1000.3}, float near = {700.7}> {
        angle = If(c) <then_branch = a () => (p) { p = Add(x, far) }, else_branch = b () => (q) { q = Add(x, near) }>
        s = Sin(angle)  y = MatMul(s, w) }""",
        **weights(w=(4, 4)),
    )
    result = onnxcut.apply(model, "--recipe", "float16")
    assert_same_results(model, result, weights(x=(8, 4)) | {"c": np.array(True)}, tolerance=0.005)


def test_float16_refuses_to_do_nothing_for_layers_in_a_loop(onnxcut):
    model = parse(
        """g (float[1,4] x, int64 n) => (float[1,4] y) { y = Loop(n, , x) <body =
        b (int64 i, bool go, float[1,4] h) => (bool on, float[1,4] r) { on = Identity(go)  r = MatMul(h, w) }> }""",
        **weights(w=(4, 4)),
    )
    assert "the layers are inside" in onnxcut.refuses(model, "--recipe", "float16", status=1)


FUSED = {
    "Attention": "y = com.microsoft.Attention<num_heads=2>(h, qkv, qkv_bias)",
    "BiasGelu": "y = com.microsoft.BiasGelu(h, row)",
    "EmbedLayerNormalization": "e, n = com.microsoft.EmbedLayerNormalization(ids, , w, w, , row, row)  y = Add(e, h)",
    "FastGelu": "y = com.microsoft.FastGelu(h, row)",
    "FusedConv": 'y = com.microsoft.FusedConv<activation="Relu">(h, kernel)',
    "FusedGemm": 'f = Flatten<axis=2>(h)  y = com.microsoft.FusedGemm<activation="Relu">(f, w, row)',
    "FusedMatMul": "y = com.microsoft.FusedMatMul<alpha=0.5>(h, w)",
    "GatherBlockQuantized": """e = com.microsoft.GatherBlockQuantized<bits=8, block_size=16>(table, ids, scales)
        y = Add(e, h)""",
    "Gelu": "y = com.microsoft.Gelu(h)",
    "MatMulNBits": "y = com.microsoft.MatMulNBits<K=16, N=16, bits=4, block_size=16>(h, packed, row)",
    "MultiHeadAttention": "y = com.microsoft.MultiHeadAttention<num_heads=2>(h, h, h)",
    "QuickGelu": "y = com.microsoft.QuickGelu(h)",
    "RotaryEmbedding": "p = Cast<to=7>(ids)  y = com.microsoft.RotaryEmbedding(h, p, angles, angles)",
    "SimplifiedLayerNormalization": "y = SimplifiedLayerNormalization<axis=-1>(h, row)",
    "SkipLayerNormalization": "a, , , b = com.microsoft.SkipLayerNormalization(h, x, row, row)  y = Add(a, b)",
    "SkipSimplifiedLayerNormalization": "y = com.microsoft.SkipSimplifiedLayerNormalization(h, x, row)",
}


@pytest.mark.parametrize("operator", FUSED)
def test_float16_converts_fused_operators(onnxcut, operator):
    sizes = "3,16" if operator == "FusedGemm" else "1,3,16"
    random = np.random.default_rng(0)
    model = parse(
        f"""{MICROSOFT} g (float[1,3,16] x, int32[1,3] ids) => (float[{sizes}] z) {{
        h = MatMul(x, w)  {FUSED[operator]}  z = MatMul(y, w) }}""",
        **weights(w=(16, 16), row=16, qkv=(16, 48), qkv_bias=48, kernel=(3, 3, 1), angles=(16, 8)),
        scales=np.full((16, 1), 0.01, np.float32),
        packed=random.integers(0, 256, (16, 1, 8), np.uint8),
        table=random.integers(0, 256, (16, 16), np.uint8),
    )
    onnxcut(onnxcut.save(model), "--recipe", "float16", "--verify")
    result = onnx.load(onnxcut.folder / "model.cut.onnx")
    assert op_counts(result)[operator] == 1
    assert "left in float32" not in onnxcut.last.stdout
    assert onnx.TensorProto.FLOAT not in {tensor.data_type for tensor in result.graph.initializer}


@each_form
def test_the_advice_of_inspect_runs(onnxcut, make):
    path = onnxcut.save(make())
    text = onnxcut("inspect", path).stdout
    assert not re.search(r"box|\brows?\b|post-processing|--static|NPU", text)
    assert ("--set tensor=use_cache_branch --set value=true" in text) == (make is merged_decoder)
    assert ("--lower" in text) == (make is FORMS["fused"])
    report = onnxcut("inspect", path, "--json").json
    assert [stage["kind"] for stage in report["stages"]] == ["network"]
    for advice in report["advice"]:
        onnxcut(*shlex.split(advice["command"])[1:])
    fixed = shapes(onnx.load(onnxcut.folder / "model.cut.onnx").graph.input)
    assert (fixed["input_ids"], fixed["attention_mask"], fixed["past_key0"]) == ([1, 1], [1, 128], [1, 1, 127, WIDTH])


def test_a_merged_decoder_is_pointed_to_one_branch(onnxcut):
    onnxcut.apply(merged_decoder())
    assert "tensor=use_cache_branch" in onnxcut.last.stdout and "--static" not in onnxcut.last.stdout
    assert "--recipe set_constant --set tensor=use_cache_branch" in onnxcut.refuses(merged_decoder(), "--outputs", "h1")
    steps = onnxcut("inspect", "model.onnx", "--suggest").json["steps"]
    result = onnxcut.apply(merged_decoder(), steps=steps)
    assert "If" not in op_counts(result)
    assert_same_results(merged_decoder(), result, feeds_for(past=127, sequence=1))


def test_static_speaks_of_tokens_in_the_sizes_that_it_proposes(onnxcut):
    message = onnxcut.refuses(decoder(1), "--static", status=1)
    assert "attention_mask:1,128" in message
    onnxcut(*shlex.split(message.splitlines()[-1])[1:])


def test_a_branch_of_other_sizes_gives_no_rows(onnxcut):
    model = """g (float[1,2,4] x, bool c) => (float[1,?,4] y) { y = If(c) <
        then_branch = a () => (p) { p = Concat<axis=1>(x, x) }, else_branch = b () => (q) { q = Neg(x) }> }"""
    onnxcut.apply(model, "--static")
    assert "4 places on axis 1" in onnxcut.last.stdout and not re.search(r"\brows?\b", onnxcut.last.stdout)


@pytest.mark.parametrize(("reader", "stays"), [("Gather(table, positions)", True), ("Cast<to=1>(positions)", False)])
def test_positions_keep_the_form_that_the_transformer_optimizer_fuses(onnxcut, reader, stays):
    model = parse(
        f"""g (int64[b,s] ids) => (float[?,?] y) <int64 i = {{1}}, int64[1] zero = {{0}}, int64[1] one = {{1}}> {{
        sizes = Shape(ids)  length = Gather(sizes, i)  end = Unsqueeze(length, zero)
        positions = Slice(numbers, zero, end, one)  y = {reader} }}""",
        numbers=np.arange(8)[None],
        **weights(table=8),
    )
    assert ("Unsqueeze" in op_counts(onnxcut.apply(model))) == stays
