"""Measures onnxcut beside its peers, and prints Markdown tables."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from measure import BIN, Command, ToolFailed, best_cost
from models import Model, count_nodes
from report import Outcome, Row, tables

ROOT = Path(__file__).resolve().parents[1]
DEFAULT_FOLDERS = [ROOT.parent / "shared/detectors", ROOT / ".models/general", ROOT / ".models/large"]

JOBS = {
    "simplify": ["onnxcut", "cp", "onnxruntime", "onnxsim", "onnxslim", "onnxscript"],
    "cut": ["onnxcut --outputs", "cp", "extract_model"],
    "static": ["onnxcut", "onnxcut --static"],
    "inspect": ["onnxcut inspect"],
}
PEERS = ["onnxruntime", "onnxsim", "onnxslim", "onnxscript", "extract_model"]


def command(tool: str, onnxcut: Path, model: Model, result: Path) -> Command:
    source, shape = model.path, ",".join(map(str, model.image_shape))
    library: Command = [sys.executable, Path(__file__).with_name("peers.py"), tool, source, result]
    fix_shape = [] if all(model.dims) else ["--input-shape", f"image:{shape}"]
    commands: dict[str, Command] = {
        "onnxcut": [onnxcut, source, "-o", result],
        "onnxcut --outputs": [onnxcut, source, "--outputs", model.middle_tensor, "-o", result],
        "onnxcut --static": [onnxcut, source, "--static", "--no-verify", *fix_shape, "-o", result],
        "onnxcut inspect": [onnxcut, "inspect", source],
        "cp": ["cp", source, result],
        "onnxruntime": library,
        "onnxsim": [BIN / "onnxsim", source, result],
        "onnxslim": [BIN / "onnxslim", source, result],
        "onnxscript": library,
        "extract_model": [*library, model.middle_tensor, *model.inputs],
    }
    return commands[tool]


def attempt(job: str, tool: str, model: Model, args: argparse.Namespace) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / model.path.name
        try:
            outcome = Outcome(best_cost(command(tool, args.onnxcut, model, result), result, args.runs, args.timeout))
        except ToolFailed as failure:
            return Outcome(verdict="failed", reason=str(failure))
        if tool == "cp" or job == "inspect":
            return outcome
        if not result.exists():
            return Outcome(verdict="failed", reason="wrote no model")
        outcome.nodes = count_nodes(result)
        if args.check and (fault := model.fault(result, is_cut=job == "cut")):
            outcome.verdict, outcome.reason = fault
        elif args.check and args.run_time and job != "cut" and model.cases:
            outcome.run_time = model.run_time_ratio(result)
        return outcome


def run_job(job: str, tools: list[str], paths: list[Path], args: argparse.Namespace) -> list[Row]:
    rows = []
    for model in map(Model, paths):
        if job == "static" and not model.is_detector:
            continue
        caveat = model.caveat if args.check and job != "inspect" else ""
        rows.append(row := Row(model.path.stem + caveat, model.nodes))
        for tool in tools:
            row.outcomes[tool] = outcome = attempt(job, tool, model, args)
            seconds = f"{outcome.cost.seconds:.3f} s" if outcome.cost else ""
            nodes = f"{outcome.nodes} nodes" if outcome.nodes else ""
            facts = filter(None, (seconds, nodes, outcome.verdict, outcome.reason))
            print(f"{row.model}, {tool}: {', '.join(facts)}", file=sys.stderr)
    return rows


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, ["onnxcut", "cp", *PEERS]
    add("models", nargs="*", type=Path, help="files or folders (default: the shared detectors, general and large)")
    add("--onnxcut", type=Path, default=ROOT / "build/onnxcut", help="the binary (default: build/onnxcut)")
    add("--jobs", type=lambda text: text.split(","), default=list(JOBS), help=f"any of {','.join(JOBS)}")
    add("--tools", type=lambda text: text.split(","), default=names, help=f"any of {','.join(names)}")
    add("--no-check", dest="check", action="store_false", help="neither validate nor run the results")
    add("--no-run-time", dest="run_time", action="store_false", help="check the results, but do not time them")
    add("--runs", type=int, default=5, help="the most runs of a quick command (default: 5)")
    add("--timeout", type=float, default=600, help="seconds that one run may take (default: 600)")
    args = parser.parse_args()
    if unknown := set(args.jobs).difference(JOBS) | set(args.tools).difference(names):
        parser.error(f"unknown job or tool: {min(unknown)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    if "onnxcut" in args.tools and not shutil.which(args.onnxcut.absolute()):
        parser.error(f"{args.onnxcut} is not built; run make, or leave onnxcut out of --tools")
    if missing := [place for place in args.models if not place.exists()]:
        parser.error(f"{missing[0]} does not exist")
    places = args.models or DEFAULT_FOLDERS
    args.models = [path for place in places for path in ([place] if place.is_file() else sorted(place.glob("*.onnx")))]
    if not args.models:
        parser.error("no models; run make zoo, or name some")
    args.onnxcut = args.onnxcut.absolute()
    return args


def main() -> None:
    args = parse_arguments()
    versions = ", ".join(f"{name} {version(name)}" for name in ("onnx", *PEERS[:-1]))
    print(f"{os.cpu_count()} cores, {platform.machine()}; {versions}\n")
    for job in args.jobs:
        tools = [tool for tool in JOBS[job] if tool.split()[0] in args.tools]
        if tools and (rows := run_job(job, tools, args.models, args)):
            peers = [tool for tool in tools if tool in PEERS]
            print(f"## {job.capitalize()}\n", *tables(rows, peers), sep="\n", flush=True)


if __name__ == "__main__":
    main()
