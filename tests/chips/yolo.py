"""Judges the parts of an Ultralytics export against the whole model: detections, masks and keypoints."""

import argparse
import shlex
from pathlib import Path

import chips
import numpy as np
import onnx
from harness import Failure, Runner, Tensors
from scenes import scene

TEST_SEEDS, CALIBRATION_SEEDS = range(40), range(100, 112)
MIN_SCORE = 0.25  # The recipe's.


def image_feeds(size: list[int], seed: int) -> Tensors:
    image = scene(np.random.default_rng(seed), *size, seed % 8).image
    return {"images": image[None].astype(np.float32) / 255}


def detections(outputs: Tensors) -> Tensors:
    """From the recipe's outputs, or from an end-to-end head's rows. `extras` holds mask coefficients or keypoints."""
    if "num_detections" in outputs:
        columns = [outputs["boxes"], outputs["scores"][..., None], outputs["labels"][..., None]]
        columns += [outputs[name] for name in ("mask_coefficients", "keypoints") if name in outputs]
        rows = np.concatenate(columns, -1)[0, : outputs["num_detections"].item()]
    else:
        rows = outputs["output0"][0, outputs["output0"][0, :, 4] > MIN_SCORE]
    found = {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5], "extras": rows[:, 6:]}
    prototypes = outputs.get("mask_prototypes", outputs.get("output1"))
    return found if prototypes is None else found | {"prototypes": prototypes[0]}


def extra_errors(expected: Tensors, actual: Tensors) -> list[float]:
    """For each confident detection that is found again: its keypoints' mean error in pixels, or the share of its mask's
    pixels that differ."""
    close = chips.overlaps(expected["boxes"], actual["boxes"]) * (expected["labels"][:, None] == actual["labels"])
    errors = []
    for row in np.flatnonzero((expected["scores"] >= 0.5) & (close.max(1, initial=0) >= 0.5)):
        ours, theirs = expected["extras"][row], actual["extras"][close[row].argmax()]
        if "prototypes" in expected:
            masks = np.tensordot(ours, expected["prototypes"], 1), np.tensordot(theirs, actual["prototypes"], 1)
            errors.append(np.mean((masks[0] > 0) != (masks[1] > 0)))
        elif len(ours):
            errors.append(abs(ours - theirs).reshape(-1, 3)[:, :2].mean())
    return errors


def require_equal(expected: Tensors, actual: Tensors) -> None:
    for name, value in expected.items():
        if value.shape != actual[name].shape or not np.allclose(actual[name], value, rtol=1e-4, atol=1e-3):
            raise Failure(f"{name} differ")


def judge(request: argparse.Namespace, source: Path, folder: Path) -> str:
    """Takes what chips.judge takes."""
    whole = onnx.load(source)
    size = [dim.dim_value for dim in whole.graph.input[0].type.tensor_type.shape.dim[2:]]
    words = [word.replace("{in}", str(source)).replace("{out}", str(folder)) for word in shlex.split(request.template)]
    recipe = [] if any(node.op_type == "TopK" for node in whole.graph.node) else ["--recipe", "yolov8"]
    chips.call([*words, *recipe])
    if recipe:
        chips.call([words[0], str(source), "-o", str(folder / "whole.onnx"), "--no-simplify", *recipe])
        whole = onnx.load(folder / "whole.onnx")
    run_parts = chips.pipeline(
        folder, request.runtime, request.c, [image_feeds(size, seed) for seed in CALIBRATION_SEEDS]
    )
    run_whole, counts, errors = Runner(whole), np.zeros(3, int), []
    for seed in TEST_SEEDS:
        expected, actual = (detections(run(image_feeds(size, seed))) for run in (run_whole, run_parts))
        if "int8" not in request.runtime:
            require_equal(expected, actual)
        counts += chips.tally(expected, actual)
        errors += extra_errors(expected, actual)
    total, found, false = counts
    line, passes = f"{found} of {total} found, {false} false", total > 0 and max(total - found, false) <= 0.1 * total
    if errors and "int8" in request.runtime:
        # The median, since rounding may hand an object to the next anchor, whose untrained extras are unrelated.
        error, has_masks = np.median(errors), "prototypes" in expected
        line += f"; masks {error:.1%}" if has_masks else f"; keypoints {error:.1f} px"
        passes &= error < (0.1 if has_masks else 2)
    if not passes:
        raise Failure(line)
    return line
