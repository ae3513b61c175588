"""The recipe `yolo` and the step `letterbox` against Ultralytics' and YOLOX's own code, in the zoo's environment."""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")  # before Ultralytics is imported

import numpy as np
import onnx
import torch
from harness import Runner
from nms_reference import oriented_head
from support import parse, shapes
from torch.nn.functional import interpolate
from ultralytics import YOLO
from ultralytics.data.augment import LetterBox
from ultralytics.utils import nms, ops
from yolox.data.data_augment import preproc

from bench.zoo.scenes import scene


def apply(binary, folder, source, *flags):
    if isinstance(source, onnx.ModelProto):
        onnx.save(source, folder / "source.onnx")
        source = folder / "source.onnx"
    subprocess.run([binary, source, "-q", "-o", folder / "result.onnx", *flags], check=True)
    return folder / "result.onnx"


def assert_same_rows(actual, expected, tolerance=2e-3):
    """The order must be the same, except that rows with nearly equal scores may swap."""
    assert actual.shape == expected.shape, f"{actual.shape} for {expected.shape}"
    if len(expected) == 0:
        return np.zeros(0, int)
    distances = np.abs(expected[:, None] - actual[None]).max(2)
    assert max(distances.min(0).max(), distances.min(1).max()) <= tolerance, f"off by {distances.min(1).max()}"
    return distances.argmin(1)


def rows_of(result):
    rows = (result.boxes if result.obb is None else result.obb).data.numpy()
    return rows if result.keypoints is None else np.hstack([rows, result.keypoints.data.flatten(1).numpy()])


def bgr_scene(seed, height, width):
    return scene(np.random.default_rng(seed), height, width, 3 + seed).image.transpose(1, 2, 0)[..., ::-1].copy()


def canvas_of(path):
    """The size, and the flags that fix it."""
    sizes = next(iter(shapes(onnx.load(path).graph.input).values()))
    return (sizes, []) if isinstance(sizes[2], int) else ([1, 3, 192, 256], ["--input-shape", "1,3,192,256"])


def check_predict(run, path):
    """`predict` gives for the result what it gives for the original."""
    (_, _, height, width), flags = canvas_of(path)
    images = [bgr_scene(seed, *size) for seed, size in enumerate([(128, 128), (97, 211), (480, 360), (300, 301)] * 2)]
    # The limit is never reached, but gives oriented boxes the further output `overflow`.
    result = YOLO(run(path, *flags, "--recipe", "yolo", "--set=layout=ultralytics", "--set=max_candidates=1300"))
    expected = YOLO(path).predict(images, imgsz=(height, width), rect=False)
    results = result.predict(images)
    if flags:
        symbolic = ["--input-shape", f"batch,3,{height},{width}", "--recipe", "yolo", "--set=layout=ultralytics"]
        results += YOLO(run(path, *symbolic)).predict(images, imgsz=(height, width), rect=False)
        expected *= 2
    for ours, theirs in zip(results, expected, strict=True):
        places = assert_same_rows(rows_of(ours), rows_of(theirs))
        if theirs.masks is not None:
            assert (ours.masks.data[places] != theirs.masks.data).float().mean() < 1e-5
    count = sum(map(len, expected))
    assert count > 0
    return f"{count} detections"


def masks_of(outputs, count, size):
    """As docs/letterbox.md says."""
    logits = np.einsum("kc,chw->khw", outputs["mask_coefficients"][0, :count], outputs["mask_prototypes"][0])
    masks = interpolate(torch.tensor(logits)[None], size, mode="bilinear")[0] > 0
    return ops.crop_mask(masks, torch.tensor(outputs["boxes"][0, :count]))


def check_letterboxed(run, path):
    """A letterboxed result gives what `predict` does. Each image is resized exactly, so that rounding cannot change NMS."""
    (batch, _, height, width), flags = canvas_of(path)
    settings = ["--recipe", "yolo", "--recipe", "letterbox", "--set", "channels=bgr"]
    result, original = Runner(onnx.load(run(path, *flags, *settings))), YOLO(path)
    total, agreement = 0, []
    for seed, (size, factor) in enumerate([((height, width - 37), 1), ((height - 50, width), 2), ((height, 71), 3)]):
        image = bgr_scene(seed + 3, *size).repeat(factor, 0).repeat(factor, 1)
        theirs = original.predict(image, imgsz=(height, width), rect=False, retina_masks=True)[0]
        outputs = result({"images": np.stack([image] * batch)})
        count = outputs["num_detections"][0]
        columns = [outputs[name][0] for name in ("boxes", "scores", "labels", "keypoints") if name in outputs]
        rows = np.column_stack(columns)
        assert not rows[count:].any()
        rows = rows[:count]
        if "mask_prototypes" in outputs:  # `predict` drops a detection whose mask is empty
            masks = masks_of(outputs, count, image.shape[:2])
            if theirs.masks is None:
                continue
            places = np.abs(rows_of(theirs)[:, None] - rows[None]).max(2).argmin(1)
            rows, masks, wanted = rows[places], masks[places], theirs.masks.data.bool()
            agreement.append(((masks & wanted).sum().item(), (masks | wanted).sum().item()))
        assert_same_rows(rows, rows_of(theirs), 2e-2)
        total += len(rows)
    assert total > 0
    if not agreement:
        return f"{total} detections"
    shared, either = np.sum(agreement, 0)
    assert shared / either > 0.95, f"the masks' IoU is {shared / either}"
    return f"{total} detections, masks at IoU {shared / either:.3f}"


def check_oriented_nms(run, iou, agnostic):
    """On a head of a 1024-pixel image, from no candidates to more than the limit."""
    model = parse("g (float[1,20,21504] x) => (float[1,20,21504] y) { y = Identity(x) }")
    settings = [f"--set={each}" for each in ("classes=15", f"iou={iou}", f"class_agnostic={agnostic}")]
    result = Runner(onnx.load(run(model, "--recipe", "yolov8", *settings, "--set=layout=ultralytics")))
    counts, overflows = [], 0
    for seed, (objects, each) in enumerate([(0, 0), (1, 1), (20, 10), (100, 25), (250, 10), (600, 10), (10, 400)]):
        head = oriented_head(np.random.default_rng(seed), 21504, 15, objects, each)[None]
        options = dict(agnostic=agnostic, nc=15, rotated=True)
        expected = nms.non_max_suppression(torch.tensor(head), 0.25, iou, **options)[0].numpy()
        outputs = result({"x": head})
        rows = outputs["output0"][0][outputs["output0"][0, :, 4] > 0]
        overflows += outputs["overflow"].item()
        np.testing.assert_array_equal(rows, expected[: len(rows)] if outputs["overflow"] else expected)
        counts.append(len(rows))
    return f"{counts} detections, {overflows} with overflow"


def check_geometry(run, placement):
    """The letterboxed image and the mapping back, for many sizes of image."""
    canvas, rng = (96, 160), np.random.default_rng(0)
    model = parse("""g (float[1,3,96,160] x, float[9,4] b, float[9,5] o, float[9,4,3] k)
        => (float[1,3,96,160] canvas, float[9,4] boxes, float[9,5] oriented, float[9,4,3] keypoints)
        { canvas = Identity(x) boxes = Identity(b) oriented = Identity(o) keypoints = Identity(k) }""")
    onnx.helper.set_model_props(model, {"onnxcut.role.boxes": "boxes", "onnxcut.role.oriented": "boxes"})
    settings = ["input=x", "white=255", "keypoint_outputs=keypoints", f"placement={placement}"]
    result = Runner(onnx.load(run(model, "--recipe", "letterbox", *(f"--set={each}" for each in settings))))
    sizes = [canvas, (192, 320), (1080, 1920), (3, 320), (1, 1), *rng.integers(8, 700, (400, 2)).tolist()]
    worst = 0
    for size in sizes:
        image = rng.integers(0, 256, (*size, 3), np.uint8)
        given = {n: rng.uniform(-5, 170, s).astype("f") for n, s in dict(b=(9, 4), o=(9, 5), k=(9, 4, 3)).items()}
        outputs = result({"x": image[None], **given})
        if placement == "center":
            pixels = LetterBox(canvas)(image=image).transpose(2, 0, 1)
            expected = {
                "boxes": ops.scale_boxes(canvas, given["b"], size),
                "oriented": ops.scale_boxes(canvas, given["o"], size, xywh=True),
                "keypoints": ops.scale_coords(canvas, given["k"], size),
            }
        else:
            pixels, ratio = preproc(image, canvas)
            expected = {"boxes": given["b"] / ratio}
        worst = max(worst, np.abs(outputs["canvas"][0] - pixels).max())
        assert worst < 1, f"{size}: a pixel is off by {worst}"
        for name, value in expected.items():
            np.testing.assert_allclose(outputs[name], value, 1e-6, 1e-5, err_msg=f"{name} at {size}")
    return f"{len(sizes)} sizes, pixels within {worst:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--onnxcut", type=Path, default="build/onnxcut")
    parser.add_argument("exports", nargs="*", type=Path, help="of Ultralytics")
    args = parser.parse_args()
    torch.set_num_threads(1)
    checks = [(check_geometry, "center"), (check_geometry, "top_left")]
    checks += [(check_oriented_nms, *options) for options in ((0.7, False), (0.3, True))]
    checks += [(check, path) for path in args.exports for check in (check_predict, check_letterboxed)]
    failures = 0
    for check, *options in checks:
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcome = "ok, " + check(partial(apply, args.onnxcut, Path(folder)), *options)
            except (AssertionError, subprocess.CalledProcessError) as error:
                outcome, failures = f"FAILED: {error!r:.600}", failures + 1
        print(check.__name__, *options, outcome, flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
