"""A symbolic batch stays symbolic, and each image gets the rows that it gets alone."""

import numpy as np
import onnx
import pytest
from detections import input_shape, picture
from support import ROOT, assert_same_results, op_counts, parse, run, shapes

BOXES, CLASSES = 24, 3
HEAD = f"float[batch,{BOXES},4] corners, float[batch,{CLASSES},{BOXES}] scores"
RAW_HEAD = f"g ({HEAD}) => (b, s) {{ b = Relu(corners) s = Relu(scores) }}"
NMS_STEP = {"step": "nms", "boxes": "b", "scores": "s", "score_layout": "classes_boxes"}
NMS = """
  most = Constant<value = int64[1] {5}>()
  iou = Constant<value = float[1] {0.4}>()
  least = Constant<value = float[1] {0.8}>()
  zero = Constant<value = int64 {0}>()
  one = Constant<value = int64 {1}>()
  two = Constant<value = int64 {2}>()
  first = Constant<value = int64[1] {0}>()
  second = Constant<value = int64[1] {1}>()
  selected = NonMaxSuppression(corners, scores, most, iou, least)
  image = Gather<axis = 1>(selected, zero)
  label = Gather<axis = 1>(selected, one)
  box = Gather<axis = 1>(selected, two)
  score = GatherND(scores, selected)
  pair = Constant<value = int64[2] {0, 2}>()
  places = Gather<axis = 1>(selected, pair)
  found = GatherND(corners, places)
  sizes = Shape(scores)
  images = Gather(sizes, zero)
  numbers = Range(zero, images, one)
"""


def detector(outputs, tail, opset=17):
    return parse(f"g ({HEAD}) => ({outputs}) {{ {NMS} {tail} }}", opset)


def one_list(opset=17):
    """As YOLOv7 exports it: rows of all images, each with its image's number."""
    return detector(
        "float[n,6] rows",
        f"""
        stride = Constant<value = int64 {{{BOXES}}}>()
        start = Mul(image, stride)
        place = Add(start, box)
        flat = Flatten<axis = 2>(corners)
        picked = Gather(flat, place)
        column = Constant<value = int64[2] {{-1, 1}}>()
        image_column = Reshape(image, column)
        image_real = Cast<to = 1>(image_column)
        score_column = Reshape(score, column)
        rows = Concat<axis = 1>(image_real, picked, score_column)
        """,
        opset,
    )


def list_for_each_image():
    """As mmdeploy exports it: a table [batch, rows] that marks each image's rows, a filler row, and a TopK."""
    return detector(
        "float[batch,n] best, int64[batch,n] labels",
        """
        number_column = Unsqueeze(numbers, second)
        is_own = Equal(image, number_column)
        none = Constant<value = float {0}>()
        missing = Constant<value = int64 {-1}>()
        own_scores = Where(is_own, score, none)
        own_labels = Where(is_own, label, missing)
        filler = Constant<value = int64[4] {0, 0, 0, 1}>()
        all_scores = Pad(own_scores, filler)
        all_labels = Pad(own_labels, filler, missing)
        table = Shape(all_scores)
        width = Gather(table, second)
        limit = Constant<value = int64[1] {12}>()
        k = Min(width, limit)
        best, order = TopK(all_scores, k)
        labels = GatherElements<axis = 1>(all_labels, order)
        """,
    )


def loop_over_images():
    """As tf.map_fn is exported."""
    return parse(f"""
      g ({HEAD}) => (float[batch] best) {{
        zero = Constant<value = int64 {{0}}>()
        sizes = Shape(scores)
        images = Gather(sizes, zero)
        best = Loop(images, "") <body = b (int64 i, bool go) => (bool again, float total) {{
          again = Identity(go)
          own = Gather(scores, i)
          least = Constant<value = float {{0.8}}>()
          is_high = Greater(own, least)
          where = NonZero(is_high)
          places = Transpose(where)
          high = GatherND(own, places)
          total = ReduceSum<keepdims = 0>(high)
        }}>
      }}""")


def head(batch, seed=0):
    """The second image has no detections, and the others more and more."""
    rng = np.random.default_rng(seed)
    low = rng.random((batch, BOXES, 2), dtype=np.float32) * 20
    scores = rng.random((batch, CLASSES, BOXES), dtype=np.float32)
    scale = np.array([0.85, 0.5, 0.9, 1, 0.83, 1, 0.95, 0.82], np.float32)[:batch, None, None]
    return {"corners": np.concatenate([low, low + 8], axis=2), "scores": scores * scale}


def alone(feeds, image):
    return {name: value[image : image + 1] for name, value in feeds.items()}


def assert_each_image_as_alone(batched, single, feeds):
    together = run(batched, feeds)
    for image in range(len(next(iter(feeds.values())))):
        for name, value in run(single, alone(feeds, image)).items():
            np.testing.assert_allclose(together[name][image].ravel(), value.ravel(), atol=2e-3, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("flags", [["--static"], ["--target", "openvino"], ["--target", "tensorrt-rtx"]], ids=" ".join)
def test_rows_of_all_images_stay_one_list(onnxcut, opset, flags):
    original = one_list(opset)
    result = onnxcut.apply(original, *flags)
    assert "verified: " in onnxcut.last.stdout
    for batch in (1, 3, 8):
        wanted, got = run(original, head(batch))["rows"], run(result, head(batch))
        assert got["num_detections"] == [len(wanted)]
        assert got["rows"].shape == (batch * 15, 6)
        np.testing.assert_array_equal(got["rows"], np.pad(wanted, [(0, batch * 15 - len(wanted)), (0, 0)]))
    assert set(wanted[:, 0]) == {0, 2, 3, 4, 5, 6, 7}


@pytest.mark.parametrize("target", ["openvino", "tensorrt", "tensorrt-rtx"])
@pytest.mark.parametrize("make", [one_list, list_for_each_image])
def test_a_saved_static_model_takes_a_target(onnxcut, make, target):
    static = onnxcut.apply(make(), "--static")
    assert op_counts(onnxcut.apply(static, "--static")) == op_counts(static)
    result = onnxcut.apply(static, "--target", target)
    assert ("NonMaxSuppression" in op_counts(result)) == (target != "tensorrt-rtx")
    got = run(result, head(3))
    for name, value in run(static, head(3)).items():
        np.testing.assert_array_equal(got[name], value)


def test_allowing_unsupported_nodes_lowers_no_fewer(onnxcut):
    static = onnxcut.apply(one_list(), "--static")
    strict = onnxcut.apply(static, "--target", "tensorrt-rtx")
    assert op_counts(onnxcut.apply(static, "--target", "tensorrt-rtx", "--allow-unsupported")) == op_counts(strict)


def test_a_list_for_each_image_gets_a_count_for_each(onnxcut):
    original = list_for_each_image()
    result = onnxcut.apply(original, "--static")
    assert "verified: " in onnxcut.last.stdout
    assert shapes(result.graph.output) == {"best": ["batch", 12], "labels": ["batch", 12], "num_detections": ["batch"]}
    feeds = head(8)
    got = run(result, feeds)
    for image in range(8):
        for name, wanted in run(original, alone(feeds, image)).items():
            assert got["num_detections"][image] == wanted.shape[1]
            np.testing.assert_array_equal(got[name][image], np.pad(wanted[0], (0, 12 - wanted.shape[1])))
    assert len(set(got["num_detections"])) > 2


def test_a_loop_over_the_images_goes(onnxcut):
    original = loop_over_images()
    result = onnxcut.apply(original, "--static")
    assert "Loop" not in op_counts(result)
    np.testing.assert_allclose(run(result, head(8))["best"], run(original, head(8))["best"], rtol=1e-6)


def test_an_export_that_spells_out_each_image_keeps_doing_so(onnxcut):
    original = parse(f"""
      g ({HEAD}) => (float[batch,{BOXES},4] y) <int64 zero = {{0}}, float least = {{0.8}}, int64[1,1] place = {{0}}> {{
        own = Gather(scores, zero)
        is_high = Greater(own, least)
        where = NonZero(is_high)
        places = Transpose(where)
        high = GatherND(own, places)
        total = ReduceSum<keepdims = 0>(high)
        first = GatherND(corners, place)
        moved = Add(first, total)
        y = ScatterND(corners, place, moved)
      }}""")
    result = onnxcut.apply(original, "--static")
    assert "NonZero" not in op_counts(result)
    assert_same_results(original, result, head(3))


def test_overflow_is_set_for_each_image(onnxcut):
    result = onnxcut.apply(list_for_each_image(), "--static", "--set", "max_candidates=2")
    assert list(run(result, head(4))["overflow"][[1, 3]]) == [False, True]


MIXING = {
    "best of all images": ("float[n] y", "k = Constant<value = int64[1] {1}>() y, i = TopK(score, k)"),
    "first rows of all images": ("float[n] y", "end = Constant<value = int64[1] {20}>() y = Slice(score, first, end)"),
    "one image's rows": ("float[n] y", "is_first = Equal(image, zero) y = Compress(score, is_first)"),
    "one image's boxes": ("float[n,4] y", "own = Gather(corners, image) all = Gather(own, zero) y = Gather(all, box)"),
    "a maximum over all": ("float[n] y", "top = ReduceMax<keepdims = 0>(score) y = Div(score, top)"),
    "the number of rows": ("int64[1] y", "y = Shape(score)"),
    "a row's place": ("int64[1,n] y", "is_high = Greater(score, least) y = NonZero(is_high)"),
    "the batch size": ("float[n] y", "size = Cast<to = 1>(images) y = Div(score, size)"),
    "two lists in turn": ("float[n] y", "minus = Neg(score) y = Concat<axis = 0>(score, minus)"),
    "all rows for each image": (
        "float[batch] y",
        "tops = ReduceMax<axes = [1, 2], keepdims = 0>(scores) column = Unsqueeze(tops, second)"
        " table = Mul(column, score) y = ReduceSum<keepdims = 0>(table, second)",
    ),
    "a share of all rows": ("float[n,4] y", "y = Softmax<axis = 0>(found)"),
    "a sum over the rows": ("float[n] y", 'y = Einsum<equation = "i,j->i">(score, score)'),
    "a row of no image": ("float[n] y", "pads = Constant<value = int64[2] {1, 0}>() y = Pad(score, pads)"),
}


@pytest.mark.parametrize("case", MIXING)
def test_a_tail_that_mixes_images_needs_a_batch_size(onnxcut, case):
    original = detector(*MIXING[case])
    message = onnxcut.refuses(original, "--static", "--no-verify", status=1)
    assert "the batch cannot be symbolic" in message
    assert f"--input-shape corners:1,{BOXES},4" in message
    onnxcut.apply(original, "--static", "--dim", "batch=2")


def test_a_network_that_mixes_images_is_left_as_it_is(onnxcut):
    original = detector("float[n] y", "mean = ReduceMean<keepdims = 0>(scores) y = Sub(score, mean)")
    wanted, got = run(original, head(3))["y"], run(onnxcut.apply(original, "--static"), head(3))["y"]
    np.testing.assert_allclose(got, np.pad(wanted, (0, 45 - len(wanted))), atol=1e-6)


@pytest.mark.parametrize("words", [["--target", "tflite"], ["--target", "npu"], ["split"]], ids=" ".join)
def test_other_targets_name_the_flag(onnxcut, words):
    message = onnxcut(*words, onnxcut.save(one_list()), "-o", "out", status=1).stderr
    assert f"--input-shape corners:1,{BOXES},4 --input-shape scores:1,{CLASSES},{BOXES}" in message


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"best_class_only": True},
        {"class_agnostic": True},
        {"max_candidates": 20},
        {"layout": "ultralytics"},
        {"layout": "efficientnms"},
        {"layout": "mmdeploy"},
        {"score_threshold": "least"},
    ],
    ids=str,
)
@pytest.mark.parametrize("flags", [[], ["--target", "openvino"], ["--target", "tensorrt-rtx"]], ids=" ".join)
def test_the_nms_step_keeps_the_batch(onnxcut, options, flags):
    steps = [NMS_STEP | {"max_detections": 10, "score_threshold": 0.8} | options]
    batched = onnxcut.apply(RAW_HEAD, *flags, steps=steps)
    assert all(shape[0] == "batch" and "" not in shape for shape in shapes(batched.graph.output).values())
    single = onnxcut.apply(RAW_HEAD, "--dim", "batch=1", steps=steps)
    feeds, least = head(8), {"least": np.array([0.8], np.float32)}
    together = run(batched, feeds | least)
    for image in range(8):
        for name, value in run(single, alone(feeds, image) | least).items():
            np.testing.assert_array_equal(together[name][image], value[0], err_msg=name)


@pytest.mark.parametrize("target", ["openvino", "tensorrt"])
@pytest.mark.parametrize("options", [{}, {"best_class_only": True}, {"class_agnostic": True}], ids=str)
def test_a_saved_nms_step_takes_a_target(onnxcut, options, target):
    static = onnxcut.apply(RAW_HEAD, steps=[NMS_STEP | options])
    got = run(onnxcut.apply(static, "--target", target), head(3))
    for name, value in run(static, head(3)).items():
        np.testing.assert_array_equal(got[name], value)


def test_pintos_layout_numbers_the_images(onnxcut):
    steps = [NMS_STEP | {"layout": "pinto"}]
    got, wanted = (run(onnxcut.apply(RAW_HEAD, *flags, steps=steps), head(3)) for flags in ([], ["--dim", "batch=3"]))
    np.testing.assert_equal(got, wanted)


@pytest.mark.parametrize("size", ["batch", 3])
@pytest.mark.parametrize("name", ["tv_retinanet", "tv_mask_rcnn"])
def test_set_batch_takes_a_static_detector(onnxcut, name, size):
    single = onnxcut.apply(ROOT / f"tests/models/{name}.onnx", "--static", "--no-verify", "--set", "max_detections=10")
    batched = onnxcut.apply(single, "--recipe", "set_batch", "--set", f"size={size}")
    assert all(shape[0] == size for shape in shapes(batched.graph.output).values())
    image_feeds = [picture(input_shape(single), seed) for seed in (2, 0, 7)]
    assert_each_image_as_alone(
        batched, single, {key: np.concatenate([p[key] for p in image_feeds]) for key in image_feeds[0]}
    )
    onnx.checker.check_model(batched, full_check=True)


@pytest.mark.parametrize("old", [1, 2, "batch"])
@pytest.mark.parametrize("new", [3, "n"])
@pytest.mark.parametrize("options", [{}, {"best_class_only": True}, {"class_agnostic": True}], ids=str)
def test_set_batch_changes_the_batch_after_the_nms_step(onnxcut, old, new, options):
    steps = [NMS_STEP | options]
    static = onnxcut.apply(RAW_HEAD, "--dim", f"batch={old}", steps=steps)
    result = onnxcut.apply(static, "--recipe", "set_batch", "--set", f"size={new}")
    np.testing.assert_equal(
        run(result, head(3)), run(onnxcut.apply(RAW_HEAD, "--dim", "batch=3", steps=steps), head(3))
    )
