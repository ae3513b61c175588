"""Times detectors and their split parts on a crowded image, on one thread: parts.py ONNXCUT MODEL...

The original runs in ONNX Runtime. So do the network parts; the host parts run as generated C.
"""

import ctypes
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from detections import OBJECT_COUNTS, input_shape, picture
from harness import Runner, Tensors

CROWDED, REPEATS = OBJECT_COUNTS.index(80), 15
Stage = Callable[[Tensors], Tensors]


def network_stage(folder: Path, part: dict[str, Any]) -> Stage:
    runner = Runner(onnx.load(folder / part["file"]), optimise=True)
    return lambda tensors: runner({x["name"]: tensors[x["name"]].reshape(x["shape"]) for x in part["inputs"]})


def host_stage(library: ctypes.CDLL, part: dict[str, Any]) -> Stage:
    workspace = np.empty(part["workspace_bytes"] // 8, np.int64)
    outputs = {port["name"]: np.empty(port["shape"], port["type"]) for port in part["outputs"]}

    def run(tensors: Tensors) -> Tensors:
        sides = [tensors[port["name"]] for port in part["inputs"]], outputs.values()
        pointers = [np.array([array.ctypes.data for array in side], np.uintp) for side in sides]
        getattr(library, part["c_function"])(*(ctypes.c_void_p(x.ctypes.data) for x in (*pointers, workspace)))
        return outputs

    return run


def measure(onnxcut: str, path: Path, folder: Path) -> str:
    model = onnx.load(path)
    shape = input_shape(model)
    flags = ["--input-shape", ",".join(map(str, shape)), "--emit", "c", "--no-verify", "--quiet"]
    subprocess.run([onnxcut, "split", path, "-o", folder, *flags], check=True)
    manifest = json.loads((folder / "parts.json").read_text())
    subprocess.run(
        ["cc", "-O3", "-shared", "-fPIC", *manifest["c_sources"], "-lm", "-o", "host.so"], cwd=folder, check=True
    )
    library = ctypes.CDLL(str(folder / "host.so"))
    stages: list[Stage] = [Runner(model, optimise=True)]
    stages += [host_stage(library, p) if p["kind"] == "host" else network_stage(folder, p) for p in manifest["parts"]]

    times = np.zeros((REPEATS, len(stages)))
    for repeat in range(REPEATS):
        tensors = picture(shape, CROWDED)
        for index, stage in enumerate(stages):
            start = time.thread_time()
            results = stage(tensors)
            times[repeat, index] = (time.thread_time() - start) * 1e3
            tensors |= results if index > 0 else {}
    original, *parts = times.min(0)
    split = " + ".join(f"{milliseconds:.1f}" for milliseconds in parts)
    return (
        f"| {path.stem} | {tensors['num_detections'].item()} | {original:.1f} | {split} | {sum(parts) / original:.2f} |"
    )


if __name__ == "__main__":
    print("| Model | Detections | Original, ms | Network and host parts in turn, ms | Ratio |\n|" + " --- |" * 5)
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(sys.argv[1], Path(name), Path(scratch)), flush=True)
