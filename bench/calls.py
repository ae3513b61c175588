"""Times calls from Python: by path beside the command line, and by ModelProto beside onnxsim and onnxslim."""

import argparse
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean

from measure import ENOUGH_SECONDS, best_cost

ROOT = Path(__file__).resolve().parents[1]
DEFAULT_MODELS = [
    ROOT / "examples/d2_mask_rcnn.onnx",
    *(ROOT / f".models/general/{name}.onnx" for name in ("yolov8n", "resnet50", "whisper_encoder", "detr", "swin_s")),
    ROOT / ".models/large/d2_mask_rcnn_r50_fpn.onnx",
]
FUNCTIONS = {"onnxcut": "simplify", "onnxsim": "simplify", "onnxslim": "slim"}


def time_one_call(package: str, source: Path, result: Path | None) -> float:
    """Passes paths if `result` is given, and otherwise a ModelProto. Imports and loading the ModelProto are not timed."""
    function = getattr(import_module(package), FUNCTIONS[package])
    arguments = [source, result] if result else [import_module("onnx").load(source)]
    start = time.perf_counter()
    returned = function(*arguments)
    seconds = time.perf_counter() - start
    del returned
    return seconds


def best_call(runs: int, package: str, source: Path, result: Path | None = None) -> float | None:
    """Each run is the first call of a new process. Returns None if the call fails."""
    command: list[str | Path] = [sys.executable, __file__, source, "--call", package]
    times: list[float] = []
    while len(times) < runs and sum(times) < ENOUGH_SECONDS:
        if result:
            result.unlink(missing_ok=True)
        done = subprocess.run([*command, "--result", result] if result else command, capture_output=True, text=True)
        if done.returncode:
            print(f"{source.stem}, {package}: {done.stderr.strip()[-200:]}", file=sys.stderr)
            return None
        times.append(float(done.stdout.split()[-1]))
    return min(times)


def measure(source: Path, args: argparse.Namespace) -> list[float | None]:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "out.onnx"
        command = best_cost([args.onnxcut, source, "-o", result], result, args.runs, 600).seconds
        by_path = best_call(args.runs, "onnxcut", source, result)
    return [command, by_path, *(best_call(args.runs, package, source) for package in FUNCTIONS)]


def ratios(rows: list[list[float | None]], slow: int, fast: int) -> str:
    values = [a / b for row in rows if (a := row[slow]) and (b := row[fast])]
    return f"{geometric_mean(values):.2f}x ({min(values):.2f} to {max(values):.2f})" if values else "not measured"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, default=[path for path in DEFAULT_MODELS if path.exists()])
    parser.add_argument("--onnxcut", type=Path, default=ROOT / "build/onnxcut")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--call", choices=FUNCTIONS, help=argparse.SUPPRESS)
    parser.add_argument("--result", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.call:
        print(time_one_call(args.call, args.models[0], args.result))
        return

    print("## Python\n\n| Model | Command line | By path | By ModelProto | onnxsim | onnxslim |\n" + "| --- " * 6 + "|")
    rows = []
    for source in args.models:
        rows.append(row := measure(source, args))
        print("|", " | ".join([source.stem, *(f"{cell:.3f} s" if cell else "failed" for cell in row)]), "|", flush=True)
    print(f"\nBy path takes {ratios(rows, 1, 0)} the time of the command line.")
    print(f"By ModelProto, onnxsim takes {ratios(rows, 3, 2)} our time, and onnxslim {ratios(rows, 4, 2)}.")


if __name__ == "__main__":
    main()
