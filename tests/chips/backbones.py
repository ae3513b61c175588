"""Puts each model's network parts through Rockchip's compiler and ncnn: backbones.py ONNXCUT MODEL...

A model passes if every part gives ONNX Runtime's values, or if onnxcut refuses it.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import Failure, Runner, Tensors
from toolchains import TOOLCHAINS

# The error as a share of the tensor's norm.
TOLERANCES = {"rknn_int8": 0.2, "ncnn": 1e-3}


def worst_error(onnxcut: str, model: Path, toolchain: str, folder: Path) -> str:
    target, compile_network = TOOLCHAINS[toolchain]
    done = subprocess.run([onnxcut, "split", model, "--target", target, "-o", folder], capture_output=True, text=True)
    if done.returncode == 1:
        return "refused: " + done.stderr.splitlines()[1].strip()
    tensors: Tensors = dict(np.load(model.with_suffix(".npz")))
    errors = []
    for part in json.loads((folder / "parts.json").read_text())["parts"]:
        feeds = {port["name"]: tensors[port["name"]] for port in part["inputs"]}
        expected = Runner(onnx.load(folder / part["file"]))(feeds)
        tensors |= expected
        if part["kind"] == "network":
            actual = compile_network(folder / part["file"], [feeds], Path(tempfile.mkdtemp(dir=folder))).run(feeds)
            errors += [np.linalg.norm(actual[name] - y) / (np.linalg.norm(y) + 1e-9) for name, y in expected.items()]
    if not max(errors) <= TOLERANCES[toolchain]:
        raise Failure(f"error {max(errors):.2g}")
    return f"error {max(errors):.2g}"


def main(onnxcut: str, models: list[Path]) -> int:
    failures = 0
    for model in models:
        for toolchain in TOLERANCES:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    result = worst_error(onnxcut, model, toolchain, Path(folder))
                except Failure as failure:
                    result, failures = f"FAILED: {failure}", failures + 1
            print(f"{model.stem}, {toolchain}: {result}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], [Path(name) for name in sys.argv[2:]]))
