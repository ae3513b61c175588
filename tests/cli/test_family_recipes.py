"""The recipes for families of detectors: on small stand-ins always, and on real exports where the zoo has been made."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from detections import differing_rows, input_shape, picture, require_static, without_padding
from harness import graphs
from nms_reference import corners, detect, detect_yolov8
from support import ROOT, parse, run, shapes

ZOO = Path(os.environ.get("ONNXCUT_MODELS", ROOT / ".models"))


def from_zoo(name):
    path = ZOO / f"{name}.onnx"
    if not path.exists():
        pytest.skip(f"{path} has not been made")
    return onnx.load(path), dict(np.load(path.with_suffix(".npz")))


def assert_found(outputs, images, least=3):
    assert outputs["num_detections"].tolist() == [len(found) for found in images]
    for b, found in enumerate(images):
        assert len(found) >= least
        assert outputs["labels"][b, : len(found)].tolist() == [one.label for one in found]
        np.testing.assert_allclose(outputs["scores"][b, : len(found)], [one.score for one in found], atol=1e-4)
        np.testing.assert_allclose(outputs["boxes"][b, : len(found)], [one.box for one in found], 1e-4, 1e-2)


def threshold_for(scores):
    """In the widest gap between the best scores, so that some tens of boxes pass, whatever the weights."""
    best = np.sort(scores.reshape(len(scores), -1), 1)[:, ::-1][:, 20:60]
    best = best[best[:, 0].argmin()]
    gap = np.argmin(np.diff(best))
    return float(best[gap : gap + 2].mean())


def check_yolov8(onnxcut, model, feeds, classes, extra=None):
    head, *prototypes = run(model, feeds).values()
    score = threshold_for(head[:, 4 : 4 + classes].max(1))
    result = onnxcut.apply(model, "--recipe", "yolov8", "--set", f"score={score}")
    require_static(result)
    outputs = run(result, feeds)
    images = [detect_yolov8(one, classes, score) for one in head]
    assert_found(outputs, images)
    assert list(outputs)[4:] == [extra] * bool(extra) + ["mask_prototypes"] * len(prototypes)
    if extra:
        rows = [one.row for one in images[0]]
        np.testing.assert_allclose(outputs[extra][0, : len(rows)], head[0, 4 + classes :].T[rows], 1e-4, 1e-2)
    if prototypes:
        np.testing.assert_allclose(outputs["mask_prototypes"], prototypes[0], atol=1e-3)


def check_objectness_head(onnxcut, model, feeds, recipe, classes, strides=(), flags=()):
    head = next(iter(run(model, feeds).values()))[0].copy()
    if strides:
        height, width = next(iter(feeds.values())).shape[2:]
        cells = np.array([(x, y, s) for s in strides for y in range(height // s) for x in range(width // s)], "f")
        head[:, :4] = np.hstack([head[:, :2] + cells[:, :2], np.exp(head[:, 2:4])]) * cells[:, 2:]
    scores = head[:, 4:5] * head[:, 5 : 5 + classes]
    score = threshold_for(scores.max(1)[None])
    outputs = run(onnxcut.apply(model, "--recipe", recipe, "--set", f"score={score}", *flags), feeds)
    options = dict(best_class_only=True, class_agnostic=recipe == "yolox")
    assert_found(outputs, [detect(corners(head[:, :4], "cxcywh"), scores, score, 0.45, 300, **options)])
    return outputs


def noise(model):
    rng = np.random.default_rng(0)
    return {name: rng.random(shape, np.float32) for name, shape in shapes(model.graph.input).items()}


YOLOV8 = {
    None: "g (float[2,4,200] b, float[2,3,200] c) => (float[2,7,200] y) { s = Sigmoid(c) y = Concat<axis=1>(b, s) }",
    "keypoints": """g (float[1,4,200] b, float[1,3,200] c, float[1,6,200] k) => (float[1,13,200] y)
        { s = Sigmoid(c) y = Concat<axis=1>(b, s, k) }""",
    "mask_coefficients": """g (float[1,4,200] b, float[1,3,200] c, float[1,5,200] k, float[1,5,8,8] m)
        => (float[1,12,200] y, float[1,5,8,8] p) { s = Sigmoid(c) y = Concat<axis=1>(b, s, k) p = Neg(m) }""",
}


@pytest.mark.parametrize("extra", YOLOV8)
def test_yolov8_finds_its_parts(onnxcut, extra):
    model = parse(YOLOV8[extra])
    check_yolov8(onnxcut, model, noise(model), 3, extra)


def test_yolov5_ignores_the_raw_levels_and_gathers_mask_coefficients(onnxcut):
    model = parse("""g (float[1,200,10] x, float[1,3,4,4,10] r, float[1,2,8,8] m)
        => (float[1,200,10] y, float[1,3,4,4,10] level, float[1,2,8,8] p) { y = Abs(x) level = Neg(r) p = Neg(m) }""")
    onnx.helper.set_model_props(model, {"names": "['a', 'b', 'c']"})
    outputs = check_objectness_head(onnxcut, model, noise(model), "yolov5", 3)
    assert list(outputs)[4:] == ["mask_coefficients", "mask_prototypes"]


def yolox(last):
    text = f"""g (float[1,1,64,96] x) => (float[1,126,8] y) <int64[3] shape = {{1, -1, 8}}>
        {{ c = Conv<strides=[2,3]>(x, w) flat = Reshape(c, shape) rows = Gather<axis=1>(flat, some) y = {last}(rows) }}"""
    return parse(text, 11, w=np.ones((1, 1, 1, 1), np.float32), some=np.arange(126))


@pytest.mark.parametrize(("last", "strides"), [("Abs", (8, 16, 32)), ("Exp", ())])
def test_yolox_decodes_unless_the_model_does(onnxcut, last, strides):
    check_objectness_head(onnxcut, yolox(last), noise(yolox(last)), "yolox", 3, strides, ["--set", "classes=3"])


def test_one_channel_after_the_classes_is_an_angle(onnxcut):
    model = YOLOV8["keypoints"].replace("[1,6,200]", "[1,1,200]").replace("[1,13,200]", "[1,8,200]")
    assert shapes(onnxcut.apply(model, "--recipe", "yolov8").graph.output)["boxes"] == [1, 300, 5]


def test_a_recipe_of_another_family_is_refused(onnxcut):
    assert "strides" in onnxcut.refuses(
        yolox("Abs"), "--recipe", "yolox", "--set", "strides=8,16", "--set", "classes=3", status=1
    )
    assert "another family" in onnxcut.refuses(yolox("Abs"), "--recipe", "yolov8", status=1)
    assert "0 outputs of rank 3" in onnxcut.refuses(ROOT / "tests/models/tv_fcos.onnx", "--recipe", "yolov5", status=1)
    assert "static detector" in onnxcut.refuses(yolox("Abs"), "--recipe", "detectron2", status=1)


@pytest.mark.parametrize(
    ("name", "classes", "extra"),
    [
        ("yolov8n", 80, None),
        ("yolov8n_batch2", 80, None),
        ("yolov8n_seg", 80, "mask_coefficients"),
        ("yolov8n_pose", 1, "keypoints"),
    ],
)
def test_real_yolov8(onnxcut, name, classes, extra):
    check_yolov8(onnxcut, *from_zoo(f"heads/{name}"), classes, extra)


def test_real_yolov5(onnxcut):
    check_objectness_head(onnxcut, *from_zoo("heads/yolov5n"), "yolov5", 80)


def test_real_yolox(onnxcut):
    check_objectness_head(onnxcut, *from_zoo("heads/yolox_nano"), "yolox", 80, (8, 16, 32))


def with_numbered_outputs(model):
    """As the frameworks' own exporters name them."""
    numbers = {output.name: str(900 + i) for i, output in enumerate(model.graph.output)}
    for output in model.graph.output:
        output.name = numbers[output.name]
    for node in (node for graph in graphs(model.graph) for node in graph.node):
        node.input[:] = [numbers.get(name, name) for name in node.input]
        node.output[:] = [numbers.get(name, name) for name in node.output]
    return model


def check_roles(onnxcut, model, recipe, roles, batch_axis=False):
    feeds = picture(input_shape(model), 5)
    expected = dict(zip(roles, run(model, feeds).values(), strict=False))
    result = onnxcut.apply(model, "--no-verify", "--recipe", recipe, "--set", f"batch_axis={str(batch_axis).lower()}")
    require_static(result)
    actual = run(result, {"image": feeds["image"][None]} if batch_axis else feeds)
    assert list(actual)[:4] == ["boxes", "scores", "labels", "num_detections"]
    assert set(actual) == {*roles, "num_detections"}
    assert len(expected["scores"]) > 0
    assert (
        differing_rows(expected, without_padding({n: v[0] for n, v in actual.items()} if batch_axis else actual)) == 0
    )


@pytest.mark.parametrize("batch_axis", [False, True])
def test_detectron2(onnxcut, batch_axis):
    model = with_numbered_outputs(onnx.load(ROOT / "examples/d2_mask_rcnn.onnx"))
    check_roles(onnxcut, model, "detectron2", ["boxes", "labels", "masks", "scores"], batch_axis)
    assert "'boxes' from '900', 'scores' from '903', 'labels' from '901', 'masks' from '902'." in onnxcut.last.stdout


def test_torchvision(onnxcut):
    model = onnx.load(ROOT / "tests/models/tv_retinanet.onnx")
    roles = [output.name for output in model.graph.output]
    check_roles(onnxcut, with_numbered_outputs(model), "torchvision", roles)
    result = onnxcut.apply(
        model, "--recipe", "torchvision", "--set", "layout=ultralytics", "--set", "max_detections=20"
    )
    assert shapes(result.graph.output) == {"output0": [1, 20, 6], "overflow": [1]}


@pytest.mark.parametrize(
    ("name", "recipe", "roles"),
    [
        ("heads/d2_mask_rcnn_stock", "detectron2", "boxes labels masks scores"),
        ("detectors/d2_keypoint_rcnn", "detectron2", "boxes labels keypoint_heatmaps keypoints scores"),
        ("detectors/tv_keypoint_rcnn", "torchvision", "boxes labels scores keypoints keypoint_scores"),
    ],
)
def test_real_rcnns(onnxcut, name, recipe, roles):
    check_roles(onnxcut, from_zoo(name)[0], recipe, roles.split())


def test_several_images_are_numbered_or_form_a_batch(onnxcut):
    ports = ", ".join(f"float[5,4] b{i}, int64[5] l{i}, float[5] s{i}" for i in (0, 1)) + ", int32[1] n0, int32[1] n1"
    names = [port.split()[1] for port in ports.split(", ")]
    body = " ".join(f"{name}_out = Neg({name})" for name in names)
    model = parse(f"g ({ports}) => ({ports.replace(', ', '_out, ')}_out) {{ {body} }}")
    numbered = onnxcut.apply(model, steps=[dict(step="name_detections")])
    assert list(shapes(numbered.graph.output)) == [
        f"{role}_{i}" for i in (0, 1) for role in ("boxes", "scores", "labels", "num_detections")
    ]
    batched = onnxcut.apply(model, steps=[dict(step="name_detections", batch_axis=True)])
    assert shapes(batched.graph.output) == dict(boxes=[2, 5, 4], scores=[2, 5], labels=[2, 5], num_detections=[2])
