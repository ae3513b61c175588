"""Makes each model in a separate process. This module imports no framework, so that every environment can use it."""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

ZOO = Path(__file__).parents[2] / ".models"

Maker = Callable[[Path], object]  # Writes a model to the path, and perhaps other files beside it.


def make(prepare: Callable[[], object] | None, name: str, maker: Maker) -> bool:
    """Works in a scratch folder and moves the model last, so a model that exists is complete."""
    if prepare:
        prepare()
    path, start = ZOO / f"{name}.onnx", time.monotonic()
    path.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ZOO, prefix=".") as scratch:
        try:
            maker(Path(scratch) / path.name)
        except Exception as error:  # noqa: BLE001 (one failed export must not stop the others)
            print(f"{name}: FAILED: {error!r:.600}", flush=True)
            return False
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == path.name):
            file.replace(path.parent / file.name)
    print(f"{name}: {path.stat().st_size / 1e6:.1f} MB in {time.monotonic() - start:.0f} s", flush=True)
    return True


def main(module: str, makers: dict[str, Maker], preload: list[str], prepare: Callable[[], object] | None = None) -> int:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description="Makes the models that are not there yet.")
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="such as 'detectors/d2_*'")
    parser.add_argument("--jobs", type=int, default=min(4, os.cpu_count() or 1), help="models to make at a time")
    parser.add_argument("--list", action="store_true", help="print the names and make nothing")
    args = parser.parse_args()
    names = [name for name in makers if any(fnmatch(name, pattern) for pattern in args.patterns)]
    if not names:
        parser.error("no model matches; see --list")
    if args.list:
        print(*names, sep="\n")
        return 0
    ZOO.mkdir(exist_ok=True)
    missing = [name for name in names if not (ZOO / f"{name}.onnx").exists()]
    # Exporters and frameworks patch global state, so each model gets a process of its own.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(preload)
    with ProcessPoolExecutor(args.jobs, context, max_tasks_per_child=1) as pool:
        made = list(pool.map(partial(make, prepare), missing, [makers[name] for name in missing]))
    return int(not all(made))
