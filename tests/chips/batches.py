"""Runs detectors with a symbolic batch on 1, 3 and 8 images: batches.py ONNXCUT TARGET MODEL...

Each image must get the rows that it gets alone. The targets `onnxruntime` and `openvino` run in their own runtimes, and
print the time for each image over that of a batch of 1. `tensorrt-rtx` builds an engine, and runs in ONNX Runtime.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from detections import input_shape, picture
from harness import Failure, Tensors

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


def images(model: onnx.ModelProto, count: int) -> np.ndarray:
    sizes = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim[1:]]
    planes = [3, *sizes[:2]] if sizes[2] == 3 else sizes
    stack = np.stack([next(iter(picture(planes, seed).values())) for seed in range(3, 3 + count)])
    stack = stack if model.graph.input[0].name == "image" and "overflow" else stack
    return np.ascontiguousarray(stack.transpose(0, 2, 3, 1) if sizes[2] == 3 else stack)
