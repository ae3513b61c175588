"""Runs detectors with a symbolic batch on 1, 3 and 8 images: batches.py ONNXCUT TARGET MODEL...

Each image must get the rows that it gets alone. The targets `onnxruntime` and `openvino` run in their own runtimes, and
print the time for each image over that of a batch of 1. `tensorrt-rtx` builds an engine, and runs in ONNX Runtime.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from detections import input_shape, picture
from harness import Failure, Runner, Tensors, report
from whole import build_with_rtx

Run = Callable[[Tensors], Tensors]


def in_openvino(path: Path) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or importing reports to Intel
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.Core().compile_model(path, "CPU", options)
    names = [output.name for output in onnx.load(path).graph.output]
    return lambda feeds: dict(zip(names, compiled(feeds).to_tuple(), strict=True))


def convert(onnxcut: str, source: Path, target: str, folder: Path) -> Path:
    """An export for one image is made static first, and then freed of its batch size."""

    def run(model: Path, name: str, *flags: str) -> Path:
        done = subprocess.run([onnxcut, model, "-o", folder / name, *flags], capture_output=True, text=True)
        if done.returncode:
            raise Failure(done.stderr)
        return folder / name

    original = onnx.load(source)
    dims = original.graph.input[0].type.tensor_type.shape.dim
    if len(dims) == 3:
        source = run(source, "one.onnx", "--recipe", "detectron2", "--set", "batch_axis=true", "--no-verify")
    elif dims[0].dim_value:
        shape = [] if dims[2].dim_value else ["--input-shape", ",".join(map(str, input_shape(original)))]
        source = run(source, "one.onnx", *shape, "--static", "--no-verify")
    if dims[0].dim_value:
        source = run(source, "any.onnx", "--recipe", "set_batch", "--set", "size=batch")
    return run(source, "result.onnx", "--target", target)


def images(model: onnx.ModelProto, scale: float, count: int) -> np.ndarray:
    sizes = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim[1:]]
    planes = [3, *sizes[:2]] if sizes[2] == 3 else sizes
    stack = np.stack([picture(planes, seed)["image"] * scale for seed in range(3, 3 + count)])
    return np.ascontiguousarray(stack.transpose(0, 2, 3, 1) if sizes[2] == 3 else stack)


def rows_of(results: Tensors, image: int, batch: int) -> Tensors:
    """Of one list for all images, which starts with the image's number, that image's rows without the number."""
    rows = next(iter(results.values()))
    if len(rows) != batch:
        rows = rows[: results["num_detections"][0]]
        return {"rows": rows[rows[:, 0] == image, 1:]}
    return {name: value[image] for name, value in results.items()}


def agree(expected: Tensors, actual: Tensors) -> bool:
    """Rounding may swap rows that nearly tie."""
    return all(
        value.shape == actual[name].shape
        and np.allclose(np.sort(value, None), np.sort(actual[name], None), rtol=1e-3, atol=2e-2)
        for name, value in expected.items()
    )


def seconds(run: Run, feeds: list[Tensors]) -> float:
    def once() -> float:
        start = time.process_time()
        for each in feeds:
            run(each)
        return time.process_time() - start

    return min(once() for _ in range(3))


def main(onnxcut: str, target: str, *models: str) -> int:
    def judge(source: Path) -> str:
        with tempfile.TemporaryDirectory() as folder:
            path = convert(onnxcut, source, target, Path(folder))
            model = onnx.load(path)
            line = [build_with_rtx(path)] if target == "tensorrt-rtx" else []
            reference = Runner(model, optimise=True)
            run = in_openvino(path) if target == "openvino" else reference
        takes_bytes = len(onnx.load(source).graph.input[0].type.tensor_type.shape.dim) == 3
        stack, name = images(model, 1 if takes_bytes else 1 / 255, 8), model.graph.input[0].name
        singles = [{name: image[None]} for image in stack]
        alone = [rows_of(reference(feeds), 0, 1) for feeds in singles]
        if not any(np.any(value) for rows in alone for value in rows.values()):
            raise Failure("nothing was compared")
        for batch in (1, 3, 8):
            results = run({name: stack[:batch]})
            if wrong := [i for i in range(batch) if not agree(alone[i], rows_of(results, i, batch))]:
                raise Failure(f"in a batch of {batch}, the images {wrong} differ")
            if batch > 1 and target != "tensorrt-rtx":
                line.append(f"x{seconds(run, [{name: stack[:batch]}]) / seconds(run, singles[:batch]):.2f} at {batch}")
        return ", ".join(line)

    return report(judge, [Path(model) for model in models], "detectors")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
