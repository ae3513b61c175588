"""The `nms` step against a plain reference."""

import numpy as np
import onnx
import pytest
from detections import require_static
from nms_reference import corners, detect
from support import op_types, parse, run, shapes

LAYOUTS = ("separate", "ultralytics", "efficientnms", "mmdeploy", "pinto")


def head_model(opset=17, **sizes):
    """Each tensor `x` comes from an input `x_in`, and feeds an output that the step is to drop."""
    dims = {name: ",".join(map(str, shape)) for name, shape in sizes.items()}
    inputs = ", ".join(f"float[{shape}] {name}_in" for name, shape in dims.items())
    outputs = ", ".join(f"float[{shape}] {name}_out" for name, shape in dims.items())
    body = " ".join(f"{name} = Identity({name}_in) {name}_out = Tanh({name})" for name in dims)
    return parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", opset)


def expected_outputs(images, rows, layout, extra):
    batch = len(images)
    boxes, scores = np.zeros((batch, rows, 4), np.float32), np.zeros((batch, rows), np.float32)
    labels, numbers = np.zeros((batch, rows), np.int64), np.zeros((batch, rows, 1))
    more = {} if extra is None else {"extra": np.zeros((batch, rows, extra.shape[2]), np.float32)}
    for b, found in enumerate(images):
        for k, one in enumerate(found):
            boxes[b, k], scores[b, k], labels[b, k], numbers[b, k] = one.box, one.score, one.label, b
            if more:
                more["extra"][b, k] = extra[b, one.row]
    count = np.array([len(found) for found in images], np.int32)

    def table(*parts):
        return np.concatenate([part.reshape(batch, rows, -1) for part in parts], 2).astype(np.float32)

    return {
        "separate": dict(boxes=boxes, scores=scores, labels=labels, num_detections=count) | more,
        "ultralytics": dict(output0=table(boxes, scores, labels, *more.values())),
        "efficientnms": dict(
            num_dets=count[:, None], det_boxes=boxes, det_scores=scores, det_classes=labels.astype(np.int32)
        )
        | more,
        "mmdeploy": dict(dets=table(boxes, scores), labels=labels) | more,
        "pinto": dict(batchno_classid_score_x1y1x2y2=table(numbers, labels, scores, boxes).reshape(-1, 7)) | more,
    }[layout]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("seed", range(60))
def test_every_option_equals_the_reference(onnxcut, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    batch, count, classes = pick(1, 1, 3), 37, pick(1, 2, 5, 11)
    options = dict(
        score_threshold=pick(0.0, 0.125, 0.5),
        iou_threshold=pick(0.0, 0.25, 0.5, 0.5, 1.0),
        max_detections=pick(1, 9, 50, 500),
        max_candidates=pick(None, None, 12, 1000),
        background_class=pick(None, 0, 1, -1) if classes > 1 else None,
        best_class_only=pick(False, True),
        class_agnostic=pick(False, True),
    )
    box_format, activation = pick("xyxy", "yxyx", "xywh", "cxcywh"), pick("none", "none", "sigmoid", "softmax")
    layout = LAYOUTS[seed % len(LAYOUTS)]
    step = dict(step="nms", boxes="b", scores="s", box_format=box_format, activation=activation, layout=layout)

    # Whole coordinates give overlaps that equal the threshold, and empty, flipped and negative boxes.
    per_class = classes > 1 and pick(False, True)
    boxes = rng.integers(-3, 6, (batch, count, *[classes] * per_class, 4)).astype(np.float32)
    if activation == "none":
        raw = scores = (rng.integers(0, 9, (batch, count, classes)) / 8).astype(np.float32)  # with ties
    else:
        raw = rng.normal(0, 2, (batch, count, classes)).astype(np.float32)
        scores = sigmoid(raw) if activation == "sigmoid" else np.exp(raw) / np.exp(raw).sum(2, keepdims=True)
    feeds = {
        "b": pick(boxes, boxes.reshape(batch, count, -1) if per_class else boxes.transpose(0, 2, 1)),
        "s": pick(raw, raw.transpose(0, 2, 1)),
    }
    if pick(False, True):
        objectness = (rng.integers(1, 5, (batch, count, 1)) / 4).astype(np.float32)
        scores = scores * (objectness if activation == "none" else sigmoid(objectness))
        feeds["o"], step["objectness"] = pick(objectness, objectness[..., 0]), "o"
    extra = pick(None, rng.random((batch, count, 3), np.float32))
    if extra is not None:
        feeds["extra"], step["gather"] = pick(extra, extra.transpose(0, 2, 1)), ["extra"]
    model = head_model(pick(11, 13, 18), **{name: value.shape for name, value in feeds.items()})
    feeds = {f"{name}_in": np.ascontiguousarray(value) for name, value in feeds.items()}
    step |= options
    for key in ("score_threshold", "iou_threshold"):
        if pick(False, False, True):
            feeds[key], step[key] = np.array([options[key]], np.float32), key

    result = onnxcut.apply(model, *pick([], [], ["--no-simplify"]), steps=[step])

    require_static(result)
    assert "Tanh" not in op_types(result)
    assert op_types(result).count("NonMaxSuppression") == 1
    images = [detect(corners(boxes[b], box_format), scores[b], **options) for b in range(batch)]
    expected, actual = expected_outputs(images, options["max_detections"], layout, extra), run(result, feeds)
    assert list(actual) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, atol=1e-6, err_msg=name, strict=True)


def nms(**options):
    return [dict(step="nms", boxes="b", scores="s") | options]


@pytest.mark.parametrize(
    ("boxes", "scores", "result"),
    [((6, 4), (6,), [5, 4]), ((6, 12), (6, 3), [5, 4]), ((6, 3, 4), (6, 3), [5, 4]), ((1, 6, 4), (1, 6), [1, 5, 4])],
)
def test_the_batch_axis_is_the_models_own(onnxcut, boxes, scores, result):
    steps = nms(max_detections=5, score_layout="boxes_classes" if len(boxes) == 3 and boxes[0] > 1 else "auto")
    assert shapes(onnxcut.apply(head_model(b=boxes, s=scores), steps=steps).graph.output)["boxes"] == result


def test_boxes_may_leave_out_the_background(onnxcut):
    result = onnxcut.apply(head_model(b=(1, 8), s=(1, 3)), steps=nms(background_class=-1, max_detections=2))
    feeds = dict(b_in=np.arange(8, dtype=np.float32)[None], s_in=np.array([[0.3, 0.4, 0.9]], np.float32))
    outputs = run(result, feeds)
    assert outputs["boxes"].tolist() == [[4, 5, 6, 7], [0, 1, 2, 3]]
    assert outputs["labels"].tolist() == [1, 0]


def test_wild_boxes_do_not_disturb_the_others(onnxcut):
    result = onnxcut.apply(head_model(b=(1, 5, 4), s=(1, 5, 2)), steps=nms(max_detections=5))
    boxes = [[0, 0, 9, 9], [0, 0, 9, 8], [0, 0, np.inf, 1], [1e30, 0, 2e30, 1], [np.nan] * 4]
    scores = [[0.9, 0.8], [0.7, 0], [0, 0.6], [0, 0], [0, 0]]
    outputs = run(result, dict(b_in=np.array([boxes], np.float32), s_in=np.array([scores], np.float32)))
    np.testing.assert_allclose(outputs["scores"], [[0.9, 0.8, 0.6, 0, 0]], rtol=1e-6)
    assert not outputs["boxes"][0, 3:].any()


def test_a_score_of_nan_does_not_disturb_the_best_candidates(onnxcut):
    result = onnxcut.apply(head_model(b=(1, 6, 4), s=(1, 6)), steps=nms(max_candidates=3, max_detections=4))
    boxes = np.arange(6, dtype="f")[None, :, None] + np.float32([0, 0, 1, 1])
    outputs = run(result, dict(b_in=boxes, s_in=np.float32([[np.nan, 1, np.nan, 2, 4, 3]])))
    assert outputs["scores"].tolist() == [[4, 3, 2, 0]]


def test_a_taken_name_gets_a_suffix(onnxcut):
    model = parse("g (float[1,6,4] boxes, float[1,6,2] s, float[1] idle) => (float[1] y) { y = Neg(idle) }")
    result = onnxcut.apply(model, steps=nms(boxes="boxes"))
    assert list(shapes(result.graph.input)) == ["boxes", "s"]
    assert list(shapes(result.graph.output)) == ["boxes_1", "scores", "labels", "num_detections"]
    assert "'boxes_1'" in onnxcut.last.stdout


def test_half_precision_heads_and_kept_tensors(onnxcut):
    model = parse("g (float16[1,6,4] b, float16[1,6,2] s, float[3] x) => (float[3] y) { y = Neg(x) }")
    result = onnxcut.apply(model, steps=nms(keep=["y"]))
    feeds = dict(b=np.ones((1, 6, 4), np.float16), s=np.ones((1, 6, 2), np.float16), x=np.ones(3, np.float32))
    outputs = run(result, feeds)
    assert outputs["num_detections"].tolist() == [12]
    assert outputs["y"].tolist() == [-1, -1, -1]


def test_the_plugin_gets_what_gives_the_same_detections(onnxcut):
    options = dict(background_class=0, best_class_only=True, max_detections=7, score_threshold=0.5)
    steps = nms(plugin=True, layout="efficientnms", box_format="cxcywh", **options)
    result = onnxcut.apply(head_model(b=(2, 9, 4), s=(2, 3, 9)), "--target", "tensorrt", steps=steps)
    assert shapes(result.graph.output) == dict(
        num_dets=[2, 1], det_boxes=[2, 7, 4], det_scores=[2, 7], det_classes=[2, 7]
    )
    (plugin,) = (node for node in result.graph.node if node.domain)
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in plugin.attribute}
    assert (plugin.op_type, attributes["max_output_boxes"], attributes["box_coding"]) == ("EfficientNMS_TRT", 7, 0)
    assert attributes["score_threshold"] == np.nextafter(np.float32(0.5), np.float32(1))

    rng = np.random.default_rng(0)
    boxes, scores = rng.random((2, 9, 4), np.float32), rng.random((2, 9, 3), np.float32)
    front = onnx.utils.Extractor(result).extract_model(["b_in", "s_in"], list(plugin.input))
    its_boxes, its_scores = run(front, dict(b_in=boxes, s_in=scores.transpose(0, 2, 1).copy())).values()
    expected = detect(corners(boxes[1], "cxcywh"), scores[1], **options)
    actual = detect(its_boxes[1], its_scores[1], 0.5, max_detections=7)
    assert expected
    assert [(one.row, one.label + 1) for one in actual] == [(one.row, one.label) for one in expected]


@pytest.mark.parametrize(
    ("sizes", "options", "status", "words"),
    [
        (dict(b=(1, "n", 4), s=(1, "n", 2)), {}, 1, "--dim"),
        (dict(b=(1, 6, 4), s=(1, 7, 2)), {}, 1, "do not go together"),
        (dict(b=(1, 6, 4), s=(1, 6, 6)), {}, 1, "score_layout"),
        (dict(b=(1, 6, 4), s=(1, 6, 2)), dict(background_class=2), 1, "cannot be the background"),
        (dict(b=(1, 6, 4), s=(1, 6, 2), x=(1, 5)), dict(gather=["x"]), 1, "no row for each"),
        (dict(b=(1, 6, 4), s=(1, 6, 2), x=(1, 5)), dict(objectness="x"), 1, "one number for each"),
        (dict(b=(1, 6, 4), s=(1, 6, 2)), dict(plugin=True, iou_threshold="iou"), 1, "constant thresholds"),
        (dict(b=(1, 6, 4), s=(1, 6, 2)), dict(iou_threshold=45), 2, "from 0 to 1"),
        (dict(b=(1, 6, 4), s=(1, 6, 2)), dict(score_threshold="0,5"), 2, "must be a number"),
        (dict(b=(1, 6, 4), s=(1, 6, 2)), dict(scores=None), 2, "give either"),
        (dict(b=(1, 6, 4), s=(1, 6, 2)), dict(strides=[8]), 2, "goes with"),
        (dict(opset=9, b=(1, 6, 4), s=(1, 6, 2)), {}, 1, "--opset 11"),
    ],
)
def test_refusals_name_the_cause(onnxcut, sizes, options, status, words):
    assert words in onnxcut.refuses(head_model(**sizes), steps=nms(**options), status=status)


@pytest.mark.parametrize("target", [None, "tflite", "openvino", "tensorrt", "npu"])
@pytest.mark.parametrize("best_class_only", [True, False])
def test_huge_boxes_coarsen_no_others(onnxcut, target, best_class_only):
    """Each small pair is a duplicate. The large boxes come at every scale, in their classes and in another."""
    small = [[100, 100, 112, 112], [101, 101, 113, 113]] * 2
    large = [[0, 0, 10.0**power, 10.0**power] for power in range(3, 15)]
    boxes = np.array([small + large], np.float32)
    scores = np.zeros((1, 16, 80), np.float32)
    scores[0, np.arange(16), [0, 0, 79, 79] + [0, 79, 40] * 4] = np.linspace(0.9, 0.5, 16)
    step = nms(score_threshold=0.25, max_detections=20, best_class_only=best_class_only)
    flags = ["--target", target] if target else []
    result = onnxcut.apply(head_model(b=boxes.shape, s=scores.shape), *flags, steps=step)
    outputs = run(result, {"b_in": boxes, "s_in": scores})
    assert outputs["num_detections"] == [14]
    np.testing.assert_array_equal(outputs["boxes"][0, :14], np.delete(boxes[0], [1, 3], 0))
