"""Runs a simplifier on models built to catch careless rewrites: traps.py 'onnxcut {in} -o {out}' [FOLDER]."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import Failure, Runner, Tensors, operators, run_tool, signature


def fed_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Before IR version 4 every weight had to be listed as an input; those are not fed."""
    weights = {tensor.name for tensor in model.graph.initializer} if model.ir_version < 4 else set()
    return [value for value in model.graph.input if value.name not in weights]


def random_feeds(model: onnx.ModelProto, seed: int) -> Tensors:
    rng, sizes, feeds = np.random.default_rng(seed), {}, {}
    for value in fed_inputs(model):
        tensor = value.type.tensor_type
        shape = [
            dim.dim_value
            if dim.dim_value > 0
            else sizes.setdefault(dim.dim_param or (value.name, axis), 3 + seed % 2 + 2 * len(sizes))
            for axis, dim in enumerate(tensor.shape.dim)
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        data = (
            rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2 if dtype.kind == "b" else 4, shape)
        )
        feeds[value.name] = np.asarray(data).astype(dtype)
    return feeds


def same(expected: np.ndarray, actual: np.ndarray) -> bool:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    if expected.dtype.kind == "f":
        return np.allclose(actual, expected, rtol=1e-4, atol=1e-5, equal_nan=True)
    return np.array_equal(actual, expected)


def judge(template: str, trap: Path, folder: Path) -> None:
    original = onnx.parser.parse_model(trap.read_text())
    source = folder / f"{trap.stem}.onnx"
    onnx.save(original, source)
    result = run_tool(template, source, folder / f"{trap.stem}.out.onnx")
    for side in (fed_inputs, lambda model: model.graph.output):
        if signature(side(original)) != signature(side(result)):
            raise Failure("inputs or outputs changed")
    if any(entry not in result.metadata_props for entry in original.metadata_props):
        raise Failure("metadata lost")
    if result.ByteSize() > original.ByteSize() + 65536:
        raise Failure(f"grew to {result.ByteSize()} bytes")
    before, after = (
        [node.op_type for node in operators(model)].count("DequantizeLinear") for model in (original, result)
    )
    if after < before:
        raise Failure("quantization folded away")
    run_original, run_result = Runner(original), Runner(result)
    for seed in range(8):
        feeds = random_feeds(original, seed)
        actual = run_result(feeds)
        for name, expected in run_original(feeds).items():
            if not same(expected, actual[name]):
                raise Failure(f"output {name} differs")


def main(template: str, traps_folder: Path = Path(__file__).parent.parent / "traps") -> int:
    traps, failed = sorted(Path(traps_folder).glob("*.onnxtxt")), 0
    with tempfile.TemporaryDirectory() as folder:
        for trap in traps:
            try:
                judge(template, trap, Path(folder))
            except Failure as failure:
                failed += 1
                print(f"{trap.stem}: {failure}")
    print(f"{len(traps) - failed} of {len(traps)} traps survived")
    return int(failed > 0 or not traps)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
