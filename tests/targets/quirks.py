"""Small models on which converters are known to differ from ONNX Runtime, each with inputs that show it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx
from harness import Tensors
from support import parse

Case = tuple[onnx.ModelProto, Tensors]


def nms(iou: float, count: int = 60, capacity: int = 40, classes: int = 1, center: int = 0) -> Case:
    """Whole coordinates give overlaps at the threshold, and empty and flipped boxes; the scores tie."""
    model = parse(f"""g (float[{count},4] boxes, float[{classes},{count}] scores) => (int64[n] kept)
        <int64[1] cap = {{{capacity}}}, float iou = {{{iou}}}, float least = {{0.0}}, int64[1] first = {{0}}, int64 last = {{2}}> {{
        b = Unsqueeze(boxes, first)
        s = Unsqueeze(scores, first)
        rows = NonMaxSuppression<center_point_box={center}>(b, s, cap, iou, least)
        kept = Gather<axis=1>(rows, last)
    }}""")
    rng = np.random.default_rng(count)
    boxes = rng.integers(-2, 5, (count, 4)).astype(np.float32)
    scores = rng.integers(0, 6, (classes, count)).astype(np.float32)
    boxes[~scores.any(0)] = np.nan
    return model, {"boxes": boxes, "scores": scores}


def nms_without_threshold(filtered: bool) -> Case:
    """Every box is a candidate, even at a score of -inf."""
    rows = "keep = Compress<axis=0>(boxes, mask) list = Compress<axis=0>(scores, mask)"
    model = parse(f"""g (float[30,4] boxes, float[30] scores, float[30] gate) => (int64[n] kept)
        <int64[1] cap = {{25}}, float half = {{0.5}}, int64[1] first = {{0}}, int64[2] front = {{0, 1}}, int64 last = {{2}}> {{
        mask = Greater(gate, half)
        {rows if filtered else "keep = Identity(boxes) list = Mul(scores, gate)"}
        b = Unsqueeze(keep, first)
        s = Unsqueeze(list, front)
        rows = NonMaxSuppression(b, s, cap, half)
        kept = Gather<axis=1>(rows, last)
    }}""")
    rng = np.random.default_rng(0)
    scores = rng.choice(np.float32([-np.inf, np.finfo("f").min, -1, 2]), 30)
    boxes = np.tile(rng.integers(0, 4, (30, 2)), 2) + np.array([0, 0, 3, 3])
    return model, {"boxes": boxes.astype("f"), "scores": scores, "gate": rng.choice(np.float32([0.25, 1, 1]), 30)}


def top_k(shape: tuple[int, ...], k: int, axis: int = -1, largest: int = 1) -> Case:
    result = list(shape)
    result[axis] = k
    model = parse(f"""g (float{list(shape)} x) => (float{result} values, int64{result} indices) <int64[1] k = {{{k}}}>
        {{ values, indices = TopK<axis={axis}, largest={largest}>(x, k) }}""")
    x = np.random.default_rng(k).integers(0, max(9, max(shape) // 4), shape).astype(np.float32)
    return model, {"x": np.where(x == 0, -np.inf, np.where(x == 1, np.finfo("f").min, x))}


def roi_align(coordinates: str, samples: int, mode: str = "avg", pyramid: bool = False, height: int = 4) -> Case:
    """Boxes that are empty, tiny, long, and partly or wholly outside."""
    second = 'small = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x) y = Pad<mode="edge">(small, pads)'
    model = parse(f"""g (float[1,3,20,26] x, float[80,4] boxes, int64[80] maps) => (float[80,{21 * height}] flat)
        <int64[8] pads = {{0, 0, 9, 11, 0, 0, 1, 2}}> {{
        {second if pyramid else "y = Neg(x)"}
        both = Concat<axis=0>(x, y)
        pooled = RoiAlign<coordinate_transformation_mode="{coordinates}", sampling_ratio={samples}, mode="{mode}",
                          output_height={height}, output_width=7, spatial_scale=0.5>(both, boxes, maps)
        flat = Flatten(pooled)
    }}""")
    rng = np.random.default_rng(samples)
    start, size = rng.uniform(-10, 50, (80, 2)), rng.uniform(0, 8, (80, 2)) ** 2
    # Bins of a whole length, but no sample on the border, where rounding decides whether it counts.
    start[:30], size[:30] = start[:30].round() + 1 / 64, (size[:30] / (14, 2 * height)).round() * (14, 2 * height)
    size[:4], size[4:6, 0], size[6], start[7] = 0, 0, -3, -1000
    boxes = np.hstack([start, start + size]).astype(np.float32)
    return model, {"x": rng.random((1, 3, 20, 26), np.float32), "boxes": boxes, "maps": rng.integers(0, 2, 80)}


def roi_align_beside_nan() -> Case:
    """Only the bins that read such a cell are NaN. It lies off the border, which even an empty box may read."""
    model, feeds = roi_align("half_pixel", 0)
    feeds["x"][:, :, 9, 12] = np.nan
    feeds["boxes"][:30] += 0.3  # A sample right on a cell reads the next one too, with a weight of zero.
    return model, feeds


def roi_align_of_levels(images: int) -> Case:
    """Four levels, of which the smaller share a page of the atlas. No box is on the third."""
    pools = " ".join(
        f's{n} = AveragePool<kernel_shape=[{n},{n}], strides=[{n},{n}]>(x) p{n} = Pad<mode="edge">(s{n}, pads{n})'
        for n in (2, 4, 8)
    )
    pads = ", ".join(f"int64[8] pads{n} = {{0, 0, {16 - 16 // n}, {24 - 24 // n}, 0, 0, 0, 0}}" for n in (2, 4, 8))
    model = parse(f"""g (float[{images},3,16,24] x, float[150,4] boxes, int64[150] maps) => (float[150,18] flat) <{pads}> {{
        {pools}
        stack = Concat<axis=0>(x, p2, p4, p8)
        pooled = RoiAlign<sampling_ratio=0, output_height=2, output_width=3>(stack, boxes, maps)
        flat = Flatten(pooled)
    }}""")
    rng = np.random.default_rng(images)
    start = rng.uniform(-2, 1, (150, 2)) + rng.random((150, 2)) * (24, 16)
    boxes = np.hstack([start, start + rng.uniform(0, 4, (150, 2)) ** 2]).astype(np.float32)
    maps = rng.choice([0, 0, 1, 3], 150) * images + rng.integers(0, images, 150)
    return model, {"x": rng.random((images, 3, 16, 24), np.float32), "boxes": boxes, "maps": maps}


def packed_rows() -> Case:
    """As --static moves the valid rows to the front."""
    model = parse("""g (float[5000] x) => (float[4000] flags, int64[4000] rows) <int64[1] k = {4000}, float half = {0.5}>
        { valid = Greater(x, half) keys = Cast<to=1>(valid) flags, rows = TopK(keys, k) }""")
    return model, {"x": np.random.default_rng(0).random(5000, np.float32)}


def masked_rows() -> Case:
    model = parse("""g (float[6,4] x, float[6,1] keep) => (float[6,4] y) <float zero = {0.0}>
        { mask = Greater(keep, zero) y = Where(mask, x, zero) }""")
    x = np.array([1, np.nan, 2, np.inf, 3, 4], np.float32)[:, None].repeat(4, 1)
    return model, {"x": x, "keep": np.isfinite(x[:, :1]).astype(np.float32)}


def filter_of_nan() -> Case:
    """The places of the survivors among the rows of an earlier filter take a CumSum."""
    model = parse("""g (float[40] x) => (int64[n] places) <float zero = {0.0}, float two = {2.0}, int64[1] flat = {-1}> {
        some = GreaterOrEqual(x, zero) kept = Compress(x, some)
        high = Greater(kept, two) found = NonZero(high) places = Reshape(found, flat) }""")
    return model, {"x": np.float32([np.nan, 1, 3, -1, 4] * 8)}


def long_filter() -> Case:
    """So many scores that LiteRT compares their differences with the threshold."""
    model = parse("""g (float[12000] x) => (float[n] y) <float least = {0.3}>
        { high = Greater(x, least) y = Compress(x, high) }""")
    return model, {
        "x": np.tile(np.float32([np.nan, np.inf, -np.inf, 0.3, np.nextafter(np.float32(0.3), 1), 1e-40]), 2000)
    }


def sorted_labels() -> Case:
    """The padding must rank after negative labels too."""
    model = parse("""g (float[6] x, int64[6] labels) => (int64[n] y) <float half = {0.5}> {
        keep = Greater(x, half) kept = Compress<axis=0>(labels, keep) n = Shape(kept) y, order = TopK(kept, n) }""")
    return model, {"x": np.float32([1, 0, 1, 1, 0, 1]), "labels": np.int64([2, 7, -2, 1, 1, -5])}


def second_half() -> Case:
    """x[n // 2:] of three rows."""
    model = parse("""g (float[8] x) => (float[n] y) <float zero = {0.0}, int64[1] two = {2}, int64[1] end = {9223372036854775807}> {
        some = Greater(x, zero) kept = Compress(x, some) n = Shape(kept) half = Div(n, two) y = Slice(kept, half, end) }""")
    return model, {"x": np.float32([0, 1, 0, 2, 0, 0, 3, 0])}


def constant_output() -> Case:
    model = parse("""g (float[4] x) => (float[4] y, int64[2] size, float[1] total) <int64[2] size = {3, 4}>
        { y = Neg(x) total = ReduceSum(x) }""")
    return model, {"x": np.arange(1, 5, dtype=np.float32)}


def image_of_rank_3() -> Case:
    rng = np.random.default_rng(0)
    model = parse(
        """g (float[3,12,14] x) => (float[1,768] flat) <int64[1] first = {0}, int64[6] pads = {0, 0, 0, 0, 4, 2}> {
        centred = Sub(x, mean)
        scaled = Div(centred, mean)
        padded = Pad(scaled, pads)
        batch = Unsqueeze(padded, first)
        y = Conv(batch, w)
        flat = Flatten(y)
    }""",
        mean=1 + rng.random((3, 1, 1), np.float32),
        w=rng.random((3, 3, 1, 1), np.float32),
    )
    return model, {"x": rng.random((3, 12, 14), np.float32)}


def shared_buffer() -> Case:
    """LiteRT would compute `shifted` in the buffer of `sum`, which `picked` reads afterwards."""
    model = parse("""g (int32[12] x, int32[2,1] starts) => (int32[2,6] picked)
        <int32[1] one = {1}, int64[2] rows = {2, 6}> {
        first = Abs(x)
        sum = Add(first, one)
        table = Reshape(sum, rows)
        shifted = Add(table, starts)
        picked = Gather(sum, shifted)
    }""")
    return model, {
        "x": np.array([3, 1, 4, 1, 5, 0, 9, 6, 7, 8, 10, 6], np.int32),
        "starts": np.array([[0], [-6]], np.int32),
    }


QUIRKS: dict[str, Callable[[], Case]] = {
    "nms_at_equality": partial(nms, 0.5),
    "nms_of_any_overlap": partial(nms, 0.0),
    "nms_of_no_overlap": partial(nms, 1.0, capacity=70),
    "nms_by_class": partial(nms, 0.25, capacity=9, classes=3, center=1),
    "nms_of_many_classes": partial(nms, 0.25, capacity=9, classes=7),
    "nms_without_threshold": partial(nms_without_threshold, False),
    "nms_without_threshold_filtered": partial(nms_without_threshold, True),
    "top_k_ties": partial(top_k, (500,), 200),
    "top_k_of_many": partial(top_k, (80_000,), 3000),
    "top_k_of_flags": packed_rows,
    "top_k_of_rows": partial(top_k, (3, 300), 300, largest=0),
    "top_k_of_columns": partial(top_k, (300, 3), 50, axis=0),
    "roi_align_adaptive": partial(roi_align, "half_pixel", 0),
    "roi_align_adaptive_pyramid": partial(roi_align, "half_pixel", 0, pyramid=True),
    "roi_align_adaptive_unaligned": partial(roi_align, "output_half_pixel", 0),
    **{f"roi_align_of_levels_{images}": partial(roi_align_of_levels, images) for images in (1, 2)},
    "roi_align_beside_nan": roi_align_beside_nan,
    "roi_align_fixed": partial(roi_align, "half_pixel", 2),
    "roi_align_fixed_unaligned": partial(roi_align, "output_half_pixel", 2, pyramid=True, height=7),
    "roi_align_dense": partial(roi_align, "half_pixel", 5, pyramid=True),
    "roi_align_maximum": partial(roi_align, "half_pixel", 1, "max"),
    "masked_rows": masked_rows,
    "long_filter": long_filter,
    "filter_of_nan": filter_of_nan,
    "sorted_labels": sorted_labels,
    "second_half": second_half,
    "constant_output": constant_output,
    "image_of_rank_3": image_of_rank_3,
    "shared_buffer": shared_buffer,
}


def assert_same(expected: Tensors, actual: Tensors) -> None:
    """`actual` may be padded, and then has a count."""
    assert not np.any(actual.get("overflow", False))
    for name, value in expected.items():
        rows = actual[name][: actual["num_detections"].item()] if "num_detections" in actual else actual[name]
        assert rows.shape == value.shape, name
        np.testing.assert_allclose(rows, value, atol=2e-5, rtol=1e-6, err_msg=name)
