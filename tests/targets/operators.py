"""Checks a built-in target against its toolchain, with ONNX's operator tests and the models of probes.txt.

A test that `--target` accepts must convert and give the right values, and a tenth at most may be refused. With --without,
the tests reach the toolchain only simplified, and the count for each operator shows what the target's file should say.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
from harness import Failure, Runner, Tensors, brief
from onnx import numpy_helper
from toolchains import TOOLCHAINS, Toolchain

SECONDS, BYTES = 120, 16 << 30
TYPES = {"float32", "int32", "int64", "bool"}
PADDED = {"Compress", "NonMaxSuppression", "NonZero", "Unique"}


@dataclass
class Case:
    model: onnx.ModelProto
    feeds: Tensors
    expected: Tensors


@dataclass
class Verdict:
    kind: str  # right, refused or FAILED
    detail: str = ""
    operators: list[str] = field(default_factory=list)  # of the file that the toolchain was given


def is_judged(array: np.ndarray) -> bool:
    """Where moving the second axis to the end keeps the shape, nothing would tell whether a converter did."""
    is_ambiguous = array.ndim > 2 and np.moveaxis(array, 1, -1).shape == array.shape
    return array.size > 0 and array.dtype.name in TYPES and not is_ambiguous


def difference(actual: Tensors, expected: Tensors, tolerance: float) -> str:
    for name, wanted in expected.items():
        if actual[name].size != wanted.size:
            return f"{name} has the shape {actual[name].shape}, not {wanted.shape}"
        got = actual[name].reshape(wanted.shape)
        allowed = tolerance if wanted.dtype.kind == "f" else 0
        wrong = ~np.isclose(got, wanted, rtol=allowed, atol=allowed, equal_nan=True)
        if wrong.any():
            return f"{wrong.sum()} of {wrong.size} in {name} differ, such as {got[wrong][0]} for {wanted[wrong][0]}"
    return ""


def operator_test(folder: Path) -> Case | None:
    """With every input but the first as a constant, as exports have them. None unless ONNX Runtime passes it."""
    model = onnx.load(folder / "model.onnx")
    graph = model.graph
    has_only_tensors = all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output))
    if not graph.input or not has_only_tensors or PADDED.intersection(node.op_type for node in graph.node):
        return None

    def read(side: str, values: list[onnx.ValueInfoProto]) -> Tensors:
        files = (folder / f"test_data_set_0/{side}_{index}.pb" for index in range(len(values)))
        return {
            x.name: numpy_helper.to_array(onnx.load_tensor(file)).copy() for x, file in zip(values, files, strict=True)
        }

    (name, first), *others = read("input", graph.input).items()
    case = Case(model, {name: first}, read("output", graph.output))
    if not all(map(is_judged, (first, *case.expected.values()))):
        return None
    graph.initializer.extend(numpy_helper.from_array(value, other) for other, value in others)
    del graph.input[1:]
    try:
        return None if difference(Runner(model)(case.feeds), case.expected, 1e-4) else case
    except Failure:
        return None


def probe(text: str, opset: str) -> Case:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset or 18}]> probe {text}')
    rng, feeds = np.random.default_rng(0), {}
    for value in model.graph.input:
        shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        feeds[value.name] = np.array(
            rng.uniform(-2, 2, shape) if dtype.kind == "f" else rng.integers(0, 3, shape), dtype
        )
    for value in [value for value in model.graph.input if value.name.startswith("w")]:
        model.graph.initializer.append(numpy_helper.from_array(feeds.pop(value.name), value.name))
        model.graph.input.remove(value)
    expected = Runner(model)(feeds)
    for output in model.graph.output:
        result = expected[output.name]
        dtype = onnx.helper.np_dtype_to_tensor_dtype(result.dtype)
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, dtype, result.shape))
    return Case(model, feeds, expected)


def fits_float16(case: Case, tolerance: float) -> bool:
    """False where merely rounding the inputs changes the answer, as in a Softmax of 10000 and 10001."""
    rounded = {
        name: x.astype(np.float16).astype(x.dtype) if x.dtype.kind == "f" else x for name, x in case.feeds.items()
    }
    return not difference(Runner(case.model)(rounded), case.expected, tolerance)


def cases() -> dict[str, Callable[[], Case | None]]:
    folders = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())
    tests = {folder.name: partial(operator_test, folder) for folder in folders if "expanded" not in folder.name}
    text = Path(__file__).with_name("probes.txt").read_text(encoding="utf-8")
    found = re.findall(r"^(\w+)@?(\d*): (.*)", text, re.M)
    return tests | {f"probe_{name}": partial(probe, graph, opset) for name, opset, graph in found}


def in_toolchain(toolchain: Toolchain, case: Case, path: Path) -> Verdict:
    """In a process of its own, since a toolchain may crash, hang or take all memory."""
    log, answer = path.with_name("log.txt"), path.with_name("answer.txt")

    def child() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
        with log.open("w") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        try:
            actual = toolchain.convert(path, path.parent)(case.feeds)
            answer.write_text(difference(actual, case.expected, toolchain.tolerance))
        except (Exception, SystemExit) as error:  # noqa: BLE001 (toolchains raise anything)
            answer.write_text(brief(error.__cause__ or error) or type(error).__name__)

    sys.stdout.flush()
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(SECONDS)
    process.kill()
    process.join()
    fault = answer.read_text() if answer.exists() else "crashed, or hung"
    on_cpu = re.search(r"^On the CPU: .*", log.read_text(errors="replace"), re.M)
    operators = sorted({node.op_type for node in onnx.load(path).graph.node})
    return Verdict("FAILED" if fault else "right", fault or (on_cpu[0] if on_cpu else ""), operators)


def judge(args: argparse.Namespace, case: Case, folder: Path) -> Verdict:
    toolchain, source, path = TOOLCHAINS[args.target], folder / "source.onnx", folder / "prepared.onnx"
    onnx.save(case.model, source)
    options = [] if args.without else ["--target", args.target]
    options += [] if args.verify else ["--no-verify"]
    done = subprocess.run([args.onnxcut, source, "-o", path, *options], capture_output=True, text=True)
    if done.returncode:
        is_refusal = done.returncode == 1 and not path.exists()
        return (
            Verdict("refused", brief(re.split(r"\n *(To|Nothing) ", done.stderr)[0]))
            if is_refusal
            else Verdict("FAILED", brief(done.stderr))
        )
    parts = [version(toolchain.package).encode(), path.read_bytes(), *(x.tobytes() for x in case.feeds.values())]
    saved = args.cache / f"{toolchain.package}-{hashlib.sha256(b''.join(parts)).hexdigest()}.json"
    if saved.exists():
        return Verdict(**json.loads(saved.read_text()))
    verdict = in_toolchain(toolchain, case, path)
    if verdict.kind == "right":
        saved.write_text(json.dumps(asdict(verdict)))
    return verdict


def listed_operators(args: argparse.Namespace, target: str) -> set[str]:
    file = json.loads(subprocess.check_output([args.onnxcut, "list", "targets", "--show", target]))
    inherited = listed_operators(args, file["extends"]) if "extends" in file else set()
    return {name for name in inherited.union(file["ops"]) if file["ops"].get(name) is not False}


def confirmed(verdicts: Iterable[Verdict]) -> Counter[str]:
    return Counter(op_type for verdict in verdicts if verdict.kind == "right" for op_type in verdict.operators)


def print_operators(verdicts: list[Verdict]) -> None:
    tried = Counter(op_type for verdict in verdicts for op_type in verdict.operators)
    right = confirmed(verdicts)
    for op_type in sorted(tried):
        print(f"{op_type}: right in {right[op_type]} of {tried[op_type]}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TOOLCHAINS)
    parser.add_argument("--onnxcut", default="build/onnxcut")
    parser.add_argument("--without", action="store_true")
    parser.add_argument("--verify", action="store_true", help="let onnxcut verify each result too")
    parser.add_argument("--only", default="", metavar="REGEX", help="the tests to run")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run each Nth of them")
    parser.add_argument("--cache", type=Path, default=Path("build/verdicts"), help="for the files that were right")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    toolchain, verdicts = TOOLCHAINS[args.target], {}
    toolchain.load()
    for name, make in [item for item in cases().items() if re.search(args.only, item[0])][:: args.every]:
        case = make()
        if case and toolchain.in_float16 and ("_exact_" in name or not fits_float16(case, toolchain.tolerance)):
            print(f"{name}: left out, since float16 cannot hold its numbers")
        elif case and any(node.op_type in toolchain.lacks for node in case.model.graph.node):
            print(f"{name}: left out, since {toolchain.package} lacks its operator")
        elif case:
            with tempfile.TemporaryDirectory() as folder:
                verdict = verdicts[name] = judge(args, case, Path(folder))
            if verdict.detail:
                print(f"{name}: {verdict.kind}: {verdict.detail} [{' '.join(verdict.operators)}]", flush=True)
    is_whole = not args.only and args.every == 1
    if args.without:
        print_operators(list(verdicts.values()))
    elif is_whole:
        print(
            "Listed, and in no right result:",
            *sorted(listed_operators(args, args.target) - set(confirmed(verdicts.values()))),
        )
    counts = {
        what: Counter(verdict.kind for name, verdict in verdicts.items() if name.startswith(prefix))
        for prefix, what in (("test_", "operator tests"), ("probe_", "probes"))
    }
    print(f"{args.target}, with {toolchain.package} {version(toolchain.package)} and onnx {onnx.__version__}:")
    for what, count in counts.items():
        print(f"  {count.total()} {what}: {count['right']} right, {count['refused']} refused, {count['FAILED']} failed")
    tests = counts["operator tests"]
    refuses_too_many = is_whole and tests["refused"] > tests.total() / 10
    return int(not verdicts or refuses_too_many or any(count["FAILED"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
