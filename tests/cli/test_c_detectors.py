"""The C of whole detectors against ONNX Runtime, under the sanitizers, and the example program."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import stand_in_heads
from generated_c import STRICT, call, split
from PIL import Image
from support import ROOT, parse, run, scene_feeds

COUNT = "num_detections"
SAMPLES = [
    ROOT / "examples/d2_mask_rcnn.onnx",
    *(ROOT / f"tests/models/{name}.onnx" for name in ("tv_fcos", "tv_mask_rcnn")),
]


def random_heads(parts, seed, shift, special=()):
    """Logits in halves, so that many tie. Whole cells become special, since ONNX leaves open the maximum of a NaN and
    a number."""
    rng, heads = np.random.default_rng(seed), {}
    for port in parts.parts[-1]["inputs"]:
        head = rng.integers(-6, 7, port["shape"]) / 2 + (0 if "box" in port["name"] else shift)
        cells = (1, 1, *port["shape"][2:])
        for number in special:
            head = np.where(rng.random(cells) < 0.08, number, head)
        heads[port["name"]] = head.astype(np.float32)
    return heads


def counts_of(results):
    return [int(outputs[COUNT].item()) for outputs in results]


@pytest.mark.parametrize("family", ["yolov8", "yolov5"])
@pytest.mark.parametrize("settings", ["", "best_class_only=false", "class_agnostic=true", "max_candidates=40"])
def test_nms_from_none_to_full_capacity(onnxcut, family, settings):
    flags = [f"--set={setting}" for setting in ("max_detections=12", "iou=0.61", "score=0.26", *settings.split())]
    parts = split(onnxcut, getattr(stand_in_heads, family)(), "--recipe", family, *flags, "--emit", "c", "--no-verify")
    runs = [
        random_heads(parts, seed, shift, special)
        for seed, shift in enumerate((-9, -4, -3, -2.5, -2, 0, 2))
        for special in ((), (np.inf, -np.inf), (np.nan,))
    ]
    runs.append(random_heads(parts, 9, -9))
    for head in runs[-1].values():
        head[:, :2, 1, 1] = 3
    counts = counts_of(parts.assert_c_equals_onnx(1, runs, 1e-4))
    assert 0 in counts and 12 in counts and any(0 < count < 12 for count in counts)


@pytest.mark.parametrize(("dtype", "layout"), [("int8", "nchw"), ("uint8", "NHWC"), ("float32", "nhwc")])
@pytest.mark.parametrize("family", ["yolov8", "rcnn"])
def test_the_chips_outputs_as_they_come(onnxcut, family, dtype, layout):
    flags = ["--emit", "c", "--chip-type", dtype, "--chip-layout", layout, "--no-verify"]
    if family == "rcnn":
        parts = split(onnxcut, SAMPLES[0], *flags, "--set", "max_proposals=50")
        heads = parts.run_onnx(0, scene_feeds(onnx.load(SAMPLES[0])))
    else:
        parts = split(onnxcut, stand_in_heads.yolov8(), "--recipe", "yolov8", *flags)
        heads = random_heads(parts, 0, -2)
    raw = {}
    for name, head in heads.items():
        raw[name] = head
        if dtype != "float32":
            scale = np.float32(np.ptp(head) / 255)
            zero_point = int(np.iinfo(dtype).min - np.round(head.min() / scale))
            raw[name] = np.clip(np.round(head / scale) + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
            raw |= {(name, "scale"): scale, (name, "zero_point"): zero_point}
            heads[name] = (raw[name] - zero_point).astype(np.float32) * scale
        if layout.lower() == "nhwc":
            raw[name] = raw[name].transpose(0, 2, 3, 1)
    (outputs,) = parts.assert_c_equals_onnx(1, [heads], 1e-3, given_to_c=[raw])
    assert all(np.any(output) for output in outputs.values())


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_sample_detectors(onnxcut, path):
    feeds = scene_feeds(onnx.load(path))
    shape = ",".join(map(str, feeds["image"].shape))
    parts = split(onnxcut, path, "--input-shape", shape, "--emit", "c", "--no-verify")
    tensors, actual = parts.run(feeds), parts.run(feeds, as_c=True)
    assert tensors[COUNT].item() > 3
    # Between the parts, proposals whose scores differ by rounding alone may swap places.
    for port in parts.manifest["outputs"]:
        np.testing.assert_allclose(actual[port["name"]], tensors[port["name"]], 1e-3, 1e-3, strict=True)
    for number, part in enumerate(parts.parts):
        if part["kind"] == "host":
            heads = [port["name"] for port in parts.parts[number - 1]["outputs"]]
            empty = tensors | {name: np.full_like(tensors[name], -20) for name in heads}
            parts.assert_c_equals_onnx(number, [empty], 1e-3)
            # The order of NaN is open in ONNX, so here the sanitizers alone judge.
            rng = np.random.default_rng(number)
            special = rng.choice(np.float32([np.nan, np.inf, -np.inf, 3e38]), 1009)
            damaged = {name: tensors[name].copy() for name in heads}
            for head in damaged.values():
                head.flat[rng.integers(0, head.size, head.size // 20)] = special
            (outputs,) = parts.run_c(number, [tensors | damaged])
            assert 0 <= outputs.get(COUNT, tensors[COUNT]).item() <= len(tensors["scores"])
    call(["g++", "-x", "c++", "-fsyntax-only", *STRICT, *parts.manifest["c_sources"]], parts.folder)


def test_the_code_needs_only_libm_and_has_no_state(onnxcut):
    parts = split(onnxcut, stand_in_heads.yolov8(), "--recipe", "yolov8", "--emit", "c", "--no-verify")
    call(
        ["gcc", "-std=c99", "-O2", "-fno-stack-protector", "-c", *parts.manifest["c_sources"], "-o", "host.o"],
        parts.folder,
    )
    nm = call(["gcc", "-print-prog-name=nm"], parts.folder).decode().strip()
    symbols = [line.split()[-2:] for line in call([nm, "host.o"], parts.folder).decode().splitlines()]
    assert {name for kind, name in symbols if kind == "U"} <= {"expf", "memset", "memcpy", "_GLOBAL_OFFSET_TABLE_"}
    assert [name for kind, name in symbols if kind not in "Utr"] == ["model_part1"]


def test_names_stay_text(onnxcut):
    names = [
        "*/ abort(); /*",
        "??/",
        "a *\\\n/ b",
        "c *??/\r/ d",
        "int",
        "a.b",
        "a b",
        "9\n#error",
        "größe",
        "size_t",
        "linux",
        "in",
        "s",
        "pool_box",
    ]
    model = parse("g (float[4] x) => (float[2] y) <int64[1] k = {2}> { y, i = TopK(x, k) }")
    for number, name in enumerate(names):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([number, 1]), f"{name} c"))
        model.graph.node.append(onnx.helper.make_node("Add", ["y", f"{name} c"], [name]))
        model.graph.output.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]))
    parts = split(onnxcut, model, "--emit", "C", name='3 "math" *.ONNX')
    parts.assert_c_equals_onnx(0, [{"x": np.float32([1, 4, 2, 3])}])
    call(["g++", "-std=gnu++20", "-x", "c++", "-fsyntax-only", *STRICT, *parts.manifest["c_sources"]], parts.folder)


def test_the_example_program(onnxcut):
    path = ROOT / "tests/models/tv_retinanet.onnx"
    feeds = scene_feeds(onnx.load(path))
    Image.fromarray(np.uint8(np.round(feeds["image"][0].transpose(1, 2, 0) * 255))).save(onnxcut.folder / "scene.ppm")
    shutil.copy(path, onnxcut.folder / "detector.onnx")
    onnxcut("split", "detector.onnx", "--emit", "c", "--no-verify", "-o", "parts")
    prefix = Path(sys.prefix)
    runtime = [f"-isystem{prefix}/include/onnxruntime/core/session", "-lonnxruntime", "-lm"]
    sources = [ROOT / "examples/detect.c", "parts/detector_host.c"]
    call(["gcc", "-std=c99", *STRICT, "-Iparts", *sources, *runtime, "-o", "detect"], onnxcut.folder)
    lines = call(["./detect", "parts/detector.0.network.onnx", "scene.ppm"], onnxcut.folder).decode().splitlines()
    printed = np.float32([re.findall(r"[\d.]+", line) for line in lines])
    expected = run(onnx.load(path), feeds)
    assert len(printed) > 3
    np.testing.assert_allclose(
        printed, np.column_stack([expected[name] for name in ("labels", "scores", "boxes")]), atol=0.06
    )
