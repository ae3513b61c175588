"""Compiles whole detectors with TensorRT-RTX or for Rockchip: whole.py ONNXCUT rtx|rknn TARGET MODEL..."""

import sys
import tempfile
from pathlib import Path

import onnx
from chips import tally
from detections import COUNT, input_shape, picture
from harness import Failure, Runner, report, run_tool
from toolchains import rknn


def build_with_rtx(path: Path) -> str:
    """For an Ada GPU, and a symbolic batch of up to 8. Running the engine would need one."""
    import tensorrt_rtx_bindings as trt

    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser, config = trt.OnnxParser(network, logger), builder.create_builder_config()
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    is_parsed = parser.parse(path.read_bytes())
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        batch, *rest = tensor.shape
        profile.set_shape(tensor.name, *([size if batch < 0 else batch, *rest] for size in (1, 3, 8)))
    config.add_optimization_profile(profile)
    engine = is_parsed and builder.build_serialized_network(network, config)
    if not engine:
        raise Failure("does not build")
    return f"an engine of {engine.nbytes / 1e6:.0f} MB"


def run_in_rknn(original: onnx.ModelProto, path: Path) -> str:
    """In float16, on one image of 20 objects."""
    feeds = picture(input_shape(original), 8)
    results, expected = rknn(path, [], Path(tempfile.mkdtemp(dir=path.parent))).run(feeds), Runner(original)(feeds)
    total, found, false = tally(expected, {name: results[name][: int(results[COUNT].item())] for name in expected})
    line = f"{found} of {total} found, {false} false"
    if max(total - found, false) > 0.05 * total:
        raise Failure(line)
    return line


def main(onnxcut: str, toolchain: str, target: str, *models: str) -> int:
    def judge(source: Path) -> str:
        original = onnx.load(source)
        shape = ",".join(map(str, input_shape(original)))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "whole.onnx"
            run_tool(
                f"{onnxcut} {{in}} -o {{out}}", source, path, "--target", target, "--input-shape", shape, "--no-verify"
            )
            return build_with_rtx(path) if toolchain == "rtx" else run_in_rknn(original, path)

    return report(judge, [Path(model) for model in models], "detectors")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
