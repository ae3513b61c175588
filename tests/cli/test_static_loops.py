"""Loops that stop early, depend on earlier iterations or slice by their counter, against ONNX Runtime on the original."""

import numpy as np
import pytest
from detections import require_static
from harness import Failure, Runner
from support import op_counts, parse, run, shapes

CONSTANTS = """float zero = {0}, float half = {0.5}, float unit = {1}, float t = {0.3}, bool yes = {1}, int64 i0 = {0},
  int64 i1 = {1}, int64 i4 = {4}, int64 ever = {9223372036854775807}, int64[1] l0 = {0}, int64[1] l1 = {1},
  int64[1] l3 = {3}, int64[1] end = {99}, float[0] none = {}, float[1] struck = {0}, float[1] below = {-1},
  int64[6] places = {0, 1, 2, 3, 4, 5}"""


def model_of(outputs, body):
    return parse(f"g (float[6] s, float[2,6,6] o, int64 n) => ({outputs}) <{CONSTANTS}> {{ {body} }}")


def samples():
    """Scores, overlaps of each box with the later ones, and a count."""
    rng = np.random.default_rng(0)
    for scale in (0.2, 0.6, 1, 1, 3, 40) * 3:
        overlaps = np.triu(rng.random((2, 6, 6), "f") ** rng.choice([0.5, 4]), 1).astype("f")
        yield {"s": rng.random(6, "f") * np.float32(scale), "o": overlaps, "n": np.array(rng.integers(-1, 9))}
    chain = np.stack([np.eye(6, k=1, dtype="f")] * 2)
    yield {"s": np.float32([9, 8, 7, 6, 5, 4]), "o": chain, "n": np.array(6)}


def assert_padded_form(original, result, feeds=None, tolerance=0):
    require_static(result)
    run_original, run_result, compared = Runner(original), Runner(result), 0
    for sample in feeds or samples():
        actual = run_result(sample)
        try:
            expected = run_original(sample)
        except Failure:
            continue
        compared += 1
        counts = {int(value[0]) for name, value in actual.items() if name not in expected}
        for name, rows in expected.items():
            padded = np.zeros_like(actual[name])
            padded[tuple(map(slice, rows.shape))] = rows
            np.testing.assert_allclose(actual[name], padded, tolerance, tolerance, err_msg=name)
            assert rows.shape[:1] in (padded.shape[:1], *zip(counts))
    assert compared >= 4


def soft_nms(
    strike="w = ScatterElements(decayed, i, struck)", decay="Sub(unit, row)", threshold="t", after="y = Neg(all)"
):
    return f"""first = Gather(o, i0)  top = ReduceMax<keepdims=0>(s)  starts = Greater(top, t)
      all, rest = Loop<body = l (int64 k, bool c, float[?] q, float[6] v) => (bool d, float[?] r, float[6] w) {{
        i = ArgMax(v)  best = Gather(v, i)  r = Concat<axis=0>(q, best)
        one_row = Gather(first, i)  row = Squeeze(one_row, l0)  decay = {decay}  decayed = Mul(v, decay)  {strike}
        m = ReduceMax<keepdims=0>(w)  d = Greater(m, {threshold}) }}>(ever, starts, none, s)  {after}"""


def settling(mask="Cast<to=1>(free)"):
    """The inner loop of TensorFlow's padded NMS."""
    return f"""sums = ReduceSum<keepdims=0>(o)
      y, last = Loop<body = l (int64 k, bool c, float[2,6,6] v, float q) => (bool d, float[2,6,6] w, float r) {{
        worst = ReduceMax<axes=[1]>(v)  safe = Less(worst, half)  f = Cast<to=1>(safe)  columns = Squeeze(f, l1)
        e = Constant<value=int64[1] {{2}}>()  rows = Unsqueeze(columns, e)  by_safe = Mul(rows, v)
        hit = ReduceMax<axes=[1], keepdims=0>(by_safe)  free = Less(hit, half)  mask = {mask}  tall = Unsqueeze(mask, e)
        w = Mul(tall, v)  r = ReduceSum<keepdims=0>(w)  fall = Sub(q, r)  d = Greater(fall, half) }}>("", yes, o, sums)"""


HALVING = """y, z = Loop<body = l (int64 k, bool c, float[6] v) => (bool d, float[6] w, float m) {{
  w = Mul(v, half)  m = ReduceMax<keepdims=0>(w)  d = Greater(m, t) }}>({}, yes, s)"""

# The outputs, the graph, and the capacity of the last output.
CASES = {
    "a_trip_count": ("float[6] y, float[?] z", HALVING.format("i4"), 4),
    "a_trip_count_from_the_data": (
        "float[6] y, float[?] z",
        "few = Clip(n, i1, i4)  " + HALVING.format("few"),
        4,
    ),
    "a_counter_that_is_compared_as_a_float": (
        "float[6] z, float[?] y",
        """j, z, y = Loop<body = l (int64 k, bool c, int64 a, float[6] v) => (bool d, int64 b, float[6] w, float e) {
          e = Gather(s, a)  w = Add(v, e)  b = Add(a, i1)  f = Cast<to=1>(b)  five = Constant<value=float {5}>()
          within = Less(f, five)  high = Greater(e, t)  d = And(within, high) }>("", yes, i0, s)""",
        5,
    ),
    "a_sum_over_the_rows": (
        "float[?] y",
        """m = Greater(s, t)  kept = Compress(s, m)  count = Size(kept)
        total, y = Loop<body = l (int64 k, bool c, float a) => (bool d, float b, float e) {
          d = Identity(c)  x = Gather(kept, k)  b = Add(a, x)  e = Identity(b) }>(count, yes, zero)""",
        6,
    ),
    "a_break": (
        "float[?] y",
        """y = Loop<body = l (int64 k, bool c, float[?] q) => (bool d, float[?] r) {
          x = Gather(s, k)  low = Less(x, t)
          d, r = If<then_branch = a () => (bool f, float[?] u) { f = Constant<value=bool {0}>()  u = Identity(q) },
                    else_branch = b () => (bool g, float[?] w) { g = Constant<value=bool {1}>()  e = Unsqueeze(x, l0)
                                                                 w = Concat<axis=0>(q, e) }>(low) }>(i4, yes, none)""",
        4,
    ),
    "an_index_that_is_out_of_range_after_the_end": (
        "float[?] y",
        """j, y = Loop<body = l (int64 k, bool c, int64 a) => (bool d, int64 b, float e) {
          e = Gather(s, a)  step = Abs(n)  b = Add(a, step)  six = Size(s)  d = Less(b, six) }>(i4, yes, i0)""",
        4,
    ),
    "a_list_that_shrinks": (
        "float[?] y",
        """m = Greater(s, t)  kept = Compress(s, m)  count = Size(kept)  starts = Greater(count, i0)
        y, rest = Loop<body = l (int64 k, bool c, float[?] q, float[?] v) => (bool d, float[?] r, float[?] w) {
          head = Slice(v, l0, l1)  r = Concat<axis=0>(q, head)  tail = Slice(v, l1, end)  gap = Sub(tail, head)
          far = Abs(gap)  stays = Greater(far, half)  w = Compress(tail, stays)  left = Size(w)
          d = Greater(left, i0) }>(ever, starts, none, kept)""",
        6,
    ),
    "loops_within_a_loop": (
        "float[6] y",
        """y = Loop<body = outer (int64 j, bool b, float[6] u) => (bool e, float[6] x) { e = Identity(b)
          x = Loop<body = l (int64 k, bool c, float[6] v) => (bool d, float[6] w) {
            w = Mul(v, half)  m = ReduceMax<keepdims=0>(w)  d = Greater(m, t) }>(j, yes, u) }>(i4, yes, s)""",
        6,
    ),
    "scores_struck_out_by_a_scatter": ("float[?] y", soft_nms(), 6),
    "scores_struck_out_by_a_mask": (
        "float[?] y",
        soft_nms("is_best = Equal(places, i)  others = Not(is_best)  f = Cast<to=1>(others)  w = Mul(decayed, f)"),
        6,
    ),
    "scores_struck_out_with_a_negative_number": (
        "float[?] y",
        soft_nms("is_best = Equal(places, i)  w = Where(is_best, below, decayed)", "Exp(row)"),
        6,
    ),
    "only_the_first_rows_are_read": ("float[?] y", soft_nms(after="y = Slice(all, l0, l3)"), 3),
    "a_state_that_settles": ("float[2,6,6] y", settling(), 2),
}


@pytest.mark.parametrize("name", CASES)
def test_static_form(onnxcut, name):
    outputs, body, capacity = CASES[name]
    original = model_of(outputs, body)
    result = onnxcut.apply(original, "--static")
    assert shapes(result.graph.output)[original.graph.output[-1].name][0] == capacity
    assert_padded_form(original, result)


def test_the_images_of_a_batch_settle_side_by_side(onnxcut):
    assert op_counts(onnxcut.apply(model_of("float[2,6,6] y", settling()), "--static"))["ReduceMax"] == 2 * (6 + 2)


ENDLESS = {
    "no_count": ("float[6] y, float[?] z", HALVING.format("ever")),
    "struck_scores_may_rise_again": ("float[?] y", soft_nms("w = ScatterElements(decayed, i, below)")),
    "struck_scores_pass_the_threshold": ("float[?] y", soft_nms(threshold="below")),
    "another_score_is_struck_out": ("float[?] y", soft_nms("j = ArgMin(v)  w = ScatterElements(decayed, j, struck)")),
    "a_count_that_may_end_it_after_it_has_settled": ("float[2,6,6] y", settling().replace('("", yes', "(n, yes")),
    "factors_that_are_no_mask": ("float[2,6,6] y", settling("Sigmoid(hit)")),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_loop_without_a_bound_asks_for_one(onnxcut, name):
    assert "--set max_iterations=" in onnxcut.refuses(model_of(*ENDLESS[name]), "--static", "--no-verify", status=1)


@pytest.mark.parametrize("graph", [ENDLESS["no_count"], ("float[?] z", soft_nms(after="z = Neg(all)"))])
def test_overflow_says_where_the_iterations_did_not_suffice(onnxcut, graph):
    original = model_of(*graph)
    result, flags = onnxcut.apply(original, "--static", "--set", "max_iterations=3"), set()
    for feeds in samples():
        expected, actual = run(original, feeds)["z"], run(result, feeds)
        assert actual["overflow"].item() == (len(expected) > 3)
        assert actual["z"][: actual["num_detections"][0]].tolist() == expected[:3].tolist()
        flags.add(len(expected) > 3)
    assert flags == {False, True}


@pytest.mark.parametrize("name", ["scores_struck_out_by_a_scatter", "a_break", "a_list_that_shrinks"])
def test_max_detections_shortens_a_loop_that_lists_them(onnxcut, name):
    original = model_of(*CASES[name][:2])
    result = onnxcut.apply(original, "--static", "--set", "max_detections=2")
    assert len(result.graph.node) < 0.8 * len(onnxcut.apply(original, "--static").graph.node)
    for feeds in samples():
        actual = run(result, feeds)
        assert actual["y"][: actual["num_detections"][0]].tolist() == run(original, feeds)["y"][:2].tolist()
        assert not actual["overflow"].any()


def test_the_limits_spare_a_loop_that_only_counts(onnxcut):
    body = """j, y = Loop<body = l (int64 k, bool c, int64 a) => (bool d, int64 b, float e) {
      e = Gather(s, a)  b = Add(a, i1)  d = Less(b, i4) }>("", yes, i0)"""
    result = onnxcut.apply(
        model_of("float[?] y", body), "--static", "--set", "max_detections=2", "--set", "max_iterations=2"
    )
    assert shapes(result.graph.output) == {"y": [4]}


def cropping(size, attributes):
    """As tf2onnx writes crop_and_resize."""
    return parse(f"""g (float[2,5,7,3] x, float[6,4] b, int32[6] images, bool[6] gate) => (float[?,3,?,?] y)
      <int64[1] l0 = {{0}}, int64[1] l1 = {{1}}, int32[1] one = {{1}}, int32[1] axis = {{0}}, bool yes = {{1}}, int64[1] four = {{4}},
       float[2] lo = {{0, 0}}, float[2] hi = {{1, 1}}, int64[2] size = {{{size}}}> {{
      boxes = Compress<axis=0>(b, gate)  which = Compress(images, gate)  count = Size(which)
      y = Loop<body = l (int64[1] i, bool c) => (bool d, float[3,?,?] crop) {{
        d = Identity(c)  next = Add(i, l1)  row = Slice(boxes, i, next, l0)  box = Reshape(row, four)
        from = Slice(which, i, next)  to = Add(from, one)  image = Slice(x, from, to, axis)
        planes = Transpose<perm=[0,3,1,2]>(image)  leading = Shape<end=2>(planes)  sizes = Concat<axis=0>(leading, size)
        p, q = Split(box)  roi = Concat<axis=0>(lo, p, hi, q)
        e = Resize<coordinate_transformation_mode="tf_crop_and_resize", {attributes}>(planes, roi, "", sizes)
        crop = Squeeze(e, l0) }}>(count, yes) }}""")


@pytest.mark.parametrize(
    ("size", "attributes", "resizes"),
    [
        ("3, 4", 'mode="linear", extrapolation_value=-2.0', 0),
        ("1, 9", 'mode="linear"', 0),
        ("3, 4", 'mode="nearest", extrapolation_value=7.0', 0),
        ("3, 4", 'mode="nearest", nearest_mode="ceil"', 0),
        ("5, 4", 'mode="linear"', 6),
        ("3, 4", 'mode="cubic"', 6),
    ],
)
def test_crop_and_resize(onnxcut, size, attributes, resizes):
    rng, feeds = np.random.default_rng(0), []
    for count in (1, 2, 4, 6, 6):
        gate, boxes = rng.permutation(6) < count, (rng.integers(-2, 11, (6, 4)) / 8).astype("f")
        boxes[~gate] = np.nan
        images = np.where(gate, rng.integers(0, 2, 6), 99).astype(np.int32)
        feeds.append({"x": rng.random((2, 5, 7, 3), "f"), "b": boxes, "images": images, "gate": gate})
    original = cropping(size, attributes)
    result = onnxcut.apply(original, "--static", "--no-verify")
    assert op_counts(result)["Resize"] == resizes
    assert_padded_form(original, result, feeds, 1e-5)


def test_a_slice_by_the_counter_that_may_be_empty_stays_so(onnxcut):
    body = """m = Greater(s, t)  kept = Compress(s, m)  few = Clip(n, i1, i4)
      y = Loop<body = l (int64[1] i, bool c) => (bool d, float e) {
        d = Identity(c)  next = Add(i, l1)  row = Slice(kept, i, next)  e = ReduceSum<keepdims=0>(row) }>(few, yes)"""
    original = model_of("float[?] y", body)
    assert_padded_form(original, onnxcut.apply(original, "--static"))
