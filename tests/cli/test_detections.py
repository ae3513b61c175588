"""Detections as sets, driving post-processing with synthetic heads, and verification before writing."""

import numpy as np
import onnx
import pytest
from harness import graphs
from onnx import helper, numpy_helper
from support import ROOT, parse

SELECT = """g (float[1,6,4] b, float[1,1,6] s) => (float[n,4] boxes, float[n] scores) {
    picked = NonMaxSuppression(b, s, limit, iou, least)
    rows = Gather<axis=1>(picked, two)
    all_boxes = Reshape(b, by_four)
    all_scores = Reshape(s, flat)
    boxes = Gather(all_boxes, rows)
    scores = Gather(all_scores, rows) }"""
BOXES = np.float32([[10 * i, 0, 10 * i + 5, 5] for i in range(6)]) + 1
SCORES = np.float32([0.9, 0.7, 0.7, 0.5, 0.5, 0.1])


def selector(limit=4, iou=0.5, least=0.3):
    numbers = {"limit": [limit], "iou": np.float32([iou]), "least": np.float32([least])}
    return parse(SELECT, two=np.int64(2), by_four=[-1, 4], flat=[-1], **numbers)


def expect(onnxcut, rows, status=0, padding=0, fill=0.0, model=None, **changed):
    np.savez(onnxcut.folder / "in.npz", b=BOXES[None], s=SCORES[None, None])
    outputs = {
        "boxes": np.pad(BOXES[rows], ((0, padding), (0, 0)), constant_values=fill),
        "scores": np.pad(SCORES[rows], (0, padding), constant_values=fill),
    }
    np.savez(onnxcut.folder / "out.npz", **outputs | changed)
    path = onnxcut.save(model or selector())
    return onnxcut("compare", path, "--data", "in.npz", "--expect", "out.npz", "--json", status=status).json


def test_order_and_ties_do_not_matter(onnxcut):
    assert expect(onnxcut, [0, 2, 1, 3])["detections"]["compared"] == 4
    assert "another order" in expect(onnxcut, [3, 2, 1, 0])["notes"][0]
    assert "same score" in expect(onnxcut, [0, 1, 2, 4])["notes"][0]


def test_padding_and_counts_are_understood(onnxcut):
    expect(onnxcut, [0, 1, 2, 3], padding=3)
    expect(onnxcut, [0, 1, 2, 3], padding=3, fill=-1, num_detections=np.int32([4]))
    expect(onnxcut, [0, 1, 2, 3], padding=3, fill=-1, status=1)
    for count in (3, 5, 9):
        expect(onnxcut, [0, 1, 2, 3], padding=3, num_detections=np.int32([count]), status=1)


def test_rows_must_stay_whole(onnxcut):
    assert expect(onnxcut, [0, 1, 2], status=1)["detections"]["missing"] == 1
    assert expect(onnxcut, [0, 1, 2, 3, 5], status=1)["detections"]["extra"] == 1
    expect(onnxcut, [0, 1, 1, 3], status=1)
    expect(onnxcut, [0, 1, 2, 3], boxes=BOXES[[1, 0, 2, 3]], status=1)
    moved = expect(onnxcut, [0, 1, 2, 3], boxes=BOXES[:4] + np.float32([[0], [0], [0], [0.5]]), status=1)
    assert [output["verdict"] for output in moved["outputs"]] == ["different", "identical"]


def test_two_empty_lists_prove_nothing(onnxcut):
    report = expect(onnxcut, [], model=selector(least=0.95), status=1)
    assert report["conclusion"].startswith("not verified") and report["detections"]["compared"] == 0
    never = onnxcut.save(selector(limit=0))
    assert "two empty lists prove nothing; give --data" in onnxcut.refuses(never, "--verify", status=1)


def test_rows_that_are_no_detections_keep_their_order(onnxcut):
    text = """g (float[40] x) => (float[n] y) {{
        keep = Greater(x, zero)  kept = Compress(x, keep)  y = Slice(kept, {}) }}"""
    numbers = {"zero": np.float32(0), "first": [0], "far": [99], "last": [-1], "back": [-99]}
    forward, backward = (
        onnxcut.save(parse(text.format(operands), **numbers), f"{i}.onnx")
        for i, operands in enumerate(("first, far", "last, back, first, last"))
    )
    assert "another order" in onnxcut("compare", forward, backward, status=1).stdout


DETECTORS = {
    "two stages": (ROOT / "examples/d2_mask_rcnn.onnx", ["max_detections=99", "max_proposals=999"]),
    "one stage": (ROOT / "tests/models/tv_retinanet.onnx", ["max_detections=299"]),
}


def after_output(model, name, op_type, constant, **attributes):
    for node in model.graph.node:
        node.input[:] = ["before" if value == name else value for value in node.input]
        node.output[:] = ["before" if value == name else value for value in node.output]
    model.graph.initializer.append(numpy_helper.from_array(np.asarray(constant), "planted"))
    model.graph.node.append(helper.make_node(op_type, ["before", "planted"], [name], **attributes))


def shift_iou(model, which, change):
    constants = {tensor.name: tensor for graph in graphs(model.graph) for tensor in graph.initializer}
    nms = [node for node in model.graph.node if node.op_type == "NonMaxSuppression"][which]
    moved = numpy_helper.to_array(constants[nms.input[3]]) + np.float32(change)
    model.graph.initializer.append(numpy_helper.from_array(moved, "planted"))
    nms.input[3] = "planted"


FAULTS = {
    "IoU up": lambda model: shift_iou(model, -1, 0.02),
    "IoU down": lambda model: shift_iou(model, -1, -0.02),
    "first IoU up": lambda model: shift_iou(model, 0, 0.02),
    "swapped coordinates": lambda model: after_output(model, "boxes", "Gather", [1, 0, 3, 2], axis=1),
    "label off by one": lambda model: after_output(model, "labels", "Add", np.int64(1)),
}


def one_too_small(onnxcut, path, capacity):
    """Without the `overflow` output that would report the lost row."""
    model = onnxcut.apply(path, "--static", "--no-verify", "--set", capacity)
    model.graph.output.remove(next(output for output in model.graph.output if output.name == "overflow"))
    return model


@pytest.mark.parametrize("name", DETECTORS)
def test_a_right_static_detector_passes_and_planted_faults_do_not(onnxcut, name):
    path, capacities = DETECTORS[name]
    check = onnxcut(path, "--static", "-o", "static.onnx", "--json").json["verification"]
    seen = check["details"][0]["comparison"]["detections"]
    assert check["verified"] and f"{seen['compared']} detections" in check["lines"][0]
    assert min(seen["runs_with_none"], seen["runs_with_some"], seen["runs_at_limit"]) > 0
    faulty = {capacity: one_too_small(onnxcut, path, capacity) for capacity in capacities}
    for fault, plant in FAULTS.items():
        plant(faulty.setdefault(fault, onnx.load(onnxcut.folder / "static.onnx")))
    for fault, model in faulty.items():
        report = onnxcut("compare", path, onnxcut.save(model), "--json", status=None).json
        assert report["verdict"] == "different" and "does not" not in report["conclusion"], fault
        culprits = [output["name"] for output in report["outputs"] if output["verdict"] == "different"]
        assert culprits == {"swapped coordinates": ["boxes"], "label off by one": ["labels"]}.get(fault, culprits)


def test_a_smaller_capacity_that_was_asked_for_is_no_fault(onnxcut):
    onnxcut.apply(selector(), "--static", "--set", "max_detections=2", "--json")
    check = onnxcut.last.json["verification"]
    assert check["verified"] and "only the first 2" in check["lines"][1]
    onnxcut.apply(selector(), "--static", "--set", "max_candidates=3", "--json")
    check = onnxcut.last.json["verification"]
    assert check["verified"] and check["details"][0]["comparison"]["detections"]["runs_overflowed"] > 0


def test_a_fault_before_the_heads_is_found_even_without_detections(onnxcut):
    text = """g (float[1,4,8,8] x) => (int64[n,3] picked) {
        [head] logits = Conv(x, w, bias)
        s = Sigmoid(logits)
        scores = Reshape(s, shape)
        picked = NonMaxSuppression(anchors, scores, limit, iou, iou) }"""
    corners = np.random.default_rng(0).uniform(0, 30, (1, 64, 2)).astype(np.float32)
    numbers = {"bias": np.float32([-40]), "shape": [1, 1, 64], "limit": [10], "iou": np.float32([0.4])}
    numbers["anchors"] = np.concatenate([corners, corners + 12], 2)
    right, wrong = (
        onnxcut.save(parse(text, w=np.full((1, 4, 1, 1), weight, np.float32), **numbers), f"{weight}.onnx")
        for weight in (1, 2)
    )
    assert onnxcut("compare", right, right, "--json").json["detections"]["runs_at_limit"] > 0
    assert onnxcut("compare", right, wrong, "--json", status=1).json["first_difference"]["node"] == "head"


def test_a_static_filter_that_keeps_a_tie_is_a_fault(onnxcut):
    text = "g (float[40] x) => (float[n] y) {{ keep = {}(x, least) y = Compress(x, keep) }}"
    strict, lax = (parse(text.format(op), least=np.float32(0.3)) for op in ("Greater", "GreaterOrEqual"))
    path = onnxcut.save(strict, "strict.onnx")
    for model, status in ((strict, 0), (lax, 1)):
        onnxcut.apply(model, "--static")
        assert ("exact tie" in onnxcut("compare", path, "result.onnx", status=status).stdout) == bool(status)


CHAIN = "g (float[n,4] x) => (float[n,4] y) { a = Sin(x) b = Identity(a) c = Exp(b) y = Neg(c) }"


def test_verification_is_off_unless_asked_for(onnxcut):
    path = onnxcut.save(CHAIN)
    assert onnxcut(path, "--json").json["verification"] is None
    assert "verified: 1 output compared" in onnxcut(path, "--verify", "--dim", "n=2").stdout
    np.save(onnxcut.folder / "mine.npy", np.ones((5, 4), np.float32))
    check = onnxcut(path, "--data", "mine.npy", "--json").json["verification"]
    assert check["details"][0]["comparison"]["samples"] == ["mine.npy"]
    assert "absent.npy" in onnxcut.refuses(path, "--data", "absent.npy", "--outputs", "c")


def test_a_cut_is_checked_against_the_inner_tensors(onnxcut):
    check = onnxcut(onnxcut.save(CHAIN), "--inputs", "a", "--outputs", "c", "--verify", "--json").json["verification"]
    assert check["verified"] and check["lines"][0] == "cut: compared, and the same as before: 'c'"


def test_a_step_that_changes_results_says_what_was_not_checked(onnxcut):
    model = parse("g (float[4] x) => (float[4] y, float[4] z) { y = Sin(x) z = Mul(x, k) }", k=np.float32(2))
    onnxcut.apply(model, "--verify", "--json", steps=[{"step": "set_constant", "tensor": "k", "value": 3}])
    check = onnxcut.last.json["verification"]
    assert check["details"][0]["not_checked"] == ["z"] and "the same as before: 'y'" in check["lines"][0]
