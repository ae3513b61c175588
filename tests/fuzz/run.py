"""Runs libFuzzer targets, from seeds that are made out of the repository's own files: run.py BUILD SECONDS [NAME...]."""

import contextlib
import io
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]


def models() -> Iterator[bytes]:
    for trap in sorted(ROOT.glob("tests/traps/*.onnxtxt")):
        yield onnx.parser.parse_model(trap.read_text()).SerializeToString()
    for cases in sorted(ROOT.glob("tests/rules/*.txt")):
        for case in re.split(r"^== ", cases.read_text(), flags=re.MULTILINE):
            opset = re.search(r"^opsets:.* (\d+)$", case, re.MULTILINE)
            if graph := re.search(r"^(\(.*)^->", case, re.MULTILINE | re.DOTALL):
                header = f'<ir_version: 8, opset_import: ["" : {opset[1] if opset else 17}]> case '
                with contextlib.suppress(onnx.parser.ParseError):
                    yield onnx.parser.parse_model(header + graph[1]).SerializeToString()


def arrays() -> Iterator[bytes]:
    for dtype in ("<f4", ">f8", "<f2", ">i2", "u1", "<i8", "?", "<c8", "<U3", "S2"):
        for shape, version in (((), (1, 0)), ((2, 3), (2, 0)), ((2, 0, 1), (3, 0))):
            np.lib.format.write_array(file := io.BytesIO(), np.ones(shape, dtype, order="F"), version)  # type: ignore[no-untyped-call]
            yield file.getvalue()
    for save in (np.savez, np.savez_compressed):
        save(file := io.BytesIO(), np.ones(3), named=np.eye(2))
        yield file.getvalue()
    yield onnx.numpy_helper.from_array(np.eye(2), "named").SerializeToString()


def patterns() -> Iterator[bytes]:
    yield b"(x, w) => (y) { c = Conv<strides = @s>(x, w) y = LeakyRelu<alpha = @a>(c) }\0(c) => (y) { y = Elu<alpha = @a>(c) }"
    yield b"(float[n,3,h,w] x) => (y) <float c = {2}> { y = Mul(c, x) }\0(x) => (y) { y = Add(x, x) }"
    yield b'(x) => (y) { s = Sigmoid(x) y = Mul(x, s) }\0(x) => (y) { y = vendor.Swish<names = ["a"]>(x) }'
    yield b"(x, k) => (v, i) { v, i = TopK(x, k) }\0(x, k) => (v, i) { v, i = TopK<largest = 0>(x, k) }"
    yield b'(x) => (y) { y = Relu(x) }\0<opset_import: ["" : 13]> g (x) => (y) { z = Constant<value = float {0}>() y = Max(x, z) }'


def recipes() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in sorted(ROOT.glob("recipes/*.json")) if ".schema" not in path.name)
    for page in sorted(ROOT.glob("docs/*.md")):
        for text in re.findall(r"```json\n(.*?)```", page.read_text(), re.DOTALL):
            yield (text if '"steps"' in text else f'{{"version": 1, "steps": [{text}]}}').encode()


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "reader": models,
    "simplifier": models,
    "tensors": arrays,
    "pattern": patterns,
    "recipe": recipes,
}


def fuzz(build: Path, name: str, seconds: str) -> bool:
    """The corpus and any findings stay in BUILD/fuzz/NAME."""
    folder = build / "fuzz" / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]()):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", "-timeout=20", "-max_len=4096", "-print_final_stats=1", "-verbosity=0"]
    return subprocess.run([build / "tests" / f"fuzz_{name}", *options, "corpus"], cwd=folder).returncode == 0


if __name__ == "__main__":
    failed = [name for name in sys.argv[3:] or SEEDS if not fuzz(Path(sys.argv[1]).resolve(), name, sys.argv[2])]
    sys.exit(f"findings in: {', '.join(failed)}" if failed else 0)
