"""Shows how processor time and memory grow with the input: for each step, for huge graphs, and for huge weights."""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from measure import Command, ToolFailed, run_once
from onnx import TensorProto, helper, numpy_helper
from scale_cases import CASES, Case, Job

ROOT = Path(__file__).resolve().parents[1]
WIDTH = 4096
FACTOR = 10
# A larger graph no longer fits the processor's caches, so linear work can take more than FACTOR times as long.
MAX_GROWTH = 2 * FACTOR


def tensor_info(name: str, shape: tuple[int | str, ...] = ("n", 4)) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def chain(graph: onnx.GraphProto, count: int) -> str:
    """Every fourth node is an Identity, so that the simplifier has work along the whole chain."""
    last = "x"
    for i in range(count):
        graph.node.add(op_type=("Sin", "Tanh", "Identity", "Cos")[i % 4], input=[last], output=[last := f"v{i}"])
    return last


def readers(graph: onnx.GraphProto, count: int) -> str:
    """One tensor with `count` consumers, half of which have a duplicate."""
    graph.node.add(op_type="Identity", input=["x"], output=["shared"])
    for i in range(count):
        node = graph.node.add(op_type="LeakyRelu", input=["shared"], output=[f"v{i}"])
        node.attribute.add(name="alpha", type=onnx.AttributeProto.FLOAT, f=2 + i * 3 // 4)
    graph.node.add(op_type="Sum", input=[f"v{i}" for i in range(count)], output=["sum"])
    return "sum"


def constants(graph: onnx.GraphProto, count: int) -> str:
    """Half of the constants have a duplicate."""
    last = "x"
    for i in range(count // 2):
        value = graph.node.add(op_type="Constant", output=[f"c{i}"]).attribute.add(name="value")
        value.type = onnx.AttributeProto.TENSOR
        value.t.CopyFrom(TensorProto(data_type=TensorProto.FLOAT, dims=[4], float_data=[1, 2, 3, i * 3 // 4]))
        graph.node.add(op_type=("Add", "Max")[i % 2], input=[last, f"c{i}"], output=[last := f"v{i}"])
    return last


def subgraphs(graph: onnx.GraphProto, count: int) -> str:
    """Every second If has a constant condition."""
    graph.input.append(helper.make_tensor_value_info("flag", TensorProto.BOOL, []))
    graph.initializer.append(numpy_helper.from_array(np.array(True), "yes"))
    last, result = "x", tensor_info("r")
    for i in range(count // 3):
        node = graph.node.add(op_type="If", input=[("flag", "yes")[i % 2]], output=[f"v{i}"])
        for name, op_type in (("then_branch", "Sin"), ("else_branch", "Cos")):
            branch = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            branch.name = name
            branch.node.add(op_type=op_type, input=[last], output=["r"])
            branch.output.append(result)
        last = f"v{i}"
    return last


FORMS: dict[str, Callable[[onnx.GraphProto, int], str]] = {
    form.__name__: form for form in (chain, readers, constants, subgraphs)
}


def empty_model() -> onnx.ModelProto:
    return helper.make_model(onnx.GraphProto(name="scale"), ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def write_form(form: str, count: int, path: Path) -> None:
    model = empty_model()
    model.graph.input.append(tensor_info("x"))
    model.graph.output.append(tensor_info(FORMS[form](model.graph, count)))
    path.write_bytes(model.SerializeToString())


def write_large_weights(gigabytes: float, path: Path) -> str:
    """Writes layers of MatMul and Tanh; every fourth weight has a Transpose to fold. Returns the middle layer's output."""
    model, weights = empty_model(), np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32)
    graph, layers, last = model.graph, max(2, round(gigabytes * 2**30 / weights.nbytes)), "x"
    graph.input.append(tensor_info("x", ("n", WIDTH)))
    with path.with_suffix(".weights").open("wb") as data:
        for i in range(layers):
            name = f"w{i}"
            tensor = graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=weights.shape)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=Path(data.name).name)
            tensor.external_data.add(key="offset", value=str(data.tell()))
            weights[0] = i
            weights.tofile(data)
            if i % 4 == 0:
                graph.node.add(op_type="Transpose", input=[name], output=[name := f"t{i}"])
            graph.node.add(op_type="MatMul", input=[last, name], output=[f"m{i}"])
            graph.node.add(op_type="Tanh", input=[f"m{i}"], output=[last := f"v{i}"])
    graph.output.append(tensor_info(last, ("n", WIDTH)))
    path.write_bytes(model.SerializeToString())
    return f"v{layers // 2}"


def measure(args: argparse.Namespace, source: Path, *flags: str) -> str:
    with tempfile.TemporaryDirectory(dir=source.parent) as folder:
        try:
            cost = run_once([args.onnxcut, source, *flags, "-o", Path(folder) / "out.onnx"], args.timeout)
        except ToolFailed as failure:
            return str(failure)
    return f"{cost.processor_seconds:.2f} s, {cost.megabytes:.0f} MB"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def command_for(job: Job, folder: Path, args: argparse.Namespace) -> Command:
    """Writes what the job reads into the folder. The command writes into its subfolder `out`."""
    source, flags = folder / "model.onnx", job.flags.split()
    source.write_bytes(job.model.SerializeToString())
    (folder / "out").mkdir()
    if job.steps:
        (folder / "recipe.json").write_text(job.recipe())
        flags += ["--recipe", str(folder / "recipe.json")]
    if job.command == "inspect":
        return [args.onnxcut, "inspect", source, *flags]
    if job.command == "join":
        run_once([args.onnxcut, "split", source, *flags, "-o", folder / "parts"], args.timeout)
        source, flags = folder / "parts", []
    result = folder / ("out/parts" if job.command == "split" else "out/model.onnx")
    return [args.onnxcut, *job.command.split(), source, *flags, "-o", result]


def seconds_and_bytes(job: Job, args: argparse.Namespace) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = command_for(job, folder, args)
        seconds = min(run_once(command, args.timeout).processor_seconds for _ in range(args.runs))
        return seconds, sum(path.stat().st_size for path in (folder / "out").rglob("*") if path.is_file())


def measure_case(case: Case, args: argparse.Namespace) -> bool:
    """Prints the case's row, and returns whether its time and its output size grow about linearly."""
    label = (case.name, f"{case.usual:,} {case.unit}")
    try:
        (usual, small), (tenfold, large) = (seconds_and_bytes(case.job(case.usual * k), args) for k in (1, FACTOR))
    except ToolFailed as failure:
        print_row(*label, str(failure), "", "", "")
        return False
    written = f"{large / 1e6:.2f} MB, {large / small:.1f}x" if small else ""
    print_row(*label, f"{usual:.2f} s", f"{tenfold:.2f} s", f"{tenfold / usual:.1f}x", written)
    return tenfold <= MAX_GROWTH * usual and large <= MAX_GROWTH * small


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--onnxcut", type=Path, default=ROOT / "build/onnxcut")
    parser.add_argument("--cases", default="", metavar="REGEX", help="only those whose name and unit match")
    parser.add_argument("--runs", type=int, default=3, help="of each case; the fastest counts")
    parser.add_argument("--forms", nargs="*", choices=FORMS, default=list(FORMS))
    parser.add_argument("--nodes", nargs="+", type=int, default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--gigabytes", type=float, default=8, help="of external weights; needs twice that on disk")
    parser.add_argument("--timeout", type=float, default=600)
    args = parser.parse_args()

    cases = [case for case in CASES if re.search(args.cases, f"{case.name} {case.unit}")]
    if cases:
        print_row("Step or command", "Usual size", "Time", f"At {FACTOR}x", "Growth", f"Written at {FACTOR}x")
        print_row(*["---"] * 6)
    failed = [f"{case.name} ({case.unit})" for case in cases if not measure_case(case, args)]

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "model.onnx"

        def measure_form(form: str, count: int) -> str:
            write_form(form, count, source)
            return measure(args, source)

        if args.forms:
            print()
            print_row("Form", *(f"{count:,} nodes" for count in args.nodes))
            print_row(*["---"] * (1 + len(args.nodes)))
        for form in args.forms:
            print_row(form, *(measure_form(form, count) for count in args.nodes))
        if args.gigabytes:
            middle = write_large_weights(args.gigabytes, source)
            print()
            print_row("External weights", "Simplify", "Cut in half")
            print_row(*["---"] * 3)
            print_row(f"{args.gigabytes:g} GiB", measure(args, source), measure(args, source, "--outputs", middle))
    if failed:
        sys.exit(f"Failed, or grew more than {MAX_GROWTH} times: {', '.join(failed)}")


if __name__ == "__main__":
    main()
