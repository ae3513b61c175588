"""Splits detectors, runs their network parts in the chips' toolchains, and prints the table of docs/chips.md.

The sample detectors are judged by chips.py, which must be on PYTHONPATH with the rest of its folder, and Ultralytics'
exports by yolo.py. Each cell is a process of its own, in its toolchain's environment.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import chips
import onnx
import runtimes
import yolo
from harness import Failure, Tensors, brief
from toolchains import TOOLCHAINS, Run

ROOT = Path(__file__).parents[2]


@dataclass
class Column:
    title: str
    runtime: str
    as_c: bool = False
    environment: str = ".env-chips"


COLUMNS = {
    "onnxruntime": Column("ONNX Runtime", "onnxruntime"),
    "c": Column("With the generated C", "onnxruntime", as_c=True),
    "onnxruntime_int8": Column("ONNX Runtime, int8", "onnxruntime_int8"),
    "rknn": Column("RKNN, int8", "rknn_int8"),
    "ncnn": Column("ncnn", "ncnn"),
    "vela": Column("Ethos-U, int8", "vela_int8", environment=".env-targets"),
}


def judge(column: Column, model: Path, onnxcut: str, folder: Path) -> str:
    command = f"{onnxcut} split {{in}} -o {{out}}{' --emit c' * column.as_c}"
    on_cpu: Counter[str] = Counter()
    if column.runtime in TOOLCHAINS:
        target, compile_network = TOOLCHAINS[column.runtime]
        command += f" --target {target}"

        def load(path: Path, calibration: list[Tensors]) -> Run:
            compiled = compile_network(path, calibration, Path(tempfile.mkdtemp(dir=folder, prefix=path.stem)))
            on_cpu.update(compiled.on_cpu)
            return compiled.run

        runtimes.RUNTIMES[column.runtime] = load
    request = argparse.Namespace(template=command, runtime=column.runtime, parts=True, c=column.as_c)
    is_yolo = any(entry.value == "Ultralytics" for entry in onnx.load(model).metadata_props)
    line = (yolo.judge if is_yolo else chips.judge)(request, model, folder)
    line = line.replace(" of ", "/").replace(" found", "").replace(", 0 false", "")
    if on_cpu:
        line += "; on the CPU: " + ", ".join(f"{count} {layer}" for layer, count in on_cpu.items())
    if any("Conv" in layer or column.runtime == "vela_int8" for layer in on_cpu):
        raise Failure(line)
    return line


def cell(name: str, model: Path, onnxcut: str) -> str:
    command = [ROOT / COLUMNS[name].environment / "bin/python", "-B", __file__, "--onnxcut", onnxcut, "--cell", name]
    done = subprocess.run([*command, model], capture_output=True, text=True)
    return done.stdout.strip().splitlines()[-1] if done.returncode == 0 else f"FAILED: {brief(done.stderr)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--onnxcut", default="build/onnxcut")
    parser.add_argument("--columns", type=lambda text: text.split(","), default=list(COLUMNS), help=",".join(COLUMNS))
    parser.add_argument("--cell", choices=COLUMNS, help="judge one model in this process")
    parser.add_argument("--keep", type=Path, help="with --cell: a folder for the parts and the logs")
    parser.add_argument("models", type=lambda path: Path(path).absolute(), nargs="+")
    args = parser.parse_args()
    if args.cell:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (args.keep or Path(scratch)).absolute()
            try:
                print(judge(COLUMNS[args.cell], args.models[0], args.onnxcut, folder))
            except Failure as failure:
                sys.exit(str(failure))
        return 0
    print("| Model |", " | ".join(COLUMNS[name].title for name in args.columns), "|")
    print("| --- " * (len(args.columns) + 1) + "|", flush=True)
    failed = False
    for model in args.models:
        cells = [cell(name, model, args.onnxcut) for name in args.columns]
        print(f"| `{model.stem}` |", " | ".join(cells), "|", flush=True)
        failed |= any(text.startswith("FAILED") for text in cells)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
