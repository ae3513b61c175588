"""Makes the models that are not there yet: python -m bench.zoo.make [PATTERN...]."""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import torch

from . import backbones, detectors, general, yolo
from .common import ZOO

MAKERS = detectors.MAKERS | yolo.MAKERS | general.MAKERS | backbones.MAKERS


def make(name: str) -> bool:
    """Works in a scratch folder and moves the model last, so a model that exists is whole."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    path, start = ZOO / f"{name}.onnx", time.monotonic()
    path.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ZOO, prefix=".") as scratch:
        try:
            MAKERS[name](Path(scratch) / path.name)
        except Exception as error:  # noqa: BLE001 (one failed export must not stop the others)
            print(f"{name}: FAILED: {error!r:.600}", flush=True)
            return False
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == path.name):
            file.replace(path.parent / file.name)
    print(f"{name}: {path.stat().st_size / 1e6:.1f} MB in {time.monotonic() - start:.0f} s", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.zoo.make", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="such as 'detectors/d2_*'")
    parser.add_argument("--jobs", type=int, default=min(4, os.cpu_count() or 1), help="models to make at a time")
    parser.add_argument("--list", action="store_true", help="print the names and make nothing")
    args = parser.parse_args()
    names = [name for name in MAKERS if any(fnmatch(name, pattern) for pattern in args.patterns)]
    if not names:
        parser.error("no model matches; see --list")
    if args.list:
        print(*names, sep="\n")
        return 0
    ZOO.mkdir(exist_ok=True)
    # Exporters and frameworks patch global state, so each model gets a process of its own.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torchvision"])
    with ProcessPoolExecutor(args.jobs, context, max_tasks_per_child=1) as pool:
        made = list(pool.map(make, [name for name in names if not (ZOO / f"{name}.onnx").exists()]))
    return int(not all(made))


if __name__ == "__main__":
    sys.exit(main())
