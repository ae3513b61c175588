"""The step `letterbox` against a plain reference. tests/yolo/accept.py compares it with the frameworks' own code."""

import numpy as np
import pytest
from detections import require_static
from generated_c import split
from harness import Runner
from stand_in_heads import yolov5, yolov8, yolox
from support import ROOT, op_types, parse, run, scene_feeds, shapes
from test_oriented_nms import settings
from test_yolo_recipe import END_TO_END, OBB, with_metadata

STEP = ["--recipe", "letterbox"]
# With sizes that end in a half, and one that YOLOX cuts a row off, since 49 * (32 / 49) < 32.
SIZES = [(32, 48), (64, 96), (5, 96), (7, 96), (49, 20), (100, 37), (9, 11), (1, 1), (300, 2)]


def stretched(x, axis, places):
    places = np.clip(places - 0.5, 0, x.shape[axis] - 1)
    return np.apply_along_axis(lambda line: np.interp(places, np.arange(len(line)), line), axis, x)


class Reference:
    def __init__(self, size, canvas, is_centered=True):
        ratio = min(np.divide(canvas, size))
        self.image, self.canvas = np.array(size), np.array(canvas)
        self.size = np.maximum([(round if is_centered else int)(side * ratio) for side in size], 1)
        self.offset = (self.canvas - self.size) // 2 * is_centered
        self.gain = self.size / self.image if is_centered else np.full(2, ratio)
        self.clips = is_centered

    def paint(self, image, fill=114):
        """From [height, width, channels] to [channels, height, width]."""
        for axis in (0, 1):
            image = stretched(
                image * 1.0, axis, (np.arange(self.size[axis]) + 0.5) * self.image[axis] / self.size[axis]
            )
        pads = [*zip(self.offset, self.canvas - self.size - self.offset, strict=True), (0, 0)]
        return np.pad(image, pads, constant_values=fill).transpose(2, 0, 1).astype(np.float32)

    def back(self, rows, columns):
        rows, is_real = rows.copy(), rows.any(-1)
        for i, letter in enumerate(columns):
            side = int(letter in "xw")
            if letter != ".":
                rows[..., i] = (rows[..., i] - self.offset[side] * (letter in "xy")) / self.gain[side] * is_real
            if letter != "." and self.clips and "w" not in columns:
                rows[..., i] = rows[..., i].clip(0, self.image[side])
        return rows


def random_image(*size):
    return np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)


def passing(image="float[1,3,32,48]", opset=17, roles=None, **outputs):
    """Its output `canvas` is its input `image`, and each further output `y` is an input `y_in`."""
    inputs = "".join(f", {kind} {name}_in" for name, kind in outputs.items())
    results = "".join(f", {kind} {name}" for name, kind in outputs.items())
    body = " ".join(f"{name} = Identity({name}_in)" for name in outputs)
    text = f"g ({image} image{inputs}) => ({image} canvas{results}) {{ canvas = Identity(image) {body} }}"
    return with_metadata(parse(text, opset), **{f"onnxcut.role.{name}": role for name, role in (roles or {}).items()})


@pytest.mark.parametrize("opset", [11, 19])
@pytest.mark.parametrize("placement", ["center", "top_left"])
def test_any_size_with_boxes_and_keypoints(onnxcut, placement, opset):
    kinds = dict(upright="float[n,6,4]", oriented="float[n,6,5]", points="float[n,6,9]", pairs="float[6,5,2]")
    columns = dict(upright="xyxy", oriented="xywh.", points="xy." * 3, pairs="xy")
    model = passing("float[n,3,32,48]", opset, dict(upright="boxes", oriented="boxes"), **kinds)
    flags = settings(input="image", white=1, fill=7, placement=placement, keypoint_outputs="points,pairs")
    result = onnxcut.apply(model, *STEP, *flags)
    assert shapes(result.graph.input)["image"] == ["n", "height", "width", 3]
    rng, runner = np.random.default_rng(0), Runner(result)
    given = {
        name: rng.uniform(-5, 60, shape).astype("f")
        for name, shape in zip(kinds, [(2, 6, 4), (2, 6, 5), (2, 6, 9), (6, 5, 2)], strict=True)
    }
    for rows in given.values():
        rows[:, 4:] = 0
    for size in SIZES:
        images, reference = random_image(2, *size), Reference(size, (32, 48), placement == "center")
        outputs = runner({"image": images} | {f"{name}_in": rows for name, rows in given.items()})
        np.testing.assert_allclose(outputs["canvas"], [reference.paint(one, 7) / 255 for one in images], atol=1e-4)
        for name, rows in given.items():
            np.testing.assert_allclose(outputs[name], reference.back(rows, columns[name]), 1e-5, 1e-4)
            assert not outputs[name][:, 4:].any()


@pytest.mark.parametrize("image", ["float[3,32,48]", "float[32,48,3]", "uint8[1,32,48,3]", "float16[1,3,32,48]"])
@pytest.mark.parametrize("size", [(32, 48), (49, 20)])
def test_a_given_size_is_static_for_any_kind_of_input(onnxcut, image, size):
    flags = settings(image_size="{}x{}".format(*size), white=255, map_back=False)
    result = onnxcut.apply(passing(image), *STEP, *flags)
    require_static(result)
    assert ("Resize" in op_types(result)) == (size != (32, 48))
    canvas = run(result, {"image": random_image(*size)[None] if "[1," in image else random_image(*size)})[
        "canvas"
    ].squeeze()
    expected = Reference(size, (32, 48)).paint(random_image(*size))
    np.testing.assert_allclose(np.moveaxis(canvas, -1, 0) if image.endswith("3]") else canvas, expected, atol=0.501)


YOLOS = {"yolov5": yolov5(), "yolov8": yolov8(), "obb": OBB, "end to end": END_TO_END, "yolox": yolox(decodes=True)}
TABLES = {"ultralytics": "output0", "mmdeploy": "dets", "pinto": "batchno_classid_score_x1y1x2y2"}


@pytest.mark.parametrize(
    ("name", "layout"),
    [(name, "separate") for name in YOLOS]
    + [("yolov8", layout) for layout in TABLES]
    + [("obb", "ultralytics"), ("obb", "mmdeploy")],
)
def test_each_family_gets_the_pixels_that_it_was_trained_on(onnxcut, name, layout):
    recipe = ["--recipe", "yolo", *settings(layout=layout, score=0.1)]
    plain, image = onnxcut.apply(YOLOS[name], *recipe), random_image(50, 21)
    reference = Reference((50, 21), (32, 32), name != "yolox")
    if name == "yolox":
        image //= 128  # Its stand-in's weights are made for small numbers.
    canvas = reference.paint(image)[None]
    expected = run(plain, {"image": canvas[:, ::-1].copy() if name == "yolox" else canvas / 255})
    boxes = TABLES.get(layout, "boxes")
    assert expected[boxes].any()
    expected[boxes] = reference.back(
        expected[boxes], "." * 3 * (layout == "pinto") + ("xywh" if name == "obb" else "xyxy")
    )
    for result, given in [
        (onnxcut.apply(YOLOS[name], *recipe, *settings(letterbox="50,21")), image),
        (onnxcut.apply(YOLOS[name], *recipe, *STEP, *settings(channels="bgr")), image[..., ::-1].copy()),
        (onnxcut.apply(plain, *STEP), image),
    ]:
        for key, value in run(result, {"image": given[None]}).items():
            np.testing.assert_allclose(value, expected[key], 1e-3, 1e-3, err_msg=key)


def test_keypoints_in_an_exported_table(onnxcut):
    model = parse("g (float[1,3,32,48] image, float[1,2,12] t) => (float[1,2,12] y) { y = Identity(t) }")
    model = with_metadata(model, author="Ultralytics", task="pose", end2end="True", kpt_shape="[2, 3]")
    rows = np.arange(24, dtype="f").reshape(1, 2, 12)
    outputs = run(onnxcut.apply(model, *STEP, "--set", "input=image"), {"image": random_image(1, 99, 70), "t": rows})
    np.testing.assert_allclose(outputs["y"], Reference((99, 70), (32, 48)).back(rows, "xyxy..xy.xy."), 1e-5)


def test_prototypes_cover_the_image(onnxcut):
    model = passing(roles={"boxes": "boxes"}, boxes="float[1,2,4]", mask_prototypes="float[1,5,8,12]")
    result = onnxcut.apply(model, *STEP, *settings(input="image", white=1, keypoint_outputs="[]"))
    maps = np.random.default_rng(0).random((1, 5, 8, 12), "f")
    for size in SIZES:
        expected, reference = maps, Reference(size, (32, 48))
        for side, count in enumerate((8, 12)):
            pixels = reference.offset[side] + (np.arange(count) + 0.5) / count * reference.size[side]
            expected = stretched(expected, 2 + side, pixels / 4)
        feeds = {"image": random_image(1, *size), "boxes_in": np.ones((1, 2, 4), "f"), "mask_prototypes_in": maps}
        np.testing.assert_allclose(run(result, feeds)["mask_prototypes"], expected, atol=1e-5)


def test_a_static_rcnn_keeps_its_masks_on_their_boxes(onnxcut):
    static = onnxcut.apply(ROOT / "examples/d2_mask_rcnn.onnx", "--recipe", "detectron2", "--no-verify")
    image = scene_feeds(static)["image"].astype(np.uint8).transpose(1, 2, 0)[20:].repeat(2, 0).repeat(2, 1)
    reference = Reference(image.shape[:2], shapes(static.graph.input)["image"][1:])
    reference.clips = False
    expected = run(static, {"image": reference.paint(image)})
    assert expected["num_detections"] > 0
    expected["boxes"] = reference.back(expected["boxes"], "xyxy")
    for name, value in run(onnxcut.apply(static, *STEP, "--set", "white=255"), {"image": image}).items():
        np.testing.assert_allclose(value, expected[name], 1e-3, 1e-3, err_msg=name)


def test_any_size_can_be_fixed_later_and_goes_through_targets_and_split(onnxcut):
    free = onnxcut.apply(yolov8(), "--recipe", "yolo", "--set", "letterbox=true")
    feeds = {"image": random_image(1, 50, 21)}
    fixed = onnxcut.apply(free, "--input-shape", "1,50,21,3", "--target", "tflite")
    require_static(fixed)
    parts = split(onnxcut, yolov8(), "--recipe", "yolo", "--set", "letterbox=50,21", "--emit", "c")
    for outputs in (run(fixed, feeds), parts.run(feeds, as_c=True)):
        for name, value in run(free, feeds).items():
            np.testing.assert_allclose(outputs[name], value, 1e-3, 1e-3, err_msg=name)


BOXES = dict(roles={"boxes": "boxes", "canvas": "scores"}, boxes="float[2,4]")


@pytest.mark.parametrize(
    ("model", "options", "status", "words"),
    [
        (passing(**BOXES), {}, 1, "--set white=1"),
        (passing(**BOXES), dict(white=1, channels="bgr"), 1, "order"),
        (passing(**BOXES, marks="float[2,10]"), dict(white=1), 1, "--set keypoint_outputs=marks"),
        (passing(**BOXES, keypoints="float[2,12]"), dict(white=1), 1, "--set keypoint_size="),
        (passing(b="float[2,4]"), dict(white=1), 1, "--set box_outputs=b"),
        (passing(b="float[2,3]"), dict(white=1, box_outputs="b"), 1, "no 4 numbers"),
        (passing(roles={"t": "detections"}, t="float[1,2,9]"), dict(white=1, input="image"), 1, "further columns"),
        (passing("float[1,3,h,w]", **BOXES), dict(white=1), 1, "--input-shape"),
        (passing("float[1,9,9,9]", **BOXES), dict(white=1), 1, "no image"),
        (passing(opset=10, **BOXES), dict(white=1), 1, "--opset 11"),
        (passing(**BOXES), dict(white=2), 2, "1 or 255"),
        (passing(**BOXES), dict(image_size=640), 2, "a height and a width"),
        (passing(**BOXES), dict(image_size="0,640"), 2, "a height and a width"),
    ],
)
def test_it_asks_for_what_it_cannot_derive(onnxcut, model, options, status, words):
    assert words in onnxcut.refuses(model, *STEP, *settings(**options), status=status)


def test_pixels_are_not_scaled_twice(onnxcut):
    scaled = onnxcut.apply(yolov8(), "--recipe", "yolo", "--recipe", "preprocess", "--set", f"scale={1 / 255}")
    assert "--set white=255" in onnxcut.refuses(scaled, *STEP, status=1)


def test_the_summary_says_that_the_input_changes_on_purpose(onnxcut):
    onnxcut.apply(yolov8(), "--recipe", "yolo", "--set", "letterbox=any", "--verify")
    assert "letterbox: not checked, since the step changes results on purpose: 'boxes'" in onnxcut.last.stdout
    assert "not verified" not in onnxcut.last.stdout and "--input-shape" not in onnxcut.last.stdout
