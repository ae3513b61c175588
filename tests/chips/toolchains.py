"""Compiles a network with a chip's real toolchain, and runs the result in its simulator.

Each function takes the ONNX file, inputs to calibrate with, and an empty folder to work in. Vela's runs in
.env-targets/, which has TensorFlow, and the others in .env-chips/.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from harness import Failure, Tensors, brief

CHIPS_ENV = Path(__file__).parents[2] / ".env-chips"
Run = Callable[[Tensors], Tensors]


@dataclass
class Compiled:
    run: Run
    on_cpu: list[str] = field(default_factory=list)  # The layers that the compiler keeps off the NPU.


def shapes_of(values: Iterable[onnx.ValueInfoProto]) -> dict[str, tuple[int, ...]]:
    return {value.name: tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim) for value in values}


def call(*words: object, folder: Path) -> str:
    done = subprocess.run(list(map(str, words)), cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Failure(f"{Path(str(words[0])).name}: exit {done.returncode}: {brief(done.stdout + done.stderr)}")
    return done.stdout + done.stderr


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Takes what native libraries print too."""

    def redirect(files: list[int]) -> None:
        for stream, file in zip((sys.stdout, sys.stderr), files, strict=True):
            stream.flush()
            os.dup2(file, stream.fileno())

    saved = [os.dup(1), os.dup(2)]
    with path.open("a") as log:
        redirect([log.fileno()] * 2)
        try:
            yield
        finally:
            redirect(saved)
            for file in saved:
                os.close(file)


def rknn(path: Path, calibration: list[Tensors], folder: Path) -> Compiled:
    """For the RK3588, in int8 or else, with no calibration, float16. The simulator passes models that a board would refuse, so the log counts too."""
    graph, log = onnx.load(path).graph, folder / "log.txt"
    inputs, outputs = shapes_of(graph.input), shapes_of(graph.output)
    rows = [[f"{row}_{column}.npy" for column in range(len(inputs))] for row in range(len(calibration))]
    for row, feeds in zip(rows, calibration, strict=True):
        for file, name in zip(row, inputs, strict=True):
            np.save(folder / file, feeds[name])
    (folder / "dataset.txt").write_text("\n".join(map(" ".join, rows)))
    is_float = bool(calibration) and all(node.op_type != "QuantizeLinear" for node in graph.node)
    with chdir(folder), logging_to(log):
        from rknn.api import RKNN

        toolkit = RKNN(verbose=True)
        toolkit.config(target_platform="rk3588")
        failed = (
            toolkit.load_onnx(str(shutil.copy(path, folder)))
            or toolkit.build(do_quantization=is_float, dataset="dataset.txt")
            or toolkit.export_rknn("model.rknn")
            or toolkit.init_runtime()
        )
    text = log.read_text(errors="replace")
    # A harmless "Unkown op target" comes with many layers on the CPU, such as a last Reshape, and the other
    # message with a Cast to int32.
    errors = re.findall(r"^E RKNN: \S+ (?!Unkown op target|dataconvert type -1)(.*)", text, re.M)
    layers = re.findall(r"^D RKNN: \S+ \d+ +(\S+) +\S+ +(NPU|CPU|GPU) ", text, re.M)
    if failed or errors or not layers:
        raise Failure(f"does not compile: {brief(errors[0] if errors else text)}")

    def run(feeds: Tensors) -> Tensors:
        with chdir(folder), logging_to(log):
            results = toolkit.inference([feeds[name] for name in inputs], data_format=["nchw"] * len(inputs))
        return {name: np.reshape(y, shape) for (name, shape), y in zip(outputs.items(), results, strict=True)}

    ports = ("InputOperator", "OutputOperator")
    return Compiled(run, [layer for layer, place in layers if place != "NPU" and layer not in ports])


def ncnn(path: Path, _calibration: list[Tensors], folder: Path) -> Compiled:
    """Through pnnx, in float32."""
    import ncnn as library

    graph = onnx.load(path).graph
    inputs, outputs = shapes_of(graph.input), shapes_of(graph.output)
    shutil.copy(path, folder / "model.onnx")
    printed = call(next(CHIPS_ENV.glob("lib/*/site-packages/pnnx/pnnx")), "model.onnx", "fp16=0", folder=folder)
    (folder / "log.txt").write_text(printed)
    net = library.Net()
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = net.opt.use_fp16_storage = False
    net.opt.num_threads = 1
    with chdir(folder), logging_to(folder / "log.txt"):
        failed = net.load_param("model.ncnn.param") or net.load_model("model.ncnn.bin")
    if failed:
        raise Failure(f"does not load: {brief((folder / 'log.txt').read_text()[len(printed) :])}")

    # The script that pnnx writes says which tensors it has taken to have a batch axis.
    script = (folder / "model_ncnn.py").read_text()
    batch_axes = {name: int(axis) for name, axis in re.findall(r"(\w+)\.numpy\((?:\), )?batch_index=(\d+)", script)}

    def run(feeds: Tensors) -> Tensors:
        extractor, arrays = net.create_extractor(), [np.ascontiguousarray(feeds[name]) for name in inputs]
        for index, x in enumerate(arrays):
            extractor.input(f"in{index}", library.Mat(x, batch_index=batch_axes[f"in{index}"]).clone())
        results = {}
        for index, (name, shape) in enumerate(outputs.items()):
            result = extractor.extract(f"out{index}")[1]
            results[name] = np.array(result.numpy(batch_index=batch_axes[f"out{index}"])).reshape(shape)
        return results

    return Compiled(run)


def vela(path: Path, calibration: list[Tensors], folder: Path) -> Compiled:
    """In int8 through onnx2tf, for the Ethos-U55. Vela has no simulator, so LiteRT runs the file that Vela was given."""
    graph, quantized = onnx.load(path).graph, folder / "model.tflite"
    inputs, outputs = shapes_of(graph.input), shapes_of(graph.output)

    def channels_last(feeds: Tensors) -> list[np.ndarray]:
        return [np.moveaxis(feeds[name], 1, -1).copy() for name in inputs]

    def in_order(ports: list[dict]) -> list[dict]:
        """They are named Identity, Identity_1 and so on."""
        return sorted(ports, key=lambda port: int(re.search(r"\d*$", port["name"])[0] or 0))

    shutil.copy(path, folder / "model.onnx")
    with chdir(folder), logging_to(folder / "log.txt"):
        import onnx2tf
        import tensorflow as tf
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        try:
            model = onnx2tf.convert(
                "model.onnx", tflite_backend="tf_converter", disable_model_save=True, not_use_onnxsim=True
            )
        except SystemExit as error:
            raise Failure(f"does not convert: {brief((folder / 'log.txt').read_text())}") from error

        # What `onnx2tf -oiqt` does for its file full_integer_quant, without the six other files.
        specs = [tf.TensorSpec(x.shape, name=f"input_{index}") for index, x in enumerate(model.inputs)]
        function = tf.function(lambda *images: model(list(images))).get_concrete_function(*specs)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
        converter.representative_dataset = lambda: map(channels_last, calibration)
        converter.unfold_batchmatmul = False
        quantized.write_bytes(converter.convert())
        builtin = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = Interpreter(str(quantized), experimental_op_resolver_type=builtin)
        interpreter.allocate_tensors()
    printed = call(CHIPS_ENV / "bin/vela", quantized, "--show-cpu-operations", folder=folder)
    (folder / "vela.txt").write_text(printed)
    on_cpu = re.findall(r"^ +CPU: \S+ = (\S+)", printed, re.M)
    if f"CPU operators = {len(on_cpu)} " not in printed:
        raise Failure(f"Vela's summary is not understood: {brief(printed)}")

    def run(feeds: Tensors) -> Tensors:
        for port, x in zip(in_order(interpreter.get_input_details()), channels_last(feeds), strict=True):
            scale, zero_point = port["quantization"]
            interpreter.set_tensor(port["index"], np.round(x / scale + zero_point).clip(-128, 127).astype(np.int8))
        interpreter.invoke()
        results = {}
        for port, (name, shape) in zip(in_order(interpreter.get_output_details()), outputs.items(), strict=True):
            scale, zero_point = port["quantization"]
            y = (interpreter.get_tensor(port["index"]).astype(np.float32) - zero_point) * scale
            is_last = y.shape != shape or (len(shape) == 4 and len(set(shape[1:])) == 1)
            results[name] = np.moveaxis(y, -1, 1) if is_last else y
        return results

    return Compiled(run, on_cpu)


# Each with the --target that prepares a network for it.
TOOLCHAINS: dict[str, tuple[str, Callable[[Path, list[Tensors], Path], Compiled]]] = {
    "rknn_int8": ("rknn", rknn),
    "ncnn": ("ncnn", ncnn),
    "vela_int8": ("ethos-u", vela),
}
