"""The recipe `yolo` tells the families apart, and the layout `ultralytics` has the metadata that `predict` reads."""

import ast

import numpy as np
import onnx
import pytest
from stand_in_heads import CLASSES, CORNERS, ORIENTED, SELECTED, yolov5, yolov8, yolox
from support import op_types, parse, run, shapes
from test_family_recipes import YOLOV8, from_zoo, noise

OBB = yolov8(ORIENTED, "output0 = Concat<axis=1>(pixels, probabilities, angle)")
END_TO_END = yolov8(CORNERS, SELECTED)
STRIDES = ["--set", "strides=4,8"]
FAMILIES = {
    "yolov5": (yolov5(), "yolov5", []),
    "yolov8": (yolov8(), "yolov8", []),
    "obb": (OBB, "yolov8", []),
    "yolox": (yolox(), "yolox", STRIDES),
    "decoded yolox": (yolox(decodes=True), "yolox", []),
}


def metadata_of(model):
    return {entry.key: entry.value for entry in model.metadata_props}


def with_metadata(model, **entries):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.helper.set_model_props(copy, entries)
    return copy


@pytest.mark.parametrize("preparation", ["--no-simplify", "--recipe=simplify", "--recipe=float16"])
@pytest.mark.parametrize("name", FAMILIES)
def test_it_does_what_the_familys_recipe_does(onnxcut, name, preparation):
    model, recipe, flags = FAMILIES[name]
    model = onnxcut.apply(model, preparation, "--no-verify")
    result = onnxcut.apply(model, "--recipe", "yolo", *flags)
    assert result == onnxcut.apply(model, "--recipe", recipe, *flags)
    assert run(result, noise(model))["num_detections"] > 0


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("yolov5n", "yolov5"),
        ("yolov8n_seg", "yolov8"),
        ("yolov8n_obb", "yolov8"),
        ("yolo26n_obb", "yolov8"),
        ("yolo26n_obb_end_to_end", "end_to_end"),
        ("yolox_nano", "yolox"),
        ("yolox_nano_decoded", "yolox"),
    ],
)
def test_real_exports_need_no_metadata(onnxcut, name, family):
    result = onnxcut.apply(with_metadata(from_zoo(f"heads/{name}")[0]), "--recipe", "yolo")
    assert metadata_of(result)["onnxcut.family"] == family
    assert shapes(result.graph.output)["boxes"] == [1, 300, 5 if "obb" in name else 4]


def test_a_transposed_yolov8_is_not_taken_for_a_yolov5(onnxcut):
    model = yolov8(ending="all = Concat<axis=1>(pixels, probabilities) output0 = Transpose<perm=[0,2,1]>(all)")
    expected = run(onnxcut.apply(yolov8(), "--recipe", "yolov8"), noise(model))
    np.testing.assert_equal(run(onnxcut.apply(model, "--recipe", "yolo"), noise(model)), expected)


@pytest.mark.parametrize("rows", [5, 300])
def test_an_end_to_end_head_is_only_filtered(onnxcut, rows):
    head = run(END_TO_END, noise(END_TO_END))["output0"][0]
    flags = ["--set", f"score={head[11:13, 4].mean()}", "--set", f"max_detections={rows}", "--set", "iou=0"]
    result = onnxcut.apply(END_TO_END, "--recipe", "yolo", *flags)
    assert "NonMaxSuppression" not in op_types(result) and "'iou_threshold' has no effect" in onnxcut.last.stdout
    outputs, count = run(result, noise(END_TO_END)), min(rows, 12)
    assert outputs["num_detections"] == [count]
    table = np.column_stack([outputs[name][0] for name in ("boxes", "scores", "labels")])
    np.testing.assert_allclose(table, np.pad(head[:count], [(0, rows - count), (0, 0)]), 1e-5, 1e-4)


def test_the_metadata_tells_what_the_graph_does_not(onnxcut):
    result = onnxcut.apply(with_metadata(parse(YOLOV8[None]), task="detect"), "--recipe", "yolo")
    assert metadata_of(result)["onnxcut.family"] == "yolov8"


@pytest.mark.parametrize(
    "model",
    [
        parse(YOLOV8[None]),
        with_metadata(parse(YOLOV8[None]), task="classify"),
        with_metadata(parse(YOLOV8[None]), task="detect", head="RTDETRDecoder"),
        yolov8(CORNERS),
        with_metadata(yolov8(CORNERS), task="detect"),
        yolov8(ending=SELECTED),
    ],
    ids=["a shape alone", "another task", "RT-DETR", "corners", "corners and metadata", "selected centres"],
)
def test_it_asks_where_it_cannot_tell(onnxcut, model):
    assert "--set family=" in onnxcut.refuses(model, "--recipe", "yolo", status=1)


def test_a_further_channel_of_upright_boxes_is_no_angle(onnxcut):
    model = yolov8(ending="z = ReduceMean<axes=[1]>(logits) output0 = Concat<axis=1>(pixels, probabilities, z)")
    assert "do not seem to be oriented" in onnxcut.refuses(model, "--recipe", "yolo", status=1)


def test_a_second_run_is_refused(onnxcut):
    assert "already" in onnxcut.refuses(onnxcut.apply(OBB, "--recipe", "yolo"), "--recipe", "yolo", status=1)


def test_a_named_family_is_believed_unless_the_graph_contradicts_it(onnxcut):
    named = onnxcut.apply(YOLOV8[None], "--recipe", "yolo", "--set", "family=yolov8")
    assert named == onnxcut.apply(YOLOV8[None], "--recipe", "yolov8")
    assert "no detections" in onnxcut.refuses(yolov5(), "--recipe", "yolo", "--set", "family=end_to_end", status=1)
    assert "selected" in onnxcut.refuses(END_TO_END, "--recipe", "yolo", "--set", "family=yolov5", status=1)


def test_the_metadata_for_predict_follows_the_model(onnxcut):
    stale = dict(task="detect", batch="4", imgsz="[640, 640]", args="{'nms': False, 'dynamic': True}", end2end="False")
    flags = ["--recipe", "yolo", "--set", "layout=ultralytics"]
    for model, task in ((with_metadata(yolov8(), **stale), "detect"), (yolov5(), "detect"), (OBB, "obb")):
        entries = metadata_of(onnxcut.apply(model, *flags))
        assert [entries[key] for key in ("task", "end2end", "batch", "imgsz")] == [task, "True", "1", "[32, 32]"]
        assert ast.literal_eval(entries["args"])["dynamic"] is False
    assert len(ast.literal_eval(entries["names"])) == CLASSES
    assert "task" not in metadata_of(onnxcut.apply(yolox(decodes=True), *flags))  # `predict` would feed it wrongly
