"""The toolchains behind the built-in targets, in a form that a process can import once and then fork for each model."""

import gc
import importlib
import io
import subprocess
import sys
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import converters
import numpy as np
import onnx
import onnxruntime as ort
from converters import Run
from harness import Failure, Runner, Tensors, brief


def litert(source: Path, folder: Path) -> Run:
    """What the command onnx2tf does, without starting Python four times."""
    import onnx2tf
    import onnxsim

    def simplify(words: list[str], **_: object) -> bytes:
        with mock.patch.object(sys, "argv", words), redirect_stdout(io.StringIO()):
            try:
                onnxsim.main()
            except SystemExit as error:
                raise subprocess.CalledProcessError(1, words) from error
        return b""

    (folder / "model.onnx").write_bytes(source.read_bytes())
    with (
        chdir(folder),
        mock.patch.object(subprocess, "check_output", simplify),
        mock.patch.object(sys, "argv", ["onnx2tf", "-i", "model.onnx", "-o", "."]),
    ):
        onnx2tf.main()
    return converters.run_in_litert(source, folder / "model_float32.tflite")


def qnn(source: Path, _folder: Path) -> Run:
    """Qualcomm's HTP compiler and its simulator, in float16. ONNX Runtime runs the nodes that the compiler declines."""
    import onnxruntime_qnn as plugin

    ort.register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_provider_for_devices(
        [device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name()],
        {"backend_path": plugin.get_qnn_htp_path(), "soc_model": "57", "enable_htp_fp16_precision": "1"},
    )
    session = ort.InferenceSession(source, options, enable_fallback=False)
    session.disable_fallback()  # or an error would move the whole model to the CPU, silently
    if plugin.get_ep_name() not in session.get_providers():
        raise Failure("does not compile")
    parts = [part for part in session.get_provider_graph_assignment_info() if part.ep_name != plugin.get_ep_name()]
    print("On the CPU:", *sorted({node.op_type for part in parts for node in part.get_nodes()}))
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(None, feeds), strict=True))


def mnn(source: Path, folder: Path) -> Run:
    """The native converter, since the command mnnconvert around it sends usage data."""
    import _tools
    import MNN

    result, graph = folder / "model.mnn", onnx.load(source).graph
    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", str(source), "--MNNModel", str(result)])
    if not result.exists():
        raise Failure("does not convert")
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value.name for value in graph.input if value.name not in constants]
    outputs = [value.name for value in graph.output]
    module = MNN.nn.load_module_from_file(str(result), inputs, outputs, thread_num=1)

    def variable(x: np.ndarray) -> object:
        dtype, kind = (np.float32, MNN.expr.float) if x.dtype.kind == "f" else (np.int32, MNN.expr.int)
        return MNN.expr.const(np.ascontiguousarray(x, dtype), list(x.shape), MNN.expr.NCHW, kind)

    def run(feeds: Tensors) -> Tensors:
        results = module.forward([variable(feeds[name]) for name in inputs])
        if len(results) != len(outputs):
            raise Failure("does not run")
        plain = [MNN.expr.convert(y, MNN.expr.NCHW) for y in results]
        return {name: np.reshape(y.read_as_tuple(), y.shape) for name, y in zip(outputs, plain, strict=True)}

    return run


def tensorrt_rtx(source: Path, _folder: Path) -> Run:
    """Only the parser: an engine needs a GPU, so the values are ONNX Runtime's."""
    import tensorrt_rtx_bindings as trt

    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(source.read_bytes()):
        raise Failure(f"does not parse: {brief(parser.get_error(0).desc() if parser.num_errors else '')}")
    return Runner(onnx.load(source))


@dataclass
class Toolchain:
    convert: Callable[[Path, Path], Run]
    package: str  # whose version the target's file records
    modules: tuple[str, ...]
    in_float16: bool = False
    lacks: tuple[str, ...] = ()  # The operators in which it differs from the toolchain that it stands in for.
    warms_up: bool = False  # Its first model costs far more than the next, and leaves no thread behind.

    def load(self) -> None:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or importing reports to Intel
        for module in self.modules:
            importlib.import_module(module)
        if self.warms_up:
            text = '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
            with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                onnx.save(onnx.parser.parse_model(text), Path(folder, "first.onnx"))
                self.convert(Path(folder, "first.onnx"), Path(folder))
        gc.freeze()  # or each fork's collector would touch, and so copy, every page

    @property
    def tolerance(self) -> float:
        return 1e-2 if self.in_float16 else 1e-3


# By the name of the target.
TOOLCHAINS = {
    "tflite": Toolchain(litert, "onnx2tf", (), warms_up=True),
    "openvino": Toolchain(converters.openvino, "openvino", ("openvino",)),
    "qnn": Toolchain(qnn, "onnxruntime-qnn", ("onnxruntime_qnn",), in_float16=True),
    "mnn": Toolchain(mnn, "MNN", ("MNN", "_tools")),
    "tensorrt-rtx": Toolchain(tensorrt_rtx, "tensorrt-rtx-cu13-libs", ("tensorrt_rtx_libs", "tensorrt_rtx_bindings")),
}
TOOLCHAINS["tensorrt"] = replace(TOOLCHAINS["tensorrt-rtx"], lacks=("RoiAlign",))  # a plugin of TensorRT's
