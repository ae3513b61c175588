"""Converts detectors with the real converters, and compares their detections with the originals' in ONNX Runtime.

Prints a Markdown table. A model without NMS is taken for a raw YOLOv8. One with NMS whose input is not named "image" is
judged as by the acceptance script exports.py, which must then be on the search path.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
from converters import CONVERTERS, Run
from detections import COUNT, OBJECT_COUNTS, OVERFLOW, differing_rows, input_shape, picture, without_padding
from harness import Failure, Runner, Tensors, brief, operators, run_tool
from nms_reference import detect_yolov8

MOST_TIME = 3.0
SEEDS = 2 * len(OBJECT_COUNTS)  # the last images are the crowded ones


def time_ratio(run: Callable[[], object], reference: Callable[[], object]) -> float:
    """In processor time, with alternating runs, which other work on the machine disturbs least."""

    def seconds(action: Callable[[], object]) -> float:
        start = time.process_time()
        action()
        return time.process_time() - start

    return statistics.median(seconds(run) / seconds(reference) for _ in range(9))


def yolo_detections(outputs: Tensors) -> Tensors:
    (head,) = next(iter(outputs.values()))
    found = detect_yolov8(head, len(head) - 4)
    return {
        "boxes": np.array([one.box for one in found]).reshape(-1, 4),
        "scores": np.array([one.score for one in found]),
        "labels": np.array([one.label for one in found]),
    }


def padded_detections(outputs: Tensors, batched: bool) -> Tensors:
    if np.any(outputs.pop(OVERFLOW, False)):
        raise Failure("a capacity overflowed")
    return without_padding({name: value[0] if batched and name != COUNT else value for name, value in outputs.items()})


def compare(expect: Run, expect_unoptimised: Run, actual: Run, images: list[Tensors]) -> str:
    """As in the judge, rounding may move two boxes of one image across a threshold.

    An image has no right answer if ONNX Runtime itself gives two, as where hundreds of scores round to nearly 1.
    """
    total, undecided, differences = 0, 0, []
    for feeds in images:
        expected = expect(feeds)
        rows = differing_rows(expected, actual(feeds))
        if rows > 2 and differing_rows(expected, expect_unoptimised(feeds)) > 2:
            undecided += 1
            continue
        total += len(expected["scores"])
        differences += [rows] * (rows > 0)
    if len(differences) > 1 or any(rows > 2 for rows in differences):
        raise Failure(f"wrong on {len(differences)} of {len(images)} images")
    if total == 0:
        raise Failure("nothing was compared")
    return f"same {total} detections" + f" ({undecided} of {len(images)} images left out)" * (undecided > 0)


def compare_export(original: onnx.ModelProto, actual: Run, image_count: int) -> tuple[str, Tensors]:
    """For outputs of any names, and weights that need other images. Also returns a crowded image."""
    from exports import agree, feeds_for

    expect, images = Runner(original), [feeds_for(original, {}, None, seed) for seed in range(image_count)]
    if (wrong := sum(not agree(expect(feeds), actual(feeds)) for feeds in images)) > 1:
        raise Failure(f"wrong on {wrong} of {image_count} images")
    return f"same on {image_count - wrong} of {image_count} images", feeds_for(original, {}, None, 6)


def attempt(source: Path, converter: str, onnxcut: Path | None, image_count: int, timed: bool) -> str:
    """One cell of the table. Without `onnxcut`, the original itself is converted."""
    original = onnx.load(source)
    name, shape = original.graph.input[0].name, input_shape(original)
    is_yolo = all(node.op_type != "NonMaxSuppression" for node in operators(original))
    images = [{name: picture(shape, seed)["image"]} for seed in range(SEEDS - image_count, SEEDS)]
    reference = Runner(original, optimise=True)
    read: Callable[[Tensors], Tensors] = yolo_detections if is_yolo else dict
    read_converted = partial(padded_detections, batched=is_yolo) if onnxcut else read
    target, convert = CONVERTERS[converter]

    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        if onnxcut:
            flags = ["--target", target, "--input-shape", f"{name}:{','.join(map(str, shape))}", "--no-verify"]
            run_tool(f"'{onnxcut}' {{in}} -o {{out}}", source, prepared, *flags, *["--recipe", "yolov8"] * is_yolo)
        else:
            for dim, size in zip(original.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
                dim.dim_value = size
            onnx.save(original, prepared)
        converted = convert(prepared, Path(folder, "converted"))
    if is_yolo or name == "image":
        verdict = compare(
            lambda x: read(reference(x)),
            lambda x: read(Runner(original)(x)),
            lambda x: read_converted(converted(x)),
            images,
        )
        crowded = {name: picture(shape, OBJECT_COUNTS.index(80))["image"]}
    else:
        verdict, crowded = compare_export(original, converted, image_count)

    # Each runtime gets the image in its own layout, so that NumPy's copy is not timed.
    own_layout = {name: np.moveaxis(crowded[name], 1, -1).copy()} if target == "tflite" else crowded
    ratio = time_ratio(partial(converted, own_layout), partial(reference, crowded))
    if onnxcut and timed and ratio > MOST_TIME:
        raise Failure(f"takes {ratio:.1f}x the original's time")
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return f"{verdict}, {ratio:.2f}x" + f", {peak / 2**20:.1f} GB" * (peak > 2**21)


def cell(*arguments: object) -> tuple[bool, str]:
    """In a process of its own, since a runtime may crash on a model that it cannot handle."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return True, pool.submit(attempt, *arguments).result()  # type: ignore[arg-type]
        except BrokenProcessPool:
            return False, "crashes"
        except (Failure, RuntimeError, ValueError) as error:
            return False, brief(error).replace("|", "/")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--onnxcut", type=Path, default=Path("build/onnxcut"))
    parser.add_argument("--converters", default="litert,openvino", help=f"some of {','.join(CONVERTERS)}")
    parser.add_argument("--images", type=int, default=SEEDS, choices=range(1, SEEDS + 1), metavar="N")
    parser.add_argument("--without", action="store_true", help="also convert each original as it is")
    parser.add_argument("--untimed", action="store_true", help=f"do not fail above {MOST_TIME}x the original's time")
    parser.add_argument("models", type=Path, nargs="+")
    args = parser.parse_args()
    columns = [(name, cut) for name in args.converters.split(",") for cut in [False] * args.without + [True]]

    print(", ".join(f"{name} {version(name)}" for name in ("onnx2tf", "ai-edge-litert", "openvino", "onnxruntime")))
    print("\n| Model |", *(f"{name} {'with' if cut else 'without'} onnxcut |" for name, cut in columns))
    print("| --- " * (len(columns) + 1) + "|")
    failures = 0
    for source in args.models:
        row = []
        for name, cut in columns:
            passed, text = cell(source, name, args.onnxcut.absolute() if cut else None, args.images, not args.untimed)
            failures += cut and not passed
            row.append(f"FAILED: {text}" if cut and not passed else text)
        print(f"| `{source.stem}` |", *(f"{text} |" for text in row), flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
