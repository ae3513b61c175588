"""NMS of oriented boxes against a plain reference. tests/yolo/accept.py compares it with Ultralytics' own."""

import numpy as np
import onnx
import pytest
from detections import require_static
from generated_c import split
from nms_reference import detect_oriented, oriented_head
from support import parse, run, shapes
from test_nms import head_model

CELLS, CLASSES = 400, 3
RECIPE = ["--recipe", "yolov8", "--set", f"classes={CLASSES}"]


def obb(batch=1, cells=CELLS, opset=17):
    sizes = f"{batch},{CLASSES + 5},{cells}"
    return parse(f"g (float[{sizes}] x) => (float[{sizes}] y) {{ y = Identity(x) }}", opset)


def heads(*crowds):
    """An image for each pair of a number of objects, and of cells that see each."""
    return np.stack([oriented_head(np.random.default_rng(i), CELLS, CLASSES, *crowd) for i, crowd in enumerate(crowds)])


def settings(**values):
    return [f"--set={key}={value}" for key, value in values.items()]


def assert_rows(outputs, images):
    assert outputs["num_detections"].tolist() == [len(found) for found in images]
    for b, found in enumerate(images):
        rows = np.column_stack([outputs[name][b] for name in ("boxes", "scores", "labels")])
        expected = np.reshape([[*one.box, one.score, one.label] for one in found], (-1, 7))
        np.testing.assert_array_equal(rows, np.pad(expected, [(0, len(rows) - len(found)), (0, 0)]))


@pytest.mark.parametrize("opset", [11, 19])
@pytest.mark.parametrize(
    "options", [{}, {"class_agnostic": True}, {"best_class_only": False}, {"iou": 0.3}, {"iou": 1}], ids=str
)
def test_each_image_gets_the_survivors_of_fast_nms(onnxcut, opset, options):
    x = heads((30, 12), (0, 0), (3, 40))
    x[0, 4:7, :50] += np.linspace(0, 0.3, 150, dtype="f").reshape(3, 50)  # Some boxes have several classes.
    result = onnxcut.apply(obb(3, opset=opset), *RECIPE, *settings(max_detections=500, **options))
    require_static(result)
    renamed = {key.replace("iou", "iou_threshold"): value for key, value in options.items()}
    images = [detect_oriented(head, **renamed) for head in x]
    assert len(images[0]) > 30 and "overflow" not in shapes(result.graph.output)
    assert_rows(run(result, {"x": x}), images)


def test_a_dropped_box_still_drops_others_and_odd_boxes_drop_none(onnxcut):
    chain = [[x, 0, 100, 20, 0] for x in (0, 15, 30)]
    odd = [[0, 0, 0, 0, 0], [0, 0, 100, 0, 0], [0, 0, np.nan, 20, 0], [np.inf, 0, 100, 20, 0], [0, 0, 100, 20, 1.5]]
    boxes = np.float32(odd + chain + chain[:1])[None]
    step = dict(step="nms", boxes="b", scores="s", angles="a", iou_threshold="iou", max_detections=9)
    result = onnxcut.apply(head_model(b=(1, 9, 4), s=(1, 9), a=(1, 9)), steps=[step])
    feeds = {"b_in": boxes[..., :4].copy(), "a_in": boxes[..., 4].copy(), "s_in": np.ones((1, 9), "f")}
    for iou, count in ((0.7, 6), (0.9, 8), (1, 9)):
        outputs = run(result, feeds | {"iou": np.float32([iou])})
        assert outputs["num_detections"] == [count]
        np.testing.assert_array_equal(outputs["boxes"][0, :count], boxes[0, :count])


@pytest.mark.parametrize(
    ("crowd", "overflow"), [((2, 30), False), ((1, 61), True), ((40, 5), False)], ids=["all fit", "one more", "full"]
)
def test_overflow_is_true_only_where_the_limit_may_cost_a_detection(onnxcut, crowd, overflow):
    x = heads((0, 0), crowd)
    result = onnxcut.apply(obb(2), *RECIPE, *settings(max_candidates=60, max_detections=20))
    outputs = run(result, {"x": x})
    assert outputs["overflow"].tolist() == [overflow]
    assert_rows(outputs, [[], detect_oriented(x[1])[: outputs["num_detections"][1] if overflow else 20]])


def test_a_symbolic_batch_has_a_flag_for_each_image(onnxcut):
    x = heads((2, 30), (1, 61), (0, 0))
    outputs = run(onnxcut.apply(obb("batch"), *RECIPE, *settings(max_candidates=60)), {"x": x})
    assert outputs["overflow"].tolist() == [False, True, False]
    assert_rows(outputs, [detect_oriented(x[0]), detect_oriented(x[1])[: outputs["num_detections"][1]], []])


def test_the_largest_tensor_grows_no_faster_than_the_candidates(onnxcut):
    result = onnx.shape_inference.infer_shapes(onnxcut.apply(obb(cells=21504), *RECIPE))
    assert max(np.prod(sizes) for sizes in shapes(result.graph.value_info).values()) <= 128 * 3000
    assert "overflow" in shapes(result.graph.output)


def test_layouts(onnxcut):
    x = heads((5, 6))
    first = detect_oriented(x[0])[0]
    for layout, name, row in [
        ("ultralytics", "output0", [*first.box[:4], first.score, first.label, first.box[4]]),
        ("mmdeploy", "dets", [*first.box, first.score]),
        ("efficientnms", "det_boxes", first.box),
    ]:
        outputs = run(onnxcut.apply(obb(), *RECIPE, *settings(layout=layout)), {"x": x})
        np.testing.assert_array_equal(outputs[name][0, 0], row)
    for refused in (settings(layout="pinto"), settings(plugin=True)):
        assert "oriented boxes" in onnxcut.refuses(obb(), *RECIPE, *refused, status=1)


@pytest.mark.parametrize("target", ["tflite", "npu"])
def test_targets_take_it(onnxcut, target):
    x = heads((20, 12))
    assert_rows(run(onnxcut.apply(obb(), *RECIPE, "--target", target), {"x": x}), [detect_oriented(x[0])])


def test_as_c(onnxcut):
    parts = split(onnxcut, obb(), *RECIPE, *settings(max_candidates=200), "--emit", "c", "--no-verify")
    results = parts.assert_c_equals_onnx(0, [{"x": heads(crowd)} for crowd in ((0, 0), (15, 10), (30, 12))], 0)
    assert [outputs["overflow"].item() for outputs in results] == [False, False, True]
    assert_rows(results[1], [detect_oriented(heads((15, 10))[0])])
