"""The recipes in examples/ do what they say."""

import numpy as np
import onnx
import pytest
from support import ROOT, assert_same_results, op_counts, random_feeds, run, scene_feeds, toy_model

EXAMPLES = ROOT / "examples"
DETECTOR = EXAMPLES / "d2_mask_rcnn.onnx"


@pytest.fixture(scope="module")
def original():
    model = onnx.load(DETECTOR)
    feeds = scene_feeds(model)
    return feeds, run(model, feeds)


def test_replace_tail(onnxcut, original):
    feeds, expected = original
    result = onnxcut.apply(DETECTOR, "--recipe", EXAMPLES / "replace_tail.json")
    assert op_counts(result)["If"] == 1  # that of the proposals
    actual = run(result, feeds)
    order = np.argsort(-actual["scores"], kind="stable")
    assert len(order) >= 3
    for name, value in actual.items():
        np.testing.assert_allclose(value[order], expected[name], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("flags", [[], ["--static", "--no-verify"]], ids=["exported", "static"])
def test_nms_threshold(onnxcut, original, flags):
    feeds, expected = original
    onnxcut(DETECTOR, *flags, "-o", "finished.onnx")

    def count(iou):
        result = onnxcut.apply(
            onnxcut.folder / "finished.onnx", "--recipe", EXAMPLES / "nms_threshold.json", "--set", f"iou={iou}"
        )
        return np.count_nonzero(run(result, feeds)["scores"])

    assert count(0.5) == len(expected["scores"]) < count(0.95)


def test_camera_input(onnxcut):
    result = onnxcut.apply(toy_model(), "--recipe", EXAMPLES / "camera_input.json")
    frame = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), dtype=np.uint8)
    image = ((frame[..., ::-1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)
    for name, value in run(toy_model(), {"image": image.astype(np.float32)}).items():
        np.testing.assert_allclose(run(result, {"image": frame})[name], value, atol=1e-4)


def test_mend_contrast(onnxcut):
    right = toy_model()
    right.graph.node[0].attribute[0].ints[:] = [2, 3]
    feeds = {"image": random_feeds(right, 0)["image"] + np.float32([0, 1, 2]).reshape(3, 1, 1)}
    assert_same_results(right, onnxcut.apply(toy_model(), "--recipe", EXAMPLES / "mend_contrast.json"), feeds, 1e-4)
    with pytest.raises(AssertionError):
        assert_same_results(right, toy_model(), feeds, 1e-4)
    assert "has axes = [2, 3], where the pattern has [1, 2, 3]" in onnxcut.refuses(
        right, "--recipe", EXAMPLES / "mend_contrast.json", status=1
    )


def test_split_for_an_npu(onnxcut, original):
    feeds, expected = original
    onnxcut("split", DETECTOR, "--at", "re:rpn_head/(objectness_logits|anchor_deltas).*Conv", "-o", ".")
    head, tail = (onnxcut.folder / f"d2_mask_rcnn.{part}.onnx" for part in ("head", "tail"))
    onnxcut(head, "--recipe", EXAMPLES / "npu_check.json", "--dry-run")
    assert "NonZero" in onnxcut.refuses(tail, "--recipe", EXAMPLES / "npu_check.json", status=1)
    actual = run(onnx.load(tail), run(onnx.load(head), feeds))
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=1e-3, atol=1e-3)
