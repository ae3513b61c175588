"""Later runs on a model that was written for a target."""

import json

import pytest
from support import ROOT, op_types

TRUNCATE = "g (float[1,8] x) => (float[1,8] y) { a = Abs(x) i = Cast<to=6>(a) y = Cast<to=1>(i) }"
SUMMARY_OF_LOSS = "is not right for it now"


def unsupported(onnxcut, model, target):
    return "in the target" in onnxcut("inspect", onnxcut.save(model), "--target", target, status=None).stdout


def record(model):
    return next((json.loads(entry.value) for entry in model.metadata_props if entry.key == "onnxcut.target"), None)


@pytest.mark.parametrize(
    "flags, steps",
    [
        ([], None),
        (["--static"], None),
        (["--outputs", "y"], None),
        ([], [{"step": "set_metadata", "entries": {"a": "b"}}]),
    ],
)
def test_a_later_run_keeps_the_workarounds(onnxcut, flags, steps):
    written = onnxcut.apply(TRUNCATE, "--target", "qnn")
    result = onnxcut.apply(written, *flags, steps=steps)
    assert "Not simplified" in onnxcut.last.stdout and SUMMARY_OF_LOSS not in onnxcut.last.stdout
    assert op_types(result) == ["Abs", "Cast", "Max", "Cast"]
    assert record(result)["name"] == "qnn"


@pytest.mark.parametrize("target", ["tflite", "npu"])
def test_a_detector_stays_as_it_was_written(onnxcut, target):
    written = onnxcut.apply(ROOT / "examples/d2_mask_rcnn.onnx", "--target", target, "--no-verify")
    for flags in ([], ["--static", "--no-verify"]):
        assert op_types(onnxcut.apply(written, *flags)) == op_types(written)
        assert SUMMARY_OF_LOSS not in onnxcut.last.stdout


def test_the_same_target_again_changes_nothing(onnxcut):
    written = onnxcut.apply(TRUNCATE, "--target", "qnn")
    again = onnxcut.apply(written, "--target", "qnn")
    assert op_types(again) == op_types(written) and again.metadata_props == written.metadata_props
    assert "no longer" not in onnxcut.last.stdout


def test_another_target_takes_over(onnxcut):
    result = onnxcut.apply(onnxcut.apply(TRUNCATE, "--target", "qnn"), "--target", "openvino")
    assert "no longer for 'qnn'" in onnxcut.last.stdout
    assert "Max" not in op_types(result) and record(result)["name"] == "openvino"


def test_simplifying_on_request_says_what_is_lost(onnxcut):
    result = onnxcut.apply(onnxcut.apply(TRUNCATE, "--target", "qnn"), "--recipe", "simplify")
    assert SUMMARY_OF_LOSS in onnxcut.last.stdout and "Cast node" in onnxcut.last.stdout
    assert unsupported(onnxcut, result, "qnn") and record(result) is None


def test_a_target_file_is_not_needed_again(onnxcut):
    files = {"base.json": {"extends": "qnn", "types": ["float32", "int32"]}, "chip.json": {"extends": "base.json"}}
    for name, definition in files.items():
        (onnxcut.folder / name).write_text(json.dumps(definition))
    written = onnxcut.apply(TRUNCATE, "--target", "chip.json")
    for name in files:
        (onnxcut.folder / name).unlink()
    assert "Max" in op_types(onnxcut.apply(written))
    onnxcut.apply(written, "--recipe", "set_output_type", "--set", "type=float16")
    assert f"'chip', but {SUMMARY_OF_LOSS}" in onnxcut.last.stdout and "no float16" in onnxcut.last.stdout


@pytest.mark.parametrize("damage", ["{", "[]", '{"definitions": ["chip.json"]}', '{"definitions": [{"ops": 1}]}'])
def test_a_damaged_record_stops_no_run(onnxcut, damage):
    written = onnxcut.apply(TRUNCATE, "--target", "qnn")
    written.metadata_props[0].value = damage
    assert "Max" in op_types(onnxcut.apply(written))
    assert "may not be right for its target" in onnxcut.last.stdout
