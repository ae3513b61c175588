"""Checks a built-in target against its toolchain, with the small networks of probes.txt.

A probe that `--target` accepts must compile and give the right values, and every operator that the target lists must be
in such a probe. With --without, the probes go to the toolchain as they are, which shows what a target should list.
"""

import argparse
import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import Failure, Runner, brief
from toolchains import TOOLCHAINS

SHAPE = (1, 3, 6, 10)
STEM = "x = Conv(image, w_8x3x1x1) z = Conv<pads=[1,1,1,1]>(image, w_8x3x3x3) s = Sigmoid(x) p = Add(s, f_0p5)"


def constant(name: str, rng: np.random.Generator) -> np.ndarray:
    kind, text = name[0], name[2:].replace("m", "-").replace("p", ".")
    if kind in "infu":
        return np.array(text.split("_") if kind == "i" else text, {"f": np.float32, "u": np.uint8}.get(kind, np.int64))
    shape = tuple(map(int, text.split("x")))
    values = rng.uniform(0.5, 2, shape) if kind == "v" else rng.standard_normal(shape) / np.prod(shape[1:]) ** 0.5
    return values.astype(np.float32)


def network(nodes: str, opset: str) -> onnx.ModelProto:
    header = f'<ir_version: 9, opset_import: ["": {opset or 17}]>'
    model = onnx.parser.parse_model(f"{header} probe (float{list(SHAPE)} image) => (y) {{ {STEM} {nodes} }}")
    needed, rng = {"y"}, np.random.default_rng(0)
    for node in reversed(list(model.graph.node)):
        needed.update(node.input) if needed.intersection(node.output) else model.graph.node.remove(node)
    for name in sorted(name for name in needed if name[1:2] == "_"):
        model.graph.initializer.append(onnx.numpy_helper.from_array(constant(name, rng), name))
    (result,) = Runner(model)({"image": np.zeros(SHAPE, np.float32)}).values()
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, result.shape))
    return model


def probes() -> dict[str, onnx.ModelProto]:
    text = Path(__file__).with_name("probes.txt").read_text(encoding="utf-8")
    found = re.findall(r"^([^#:@\n]+)@?(\d*): (.*)", text, re.M)
    return {name: network(nodes, opset) for name, opset, nodes in found}


def check(toolchain: str, original: onnx.ModelProto, path: Path) -> str:
    rng = np.random.default_rng(1)
    samples = [{"image": rng.uniform(-2, 2, SHAPE).astype(np.float32)} for _ in range(4)]
    compiled = TOOLCHAINS[toolchain][1](path, samples, Path(tempfile.mkdtemp(dir=path.parent)))
    expected, actual = Runner(original)(samples[0])["y"], compiled.run(samples[0])["y"]
    error = abs(actual - expected).mean() / expected.std()
    if not error < (1e-4 if toolchain == "ncnn" else 0.1):
        raise Failure(f"the mean error is {error:.2g} deviations")
    if compiled.on_cpu and toolchain == "vela_int8":
        raise Failure(f"on the CPU: {', '.join(compiled.on_cpu)}")
    return f"right, with {', '.join(compiled.on_cpu)} on the CPU" if compiled.on_cpu else "right"


def passes(name: str, toolchain: str, original: onnx.ModelProto, path: Path) -> bool:
    """In a process of its own, since a toolchain may crash or hang."""

    def child() -> None:
        try:
            print(f"{name}: {check(toolchain, original, path)}", flush=True)
        except Exception as error:  # noqa: BLE001 (toolchains raise anything)
            print(f"{name}: FAILED: {brief(error)}", flush=True)
            sys.exit(1)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(300)
    if process.exitcode is None or process.exitcode < 0:
        print(f"{name}: FAILED: crashed, or hung", flush=True)
        process.kill()
    return process.exitcode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("toolchain", choices=TOOLCHAINS)
    parser.add_argument("--onnxcut", default="build/onnxcut")
    parser.add_argument("--without", action="store_true")
    parser.add_argument("--only", default="", metavar="REGEX", help="the probes to run")
    args = parser.parse_args()
    target, failures, confirmed = TOOLCHAINS[args.toolchain][0], 0, set()
    __import__({"rknn": "rknn.api", "ncnn": "ncnn", "ethos-u": "onnx2tf.onnx2tf"}[target])  # Once, before the forks.
    for name, original in probes().items():
        if not re.search(args.only, name):
            continue
        with tempfile.TemporaryDirectory() as folder:
            source, path = Path(folder, "probe.onnx"), Path(folder, "legal.onnx")
            onnx.save(original, path if args.without else source)
            if not args.without:
                command = [args.onnxcut, source, "-o", path, "--target", target, "--no-simplify"]
                done = subprocess.run(command, capture_output=True, text=True)
                if done.returncode:
                    print(f"{name}: refused: {brief(''.join(done.stderr.splitlines()[1:2]))}", flush=True)
                    failures += "cannot run these nodes" not in done.stderr
                    continue
            if passes(name, args.toolchain, original, path):
                confirmed |= {node.op_type for node in onnx.load(path).graph.node}
            else:
                failures += 1
    if not args.without and not args.only:
        shown = subprocess.check_output([args.onnxcut, "list", "targets", "--show", target])
        for op_type in sorted(set(json.loads(shown)["ops"]) - confirmed):
            print(f"{op_type}: FAILED: the target lists it, and no probe confirms it")
            failures += 1
    print(f"{target}: {failures} failures")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
