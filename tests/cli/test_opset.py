"""--opset, and the inlining of local functions. tests/unit/proofs converts ONNX's own models and random ones."""

import numpy as np
import onnx
import pytest
from support import ROOT, assert_same_results, op_types, parse, random_feeds, run

HEADER = '<ir_version: 8, opset_import: ["" : 12, "local" : 1]>\n'
FUNCTION = '<domain: "local", opset_import: ["" : 12, "local" : 1]>\n'


def opset_of(model):
    return next(entry.version for entry in model.opset_import if entry.domain == "")


def converted(onnxcut, model, opset):
    result = onnxcut.apply(model, "--opset", opset, "--no-simplify")
    assert opset_of(result) == opset
    return result


@pytest.mark.parametrize("scales", [(2, 3), (0.6, 0.4), (1.5, 0.6)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("opset", [11, 19])
def test_resize_10_keeps_its_meaning_for_scales_that_only_the_run_knows(onnxcut, scales, mode, opset):
    model = parse(f'g (float[1,1,5,7] x, float[4] s) => (float[?,?,?,?] y) {{ y = Resize<mode="{mode}">(x, s) }}', 10)
    feeds = {**random_feeds(model, 0), "s": np.array([1, 1, *scales], np.float32)}
    assert_same_results(model, converted(onnxcut, model, opset), feeds)


@pytest.mark.parametrize("flags", [[], ["--no-simplify"]])
def test_a_size_of_zero_stays_one_below_opset_14(onnxcut, flags):
    model = parse("g (float[N,6] x, int64[3] t) => (float[?,?,?] y) { y = Reshape<allowzero=1>(x, t) }")
    result = onnxcut.apply(model, "--opset", 13, *flags)
    for rows, target in [(0, [5, 0, 6]), (0, [2, 3, 0]), (2, [2, -1, 3]), (2, [4, 1, 3])]:
        feeds = {"x": np.arange(6 * rows, dtype=np.float32).reshape(rows, 6), "t": np.array(target)}
        assert_same_results(model, result, feeds)


def test_sizes_that_may_be_zero_survive_simplifying_below_opset_14(onnxcut):
    model = parse("""g (float[B,S,2] like, float[R,2] x) => (float[?,?,2] y) {
      t = Shape(like)
      y = Reshape<allowzero=1>(x, t)
    }""")
    result = onnxcut.apply(model, "--opset", 13)
    for b, s in [(2, 3), (2, 0), (0, 3)]:
        assert_same_results(model, result, {"like": np.ones((b, s, 2), "f"), "x": np.ones((b * s, 2), "f")})


def test_an_old_softmax_of_nothing_keeps_its_shape(onnxcut):
    model = parse("g (float[2,N,3] x) => (float[2,N,3] y) { y = Softmax<axis=1>(x) }", 12)
    result = converted(onnxcut, model, 13)
    for rows in (0, 2):
        assert_same_results(model, result, {"x": np.arange(6 * rows, dtype=np.float32).reshape(2, rows, 3)})


def test_the_mean_of_a_layer_normalization_of_no_rows_keeps_its_shape(onnxcut):
    model = parse("g (float[N,4] x, float[4] s) => (float[N,4] y, float[N,1] m) { y, m = LayerNormalization(x, s) }")
    assert_same_results(model, converted(onnxcut, model, 13), {"x": np.ones((0, 4), "f"), "s": np.ones(4, "f")})


def test_opset_6_broadcasts_from_an_axis(onnxcut):
    model = parse("g (float[2,3,3] x, float[3] b) => (float[2,3,3] y) { y = Add<broadcast=1, axis=1>(x, b) }", 6)
    feeds = random_feeds(model, 0)
    np.testing.assert_array_equal(run(converted(onnxcut, model, 13), feeds)["y"], feeds["x"] + feeds["b"][:, None])


def test_names_and_metadata_stay(onnxcut):
    model = parse("g (float[N,3,4] x) => (float[N,3,4] y) { t = Softmax<axis=1>(x) y = Neg(t) }", 11)
    model.ir_version = 10
    model.graph.node[0].name = "soft"
    model.graph.node[0].metadata_props.add(key="origin", value="head.py")
    model.metadata_props.add(key="labels", value="cat")
    result = converted(onnxcut, model, 18)
    assert_same_results(model, result)
    soft = next(node for node in result.graph.node if node.op_type == "Softmax")
    assert (soft.name, soft.metadata_props) == ("soft", model.graph.node[0].metadata_props)
    assert result.graph.node[-1].input == ["t"]
    assert result.metadata_props == model.metadata_props


def test_a_function_is_converted_and_kept(onnxcut):
    model = parse(
        HEADER
        + "g (float[2,3] x) => (float[2,1,3] y) { y = local.Lift<slope=0.5>(x) }"
        + FUNCTION
        + "Lift <slope> (v) => (r) { t = LeakyRelu<alpha: float = @slope>(v) r = Unsqueeze<axes=[1]>(t) }"
    )
    result = converted(onnxcut, model, 18)
    assert (op_types(result), opset_of(result.functions[0])) == (["Lift"], 18)
    assert_same_results(model, result)
    back = converted(onnxcut, result, 11)
    assert (op_types(back), opset_of(back.functions[0])) == (["Lift"], 11)
    assert_same_results(model, back)


def test_a_function_whose_spelling_depends_on_the_caller_is_inlined(onnxcut):
    model = parse(
        HEADER
        + "g (float[2,3] x) => (float[2,1,3] y) { t = local.Flip(x) y = local.Lift<at=[1]>(t) }"
        + FUNCTION
        + "Lift <at> (v) => (r) { r = Unsqueeze<axes: ints = @at>(v) }"
        + FUNCTION
        + "Flip (v) => (r) { r = Neg(v) }"
    )
    result = converted(onnxcut, model, 18)
    assert op_types(result) == ["Flip", "Unsqueeze"]
    assert "Inlined 1 local function" in onnxcut.last.stdout
    assert_same_results(model, result)


def test_a_function_whose_spelling_depends_on_its_types_is_inlined(onnxcut):
    model = parse(
        HEADER
        + "g (float[9] x, float high) => (float[9] y) { y = local.Cap(x, high) }"
        + FUNCTION
        + "Cap (v, high) => (r) { r = Clip(v, , high) }"
    )
    assert_same_results(model, converted(onnxcut, model, 9))


@pytest.mark.parametrize("operands", ["two, v", "v, two"])
def test_a_maximum_of_integers_in_a_function_is_written_out(onnxcut, operands):
    text = HEADER + "g (int32[9] x) => (int32[9] y) { y = local.F(x) }" + FUNCTION
    model = parse(text + f"F (v) => (r) {{ two = Constant<value = int32 {{2}}>() r = Max({operands}) }}")
    assert_same_results(model, converted(onnxcut, model, 11))


def test_types_inside_a_function_are_checked_at_its_calls(onnxcut):
    text = HEADER + "g (int32[3] x) => (int32[3] y) { y = local.F(x) }" + FUNCTION + "F (v) => (r) { r = Relu(v) }"
    assert "cannot be int32" in onnxcut.refuses(text.replace(": 12", ": 14"), "--opset", 13, status=1)


def test_layer_normalization_is_written_out_and_fused_again(onnxcut):
    model = parse("g (float[N,4] x, float[4] s, float[4] b) => (float[N,4] y) { y = LayerNormalization(x, s, b) }")
    older = converted(onnxcut, model, 13)
    assert_same_results(model, older)
    assert op_types(onnxcut.apply(older, "--opset", 17)) == ["LayerNormalization"]


@pytest.mark.parametrize(
    ("body", "opset", "reason"),
    [
        ("y = Det(x)", 10, "no such operator"),
        ("y = Squeeze(x, k)", 12, "'axes' must be known before run time"),
        ("y = LpNormalization(x)", 22, "ONNX Runtime cannot run"),
    ],
)
def test_a_refusal_names_the_node_and_the_reason(onnxcut, body, opset, reason):
    model = f"g (float[N,M] x, int64[2] k) => (float[?,?] y) {{ {body} }}"
    message = onnxcut.refuses(model, "--opset", opset, status=1)
    assert "'y'" in message
    assert reason in message


@pytest.mark.parametrize("opset", [6, 99])
def test_an_opset_out_of_range_is_bad_usage(onnxcut, opset):
    assert str(opset) in onnxcut.refuses("g (float[1] x) => (float[1] y) { y = Neg(x) }", "--opset", opset)


@pytest.mark.parametrize(("name", "opset"), [("d2_retinanet", 21), ("tv_mask_rcnn", 12)])
def test_a_detector_gives_the_same(onnxcut, name, opset):
    model = onnx.load(ROOT / f"tests/models/{name}.onnx")
    feeds = {name: abs(value) / 3 for name, value in random_feeds(model, 0).items()}
    assert_same_results(model, converted(onnxcut, model, opset), feeds)


def doubling_functions(depth):
    calls = (f"F{i} (v) => (r) {{ t = local.F{i + 1}(v) r = local.F{i + 1}(t) }}" for i in range(depth))
    bodies = [*calls, f"F{depth} (v) => (r) {{ r = Sin(v) }}"]
    return HEADER + "g (float[2] x) => (float[2] y) { y = local.F0(x) }" + "".join(FUNCTION + body for body in bodies)


def test_inlining_drops_the_functions_and_their_domain(onnxcut):
    result = onnxcut.apply(doubling_functions(3), "--no-simplify", steps=[{"step": "inline_functions"}])
    assert op_types(result) == ["Sin"] * 8
    assert (len(result.functions), len(result.opset_import)) == (0, 1)


def test_functions_that_expand_without_bound_stay(onnxcut):
    onnxcut(onnxcut.save(doubling_functions(20)), "-o", "kept.onnx")
    assert op_types(onnx.load(onnxcut.folder / "kept.onnx")) == ["F0"]
    assert "1000000 nodes" in onnxcut.refuses(doubling_functions(20), steps=[{"step": "inline_functions"}], status=1)


def test_an_endless_loop_is_left_alone(onnxcut):
    model = """g (float[2] x) => (float[2] y) <int64 n = {1000000000000}, float[2] k = {1.0, 2.0}> {
      r = Loop(n, , k) <body = turn (int64 i, bool c, float[2] s) => (bool c, float[2] u) { u = Sin(s) }>
      y = Add(x, r)
    }"""
    assert op_types(onnxcut.apply(model)) == ["Loop", "Add", "Sin"]


@pytest.mark.parametrize("rounding", ["floor", "round_prefer_floor"])
def test_the_half_pixels_of_tf2onnx_go_past_opset_12(onnxcut, rounding):
    model = parse(
        f"""g (float[1,2,6,7] x, int64[4] sizes) => (float[1,2,?,?] y) <float[0] none = {{}}> {{
            y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="{rounding}">(x, none, none, sizes)
        }}""",
        12,
    )
    result = converted(onnxcut, model, 13)
    x = np.arange(84, dtype=np.float32).reshape(1, 2, 6, 7)
    for height in range(1, 25):
        assert_same_results(model, result, {"x": x, "sizes": np.array([1, 2, height, 25 - height])}, 0)


def ir_version_after(onnxcut, model, *flags):
    model.ir_version = 10
    return onnxcut.apply(model, *flags).ir_version


RELU = "g (float[4] x) => (float[4] y) { y = Relu(x) }"
CALLS = HEADER + "g (float[4] x) => (float[4] y) { y = local.F(x) }" + FUNCTION + "F (v) => (r) { r = Relu(v) }"


@pytest.mark.parametrize(("opset", "version"), [(7, 4), (11, 6), (13, 7), (18, 8), (20, 9), (21, 10), (23, 11)])
def test_the_ir_version_follows_the_opset(onnxcut, opset, version):
    assert ir_version_after(onnxcut, parse(RELU, 18), "--opset", opset) == version


def test_functions_hold_the_ir_version_up_until_they_are_inlined(onnxcut):
    assert ir_version_after(onnxcut, parse(CALLS), "--opset", 11, "--no-simplify") == 8
    assert ir_version_after(onnxcut, parse(CALLS), "--opset", 11) == 6
    assert ir_version_after(onnxcut, parse(CALLS), "--ir-version", 7) == 7
    assert "local functions" in onnxcut.refuses(CALLS, "--ir-version", 7, "--no-simplify", status=1)


def test_ir_version_sets_it(onnxcut):
    assert ir_version_after(onnxcut, parse(RELU, 18), "--opset", 13, "--ir-version", 9) == 9
    assert ir_version_after(onnxcut, parse(RELU, 18), "--ir-version", 7) == 7
    assert "Opset 18 is newer than IR version 7" in onnxcut.last.stdout
    model = parse("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }", 8)
    assert ir_version_after(onnxcut, model, "--ir-version", 3) == 3
    for version in (2, 15):
        assert str(version) in onnxcut.refuses(RELU, "--ir-version", version)


def test_ir_version_refuses_a_newer_type(onnxcut):
    model = parse("g (int4[4] x, float s) => (float[4] y) { y = DequantizeLinear(x, s) }", 21)
    assert "the type int4; the model needs 10" in onnxcut.refuses(model, "--ir-version", 9, status=1)
