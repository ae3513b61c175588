"""Converts an ONNX file with a real converter, and runs the result on one thread with ONNX's inputs and outputs."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from harness import Failure, Tensors, brief

Run = Callable[[Tensors], Tensors]


def onnx2tf(source: Path, folder: Path, backend: str) -> Path:
    folder.mkdir(exist_ok=True)
    copy = Path(shutil.copy(source, folder / "model.onnx"))  # onnx2tf overwrites its input
    tools = Path(sys.executable).parent
    command = [str(tools / "onnx2tf"), "-i", copy.name, "-o", ".", "-tb", backend]
    # It runs onnxsim from the search path.
    done = subprocess.run(
        command, cwd=folder, env={"PATH": str(tools)}, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    (folder / "log.txt").write_text(done.stdout, encoding="utf-8")
    result = folder / "model_float32.tflite"
    if done.returncode != 0 or not result.exists():
        errors = [line for line in done.stdout.splitlines() if "Error" in line]
        raise Failure(f"does not convert: {brief(errors[-1] if errors else done.stdout)}")
    return result


def litert(source: Path, folder: Path, backend: str = "flatbuffer_direct") -> Run:
    return run_in_litert(source, onnx2tf(source, folder, backend))


def run_in_litert(source: Path, path: Path) -> Run:
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.interpreter import Interpreter

    flatbuffer = schema.Model.GetRootAs(path.read_bytes())
    codes = (flatbuffer.OperatorCodes(i).CustomCode() for i in range(flatbuffer.OperatorCodesLength()))
    if custom := sorted(code.decode() for code in codes if code):
        raise Failure(f"needs custom operators: {', '.join(custom)}")
    runner = Interpreter(str(path), num_threads=1).get_signature_runner()
    inputs = {name: tuple(port["shape"]) for name, port in runner.get_input_details().items()}
    outputs = {
        output.name: tuple(dim.dim_value for dim in output.type.tensor_type.shape.dim)
        for output in onnx.load(source, load_external_data=False).graph.output
    }

    def run(feeds: Tensors) -> Tensors:
        # onnx2tf gives a scalar input an axis, moves the channels of others to the end, and may leave an output's there.
        feeds = {name: np.atleast_1d(x) for name, x in feeds.items()}
        results = runner(**{n: x if x.shape == inputs[n] else np.moveaxis(x, 1, -1).copy() for n, x in feeds.items()})
        return {n: np.moveaxis(y, -1, 1) if y.ndim > 2 and y.shape != outputs[n] else y for n, y in results.items()}

    return run


def openvino(source: Path, folder: Path, must_be_static: bool = False) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or importing reports to Intel
    import openvino as ov

    core = ov.Core()
    model = core.read_model(source)
    if must_be_static and model.is_dynamic():
        raise Failure("OpenVINO sees a dynamic model")
    # Where the processor has bfloat16, the plugin would otherwise compute boxes in it.
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1})
    names = [output.name for output in onnx.load(source, load_external_data=False).graph.output]
    return lambda feeds: dict(zip(names, compiled(feeds).to_tuple(), strict=True))


# Each with the --target that prepares a model for it.
CONVERTERS: dict[str, tuple[str, Callable[[Path, Path], Run]]] = {
    "litert": ("tflite", litert),
    "tf_converter": ("tflite", partial(litert, backend="tf_converter")),
    "openvino": ("openvino", openvino),
    "openvino_static": ("npu", partial(openvino, must_be_static=True)),
}
