"""One small graph for each corner of an operator's static form, against ONNX Runtime on the original."""

import numpy as np
import pytest
from detections import require_static
from harness import Failure, Runner
from support import assert_same_results, op_counts, parse, run, shapes

# s, b and p are a table of eight rows. ks, kb and kp are the n rows that the gate lets through.
TABLE = """g (bool[8] gate, float[8] s, float[8,4] b, float[8,3] p, float[1] cut, int64[1] limit) => ({outputs})
  <float zero = {{0}}, float[1] iou = {{0.3}}, int64 i0 = {{0}}, int64 i1 = {{1}}, int64 i2 = {{2}}, int64[1] l0 = {{0}},
   int64[1] l1 = {{1}}, int64[1] l2 = {{2}}, int64[1] l3 = {{3}}, int64[1] minus = {{-1}}, int64[1] end = {{99}}> {{
  ks = Compress<axis=0>(s, gate)  kb = Compress<axis=0>(b, gate)  kp = Compress<axis=0>(p, gate)  n = Shape(ks)
  {body}
}}"""
ONE_LIST = """boxes = Unsqueeze(kb, l0)  row = Unsqueeze(ks, l0)  scores = Unsqueeze(row, l0)
  found = NonMaxSuppression(boxes, scores, end, iou)  kept = Gather<axis=1>(found, i2)  best = Gather(kp, kept)
  first = Gather<axis=1>(best, i0)"""
SIX_LISTS = """one = Unsqueeze(kb, l0)  other = Abs(one)  boxes = Concat<axis=0>(one, other)  t = Transpose(kp)
  up = Unsqueeze(t, l0)  down = Neg(up)  scores = Concat<axis=0>(up, down)"""

CASES = {
    "any_and_all_of_booleans": (
        20,
        "bool[3] y, bool[3] z",
        "m = Greater(kp, zero)  y = ReduceMax<keepdims=0>(m, l0)  z = ReduceMin<keepdims=0>(m, l0)",
    ),
    "lowest_integer_by_minus_one": (17, "int64[?] y", "i = Cast<to=7>(ks)  y = Div(i, minus)"),
    "expand_to_fewer_sizes": (
        17,
        "float[?,3] y",
        "m = Greater(s, zero)  o = Compress<axis=0>(s, m)  a = Add(ks, o)  c = Unsqueeze(a, l1)  y = Expand(c, l3)",
    ),
    "resize_along_rows": (
        17,
        "float[?,6] y",
        'f = Constant<value=float[2] {1, 2}>()  y = Resize<mode="linear">(kp, "", f)',
    ),
    "padding_names_no_image": (
        17,
        "float[?,1,1,1] y",
        """h = Constant<value=float[2,1,2,2] {1, 2, 3, 4, 5, 6, 7, 8}>()  w = Where(gate, l1, minus)
        i = Compress<axis=0>(w, gate)  y = RoiAlign<sampling_ratio=1>(h, kb, i)""",
    ),
    "split_past_the_end_in_a_branch_not_taken": (
        17,
        "float[?] y",
        """fits = Less(limit, l2)  far = Mul(limit, l3)  rest = Sub(n, far)  most = Abs(rest)
        sizes = Concat<axis=0>(far, most)
        y = If<then_branch = t () => (float[?] v) { u, v = Split(ks, sizes) },
               else_branch = e () => (float[?] w) { w = Neg(ks) }>(fits)""",
    ),
    "pad_with_axes": (
        18,
        "float[8,4] y",
        'e = Constant<value=int64[1] {8}>()  r = Sub(e, n)  a = Concat<axis=0>(l0, r)  y = Pad(kb, a, "", l0)',
    ),
    "pad_with_axes_by_a_constant": (18, "float[?,4] y", 'a = Concat<axis=0>(l1, l2)  y = Pad(kb, a, "", l0)'),
    "einsum": (
        17,
        "float[4,3] y, float[?,?] z, float[?] w",
        """y = Einsum<equation="nc,nk->ck">(kb, kp)  few = Slice(kb, l0, l2, l0)  z = Einsum<equation="nc, kc">(kb, few)
        w = Einsum<equation="...c,...c->...">(kp, kp)""",
    ),
    "gather_nd_in_each_row": (
        17,
        "float[?] y",
        "i = ArgMax<axis=1>(kp)  y = GatherND<batch_dims=1>(kb, i)",
    ),
    "gather_nd_in_each_image": (
        17,
        "float[2,?,4] y",
        f"""{SIX_LISTS}  top = ReduceMax<axes=[1], keepdims=0>(scores)  k = Min(n, l3)  v, i = TopK(top, k)
        j = Unsqueeze(i, l2)  y = GatherND<batch_dims=1>(boxes, j)""",
    ),
    "quantized_as_it_runs": (
        17,
        "int32[?,2] y, float scale",
        """q, scale, o = DynamicQuantizeLinear(kp)  w = Constant<value=uint8[3,2] {1, 2, 3, 4, 5, 6}>()
        y = MatMulInteger(q, w, o)""",
    ),
    "quantized_head": (
        17,
        "uint8[?,6] y",
        """e = Constant<value=float {0.25}>()  z = Constant<value=uint8 {99}>()  q = QuantizeLinear(kb, e, z)
        c = Unsqueeze(ks, l1)  r = QuantizeLinear(c, e, z)  a = com.microsoft.QLinearMul(q, e, z, r, e, z, e, z)
        w = Constant<value=uint8[4,2] {98, 99, 100, 101, 102, 97, 96, 99}>()
        g = com.microsoft.QGemm(a, e, z, w, e, z, "", e, z)  h = com.microsoft.QLinearSigmoid(g, e, z, e, z)
        m = com.microsoft.QLinearSoftmax<axis=1, opset=17>(h, e, z, e, z)
        y = com.microsoft.QLinearConcat<axis=1>(e, z, a, e, z, m, e, z)""",
    ),
    "nms_with_limits_as_inputs": (
        17,
        "int64[?,3] y, float[?] z",
        f"{SIX_LISTS}  y = NonMaxSuppression(boxes, scores, limit, iou, cut)  z = GatherND(scores, y)",
    ),
    "first_rows_of_several_lists": (
        17,
        "int64[?,3] y",
        f"{SIX_LISTS}  all = NonMaxSuppression(boxes, scores, end, iou, cut)  y = Slice(all, l0, l3, l0)",
    ),
    "one_k_for_a_cut_and_a_whole_sort": (
        17,
        "float[?] y, float[?] z",
        """k = Min(limit, n)  v, i = TopK(ks, k)  y = Slice(v, l0, l1, l0)  o = Neg(ks)  z, j = TopK(o, k)""",
    ),
    "narrow_types": (
        17,
        "float16[?] y, float[?,4] z, float[?,4] w",
        """h = Cast<to=10>(ks)  y, i = TopK(h, n)  j = Cast<to=6>(i)  z = Gather(kb, j)  c = Unsqueeze(j, l1)
        e = Shape(kb)  places = Expand(c, e)  w = ScatterElements(kb, places, kb)""",
    ),
    "squeeze_before_a_gather": (
        13,
        "float[?] y",
        "c = Slice(kp, l0, l1, l1)  q = Squeeze(c)  a = Neg(q)  k = Min(n, l3)  v, i = TopK(ks, k)  y = Gather(a, i)",
    ),
    "sort_integers": (17, "int64[?] y, int64[?] z", "i = ArgMax<axis=1, keepdims=0>(kp)  y, z = TopK<largest=0>(i, n)"),
    "all_rows_but_the_first": (17, "float[?] y", "y = Slice(ks, l1, end)"),
    "sort_each_column": (17, "float[?,3] y, int64[?,3] z", "y, z = TopK<axis=0, largest=0>(kp, n)"),
    "one_slot": (
        17,
        "float[?] y, int64[1,?] z",
        "a = Slice(ks, l0, l1, l0)  m = Greater(a, zero)  c = Compress(a, m)  z = NonZero(c)  y = Unique(c)",
    ),
    "no_slot": (
        17,
        "float[?] y, float[?] z",
        "a = Slice(ks, l0, l0, l0)  m = Greater(a, zero)  c = Compress(a, m)  y = Unique(c)  z = Concat<axis=0>(c, ks)",
    ),
    "filled_up_to_a_fixed_number": (
        17,
        "float[8] y, float[8] z",
        """all = Shape(s)  rest = Sub(all, n)  zeros = ConstantOfShape(rest)  y = Concat<axis=0>(ks, zeros)
        z = Concat<axis=0>(zeros, ks)""",
    ),
    "repeated_by_counts": (
        17,
        "int64[?] y",
        """m = Greater(p, zero)  i = Cast<to=7>(m)  each = ReduceSum<keepdims=0>(i, l1)  ends = CumSum(each, i0)
        last = Constant<value=int64 {7}>()  total = Gather(ends, last)  y = Range(i0, total, i1)""",
    ),
    "sizes_that_pass_through_floats": (
        11,
        "float[?,4] y, float[?] z",
        """five = Constant<value=float[1] {5}>()  f = Cast<to=1>(n)  r = Sub(five, f)  m = Max(r, zero)
        missing = Cast<to=7>(m)  a = Concat<axis=0>(l0, l0, missing, l0)  y = Pad(kb, a)
        least = Min(f, five)  k = Cast<to=7>(least)  z = Expand(cut, k)""",
    ),
    "extremes_of_integers": (13, "int64[1] y, int64[1] z", "i = Cast<to=7>(ks)  y = ReduceMax(i)  z = ReduceMin(i)"),
    "diagonal": (17, "float[?,?] y", "t = Transpose(kb)  m = MatMul(kb, t)  e = EyeLike(m)  y = Sub(m, e)"),
    "an_nms_that_is_static_already": (
        17,
        "int64[1,3] y",
        """sum = ReduceSum(ks)  ones = Constant<value=int64[3] {1, 1, 1}>()  score = Reshape(sum, ones)
        box = Constant<value=float[1,1,4] {0, 0, 1, 1}>()  found = NonMaxSuppression(box, score, l1)
        to = Concat<axis=0>(l1, l3)  y = Reshape(found, to)""",
    ),
    "masks_of_other_lengths": (
        17,
        "float[?] y, float[?] z",
        """m = Greater(ks, zero)  all = Greater(s, zero)  y = Compress(s, m)  z = Compress(ks, all)""",
    ),
    "rows_inside_each_row": (
        17,
        "float[4,?] y, float[2,?,3] z, float[2,?] w",
        """four = Constant<value=int64[2] {4, -1}>()  y = Reshape(kb, four)
        o = Neg(kp)  both = Concat<axis=0>(kp, o)  to = Concat<axis=0>(l2, minus, l3)  z = Reshape(both, to)
        u = Unsqueeze(ks, l0)  a = Abs(ks)  v = Unsqueeze(a, l0)  w = Concat<axis=0>(u, v)""",
    ),
    "pad_before_and_crop": (
        18,
        "float[8,4] y, float[?,3] z, float[?,3] w",
        """e = Shape(s)  r = Sub(e, n)  a = Concat<axis=0>(r, l0)  fill = Squeeze(cut)  y = Pad(kb, a, fill, l0)
        c = Concat<axis=0>(minus, l2)  z = Pad(kp, c, fill, l0)  d = Concat<axis=0>(l2, l1)  w = Pad<mode="edge">(kp, d, "", l0)""",
    ),
    "unique_in_order_of_occurrence": (
        17,
        "float[?] y, int64[?] first, int64[?] back, int64[?] times",
        "y, first, back, times = Unique<sorted=0>(kb)",
    ),
    "unique_bytes": (17, "int8[?] y", "i = Cast<to=3>(ks)  y = Unique(i)"),
    "squeeze_without_axes": (
        17,
        "float[?] y, float[?,3] z",
        """found = NonZero(gate)  column = Transpose(found)  i = Squeeze(column)  g = Gather(b, i)  h = Mul(g, cut)
        y = Reshape(h, minus)  one = Unsqueeze(kb, l0)  first = Slice(kp, l0, l1, l1)  list = Squeeze(first)
        row = Unsqueeze(list, l0)  scores = Unsqueeze(row, l0)  rows = NonMaxSuppression(one, scores, end, iou)
        z = Cast<to=1>(rows)""",
    ),
    "a_filter_for_each_of_many_classes": (
        17,
        "float[?] y",
        """many = Constant<value=int64 {20}>()  go = Constant<value=bool {1}>()  none = SequenceEmpty()
        all = Loop<body = l (int64 i, bool c, seq(float[?]) q) => (bool d, seq(float[?]) r) {
          d = Identity(c)  f = Cast<to=1>(i)  t = Mul(f, iou)  m = Less(ks, t)  e = Compress(ks, m)
          r = SequenceInsert(q, e) }>(many, go, none)
        y = ConcatFromSequence<axis=0>(all)""",
    ),
    "a_list_with_an_item_for_each_row": (
        17,
        "float[?,3] y, float[?] z",
        """count = Squeeze(n)  go = Constant<value=bool {1}>()  none = SequenceEmpty()
        all = Loop<body = l (int64 i, bool c, seq(float[3]) q) => (bool d, seq(float[3]) r) {
          d = Identity(c)  e = Gather(kp, i)  f = Neg(e)  r = SequenceInsert(q, f) }>(count, go, none)
        y = ConcatFromSequence<axis=0, new_axis=1>(all)  z = ConcatFromSequence<axis=0>(all)""",
    ),
    "a_state_that_the_loop_only_reads": (
        17,
        "float[?,3] y",
        """count = Squeeze(n)  go = Constant<value=bool {1}>()
        same, y = Loop<body = l (int64 i, bool c, float[1] f) => (bool d, float[1] h, float[3] r) {
          d = Identity(c)  h = Identity(f)  e = Gather(kp, i)  r = Mul(e, f) }>(count, go, cut)""",
    ),
}


def table_model(opset, outputs, body):
    return parse(TABLE.format(outputs=outputs, body=body), opset)


def tables():
    """Small whole numbers, which tie. Rows that the gate stops hold NaN."""
    rng = np.random.default_rng(0)
    for count in (0, 1, 2, 3, 5, 8) * 4:
        gate = rng.permutation(8) < count
        s, b, p = (rng.integers(-3, 4, shape).astype("f") for shape in (8, (8, 4), (8, 3)))
        s[~gate] = b[~gate] = p[~gate] = np.nan
        yield {
            "gate": gate,
            "s": s,
            "b": b,
            "p": p,
            "cut": rng.integers(-2, 2, 1).astype("f"),
            "limit": rng.integers(0, 5, 1),
        }


@pytest.mark.parametrize("name", CASES)
def test_static_form(onnxcut, name):
    original = table_model(*CASES[name])
    result = onnxcut.apply(original, "--static", "--no-verify")
    if len(original.opset_import) == 1:  # The judge takes no vendor's operator.
        require_static(result)
    run_original, run_result, compared = Runner(original), Runner(result), 0
    for feeds in tables():
        actual = run_result(feeds)
        if name == "einsum" and not feeds["gate"].any():  # ONNX Runtime crashes on the original.
            continue
        try:
            expected = run_original(feeds)
        except Failure:
            continue
        compared += 1
        counts = {int(value[0]) for output, value in actual.items() if output not in expected}
        for output, rows in expected.items():
            padded = np.zeros_like(actual[output])
            padded[tuple(map(slice, rows.shape))] = rows
            np.testing.assert_array_equal(actual[output], padded, output)
            assert all(real in (size, *counts) for real, size in zip(rows.shape, padded.shape, strict=True))
    assert compared >= 4


@pytest.mark.parametrize(
    "scores",
    [
        "a = Identity(ks)",
        f"{SIX_LISTS}  found = NonMaxSuppression(boxes, scores, l3, iou)  a = GatherND(scores, found)",
    ],
    ids=["filter", "nms"],
)
def test_max_detections_shrinks_what_follows_the_last_sort(onnxcut, scores):
    body = f"{scores}  m = Shape(a)  k = Min(m, end)  v, i = TopK(a, k)  y = Mul(v, v)"
    original = table_model(17, "float[?] y", body)
    result = onnxcut.apply(original, "--static", "--no-verify", "--set", "max_detections=2")
    (square,) = (node for node in result.graph.node if node.op_type == "Mul" and len(set(node.input)) == 1)
    assert shapes(result.graph.value_info)[square.output[0]] == [2]
    for feeds in tables():
        if feeds["gate"].any():
            actual = run(result, feeds)
            assert actual["y"][: actual["num_detections"][0]].tolist() == run(original, feeds)["y"][:2].tolist()


LOWEST = np.finfo("f").min
APART = np.arange(8, dtype="f")[:, None] + np.float32([0, 0, 1, 1])


def table_with(scores):
    """The gate stops the first and the third row. No boxes overlap, and `p` holds each row's number."""
    feeds = {"gate": np.bool_([0, 1, 0, 1, 1, 1, 1, 1]), "s": np.float32(scores), "b": APART}
    return next(tables()) | feeds | {"p": APART[:, :3].copy()}


@pytest.mark.parametrize("flags", [[], ["--set", "max_candidates=7"], ["--target", "tflite"]])
def test_nms_ranks_minus_infinity_below_the_lowest_float(onnxcut, flags):
    original = table_model(17, "float[?] first", ONE_LIST)
    result = onnxcut.apply(original, "--static", "--no-verify", *flags)
    feeds = table_with([9, -np.inf, 9, LOWEST, -np.inf, 0, LOWEST, -np.inf])
    actual = run(result, feeds)
    rows = actual["first"][: actual["num_detections"][0]].tolist()
    assert rows == run(original, feeds)["first"].tolist() == [5, 3, 6, 1, 4, 7]


@pytest.mark.parametrize("target", ["tensorrt", "qnn", "npu"])
def test_a_score_that_float16_cannot_rank_sets_overflow(onnxcut, target):
    original = table_model(17, "float[?] first", ONE_LIST)
    result = onnxcut.apply(original, "--target", target, "--no-verify")
    for low in (-8193, LOWEST, -np.inf):
        assert run(result, table_with([9, low, 9, 1, 2, 0, 3, 4]))["overflow"].all()
    actual = run(result, table_with([-np.inf, -8192, LOWEST, 1, -8191, 0, 3, 4]))
    assert not actual["overflow"].any()
    assert actual["first"][: actual["num_detections"][0]].tolist() == [7, 6, 3, 5, 4, 1]


@pytest.mark.parametrize("activation", ["Identity", "Sigmoid"])
@pytest.mark.parametrize(
    "selection",
    [
        "v, kept = TopK(a, n)",
        "v, kept = Unique(a)",
        """boxes = Unsqueeze(kb, l0)  row = Unsqueeze(a, l0)  scores = Unsqueeze(row, l0)
        found = NonMaxSuppression(boxes, scores, end, iou)  kept = Gather<axis=1>(found, i2)""",
    ],
    ids=["top_k", "unique", "nms"],
)
def test_a_row_whose_score_is_nan_comes_last(onnxcut, activation, selection):
    """ONNX gives NaN no rank, but the row is neither lost nor replaced by one that the gate stopped."""
    body = (
        f"a = {activation}(ks)  {selection}  best = Gather(kp, kept)  y = Gather<axis=1>(best, i0)  z = Gather(a, kept)"
    )
    result = onnxcut.apply(table_model(17, "float[?] y, float[?] z", body), "--static", "--no-verify")
    actual = run(result, table_with([9, np.nan, 9, 1, 3, np.nan, 2, 0]))
    ranked = [7, 3, 6, 4] if "Unique" in selection else [4, 6, 3, 7]
    assert actual["y"].tolist() == [*ranked, 1, 5, 0, 0]
    assert np.isnan(actual["z"]).nonzero()[0].tolist() == [4, 5]


# Resizes each row's mask to a height of its own, and puts zeros above and below it.
PASTING = """g (bool[3] gate, float[3,1,1,4,4] masks, int64[3,1] heights) => (float[?,1,12,9] y)
  <int64[2] planes = {1, 1}, int64[1] width = {9}, int64[1] two = {2}, int64[1] all = {12}, bool go = {1},
   float[0,1,12,9] none = {}> {
  m = Compress<axis=0>(masks, gate)  h = Compress<axis=0>(heights, gate)  count = Size(h)
  y = Loop<body = l (int64 i, bool c, float[?,1,12,9] q) => (bool d, float[?,1,12,9] r) {
    d = Identity(c)  mask = Gather(m, i)  height = Gather(h, i)
    top = Div(height, two)  used = Add(top, height)  left = Sub(all, used)
    sizes = Concat<axis=0>(planes, height, width)  large = Resize<mode="linear">(mask, "", "", sizes)
    s0 = Concat<axis=0>(planes, top, width)  above = ConstantOfShape(s0)
    s1 = Concat<axis=0>(planes, left, width)  below = ConstantOfShape(s1)
    image = Concat<axis=2>(above, large, below)  r = Concat<axis=0>(q, image) }>(count, go, none) }"""


@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf])
def test_a_number_that_is_not_finite_stays_where_its_mask_is_pasted(onnxcut, number):
    original = parse(PASTING)
    result = onnxcut.apply(original, "--static", "--no-verify")
    masks = np.random.default_rng(0).random((3, 1, 1, 4, 4), "f")
    masks[0, ..., 1, 1] = masks[1] = number
    feeds = {"gate": np.bool_([1, 0, 1]), "masks": masks, "heights": np.int64([[8], [5], [6]])}
    expected, actual = run(original, feeds)["y"], run(result, feeds)["y"]
    is_finite = np.isfinite(expected)
    assert 0 < np.count_nonzero(~is_finite) < 8 * 9 / 2 and not actual[2].any()
    np.testing.assert_allclose(actual[:2], expected, atol=1e-6)


@pytest.mark.parametrize("reader", ["y = Gather(rows, l0)", "y = ReduceSum(rows, l0)", "y = Transpose(rows)"])
def test_squeeze_without_axes_is_refused_where_one_row_would_be_read_otherwise(onnxcut, reader):
    model = table_model(17, "float[?] y", f"rows = Squeeze(kb)  {reader}")
    assert "exactly one row" in onnxcut.refuses(model, "--static", status=1)


def test_an_output_named_overflow_is_left_alone(onnxcut):
    model = table_model(17, "float[?] first, bool[1] overflow", f"{ONE_LIST}  overflow = Less(cut, cut)")
    result = onnxcut.apply(model, "--static", "--no-verify", "--set", "max_candidates=2")
    actual = run(result, table_with(range(8)))
    assert (actual["overflow"].item(), actual["overflow_1"].item()) == (False, True)


def test_one_mask_gives_one_count(onnxcut):
    body = "places = NonZero(gate)  m = Greater(ks, zero)  y = Compress<axis=0>(kb, m)  z = Compress<axis=0>(kp, m)"
    result = onnxcut.apply(table_model(17, "float[?,4] y, float[?,3] z", body), "--static", "--no-verify")
    assert [output.name for output in result.graph.output] == ["y", "z", "num_detections"]
    assert op_counts(result)["TopK"] == 1
    result = onnxcut.apply(table_model(17, "float[?] ks, int64[1,?] places", body), "--static", "--no-verify")
    assert [output.name for output in result.graph.output] == ["ks", "places", "num_detections"]


def test_strings_are_padded_with_empty_ones(onnxcut):
    text = 'g (bool[3] m) => (string[?] y) <string[3] names = {"a", "b", "c"}> { y = Compress(names, m) }'
    result = onnxcut.apply(text, "--static", "--no-verify")
    assert run(result, {"m": np.bool_([0, 1, 1])})["y"].tolist() == ["b", "c", ""]


def test_a_limit_that_is_always_reached(onnxcut):
    original = table_model(17, "float[?] y", "y = Concat<axis=0>(cut, cut, cut, ks)")
    result = onnxcut.apply(original, "--static", "--no-verify", "--set", "max_detections=2")
    feeds = next(tables())
    outputs = {name: value.tolist() for name, value in run(result, feeds).items()}
    assert outputs == {"y": [feeds["cut"][0]] * 2, "num_detections": [2], "overflow": [False]}


@pytest.mark.parametrize(
    ("setting", "output", "body"),
    [
        ("max_detections=2", "float[?] y", f"{ONE_LIST}  m = Greater(first, zero)  y = Compress(first, m)"),
        ("max_detections=2", "float[?] y", f"{ONE_LIST}  k = Shape(first)  y, i = TopK(first, k)"),
        ("max_detections=2", "float[?] y", f"{ONE_LIST}  top = ReduceMax(first)  y = Sub(first, top)"),
        ("max_detections=2", "float[?] y", f"{ONE_LIST}  y = Slice(first, minus, l0, l0, minus)"),
        (
            "max_detections=2",
            "float[?] y",
            f"{ONE_LIST}  m = Greater(first, zero)  c = Compress(first, m)  y = Concat<axis=0>(c, ks)",
        ),
        ("max_candidates=3", "int64[?,3] y", f"{SIX_LISTS}  y = NonMaxSuppression(boxes, scores, l3, zero, cut)"),
        ("max_candidates=3", "int64[?,3] y", f"{SIX_LISTS}  y = NonMaxSuppression(boxes, scores, limit, iou)"),
    ],
    ids=["filter", "sort", "reduce", "reverse", "concat", "lists", "lists_with_a_limit"],
)
def test_without_overflow_the_rows_are_the_first_of_the_original(onnxcut, setting, output, body):
    original = table_model(17, output, body)
    result = onnxcut.apply(original, "--static", "--no-verify", "--set", setting)
    require_static(result)
    run_original, run_result, overflows = Runner(original), Runner(result), set()
    for feeds in tables():
        if not feeds["gate"].any():
            continue
        actual = run_result(feeds)
        overflows.add(overflow := bool(actual["overflow"][0]))
        first = run_original(feeds)["y"][: len(actual["y"])]
        assert overflow or actual["y"][: actual["num_detections"][0]].tolist() == first.tolist()
    assert overflows == {False, True}


@pytest.mark.parametrize("sampling", ["sampling_ratio=0", "sampling_ratio=2"])
@pytest.mark.parametrize(
    ("mode", "lowest", "samplers"),
    [("half_pixel", -1, 1), ("output_half_pixel", -2, 1), (None, -2, 2), ("output_half_pixel", -9, 2)],
)
def test_pyramid_levels_merge_only_where_the_border_allows(onnxcut, sampling, mode, lowest, samplers):
    """Two images, and boxes that are flipped, empty or past the border."""
    sampling += f', coordinate_transformation_mode="{mode}"' if mode else ""
    levels = "".join(
        f"""n{x} = NonZero({chosen})  i{x} = Squeeze(n{x}, first)  b{x} = Gather(clipped, i{x})  p{x} = Gather(image, i{x})
        r{x} = RoiAlign<output_height=2, output_width=2, spatial_scale={scale}, {sampling}>({x}, b{x}, p{x})
        t{x} = Transpose(n{x})  {after} = ScatterND({before}, t{x}, r{x})\n"""
        for x, chosen, scale, before, after in (
            ("fine", "small", 0.5, "zeros", "half"),
            ("coarse", "large", 0.25, "half", "y"),
        )
    )
    original = parse(
        f"""g (float[2,1,6,8] fine, float[2,1,3,4] coarse, float[64,4] boxes, int64[64] image, bool[64] small,
        bool[64] large) => (float[64,1,2,2] y) <int64[1] first = {{0}}, float low = {{{lowest}}}> {{
          clipped = Max(boxes, low)  {levels} }}""",
        zeros=np.zeros((64, 1, 2, 2), "f"),
    )
    result = onnxcut.apply(original, "--static", "--no-verify")
    assert op_counts(result)["RoiAlign"] == samplers
    rng = np.random.default_rng(0)
    feeds = {"fine": rng.random((2, 1, 6, 8), "f"), "coarse": rng.random((2, 1, 3, 4), "f")}
    feeds |= {"boxes": rng.integers(-9, 22, (64, 4)).astype("f"), "image": rng.integers(0, 2, 64)}
    if sampling.startswith("sampling_ratio=0"):  # ONNX Runtime fails on a flipped box there.
        feeds["boxes"].sort()
    assert_same_results(original, result, feeds | {"small": rng.random(64) < 0.7, "large": rng.random(64) < 0.5})


def test_a_float16_mean_of_rows_does_not_overflow_in_its_sum(onnxcut):
    text = """g (float[64] x) => (float16[1] y) <float zero = {0}, float large = {30000}> {
        keep = Greater(x, zero)  rows = Compress<axis=0>(x, keep)  high = Add(rows, large)
        half = Cast<to=10>(high)  y = ReduceMean(half) }"""
    np.save(onnxcut.folder / "x.npy", np.tile(np.float32([16, -1]), 32))
    result = onnxcut.apply(text, "--static", "--data", "x.npy")
    assert run(result, {"x": np.load(onnxcut.folder / "x.npy")})["y"].tolist() == [30016]
