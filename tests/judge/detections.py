"""Judges a rewritten detector by its detections: detections.py [--static] 'onnxcut {in} -o {out}' MODEL...

With --static, the flag is passed on (and --input-shape, where the input is dynamic), and the
result must also keep the guarantees in docs/static.md. It takes models like the samples: one
image in an input "image", and outputs with one row for each detection, "scores" among them.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnx
from harness import Failure, Runner, Tensors, graphs, operators, run_tool, signature
from onnx import helper, numpy_helper
from scenes import scene

OBJECT_COUNTS = (0, 0, 1, 2, 3, 5, 8, 12, 20, 40, 80, 150)
COUNT, OVERFLOW = "num_detections", "overflow"


def input_shape(model: onnx.ModelProto, other_size: bool = False) -> list[int]:
    dims = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    return dims if all(dims) else [*dims[:-2], *((301, 250) if other_size else (224, 288))]


def picture(shape: list[int], seed: int) -> Tensors:
    """Detectron2 takes [3, H, W] in 0..255, torchvision [1, 3, H, W] in 0..1."""
    image = scene(np.random.default_rng(seed), *shape[-2:], OBJECT_COUNTS[seed % len(OBJECT_COUNTS)]).image.astype(
        np.float32
    )
    return {"image": image if len(shape) == 3 else image[None] / 255}


def require_static(model: onnx.ModelProto) -> None:
    """Shapes are inferred afresh by the onnx package; the file's declared shapes are ignored."""
    kinds = [node.op_type for node in operators(model)]
    if left := {"NonZero", "Compress", "Unique", "If", "Shape", "Size"}.intersection(kinds):
        raise Failure(f"still has {sorted(left)}")
    if any(node.domain not in ("", "ai.onnx") for node in operators(model)):
        raise Failure("has operators outside the standard domain")
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    for graph in graphs(bare.graph):
        del graph.value_info[:]
    for output in bare.graph.output:
        output.type.tensor_type.ClearField("shape")
    bare = onnx.shape_inference.infer_shapes(bare, strict_mode=True, data_prop=True)
    static = {tensor.name for tensor in bare.graph.initializer} | {
        value.name
        for graph in graphs(bare.graph)
        for value in (*graph.value_info, *graph.output)
        if value.type.tensor_type.HasField("shape")
        and all(dim.HasField("dim_value") for dim in value.type.tensor_type.shape.dim)
    }
    if loose := [output.name for output in bare.graph.output if output.name not in static]:
        raise Failure(f"outputs {loose} are not static")
    near_nms = {node.output[0] for node in operators(bare) if node.op_type == "NonMaxSuppression"}
    for _ in range(2):
        near_nms |= {name for node in operators(bare) if near_nms.intersection(node.input) for name in node.output}
    produced = {name for node in operators(bare) for name in node.output if name}
    if dynamic := produced - static - near_nms:
        raise Failure(f"{len(dynamic)} tensors are not static, such as {min(dynamic)}")
    if unwritten := produced - {
        value.name for graph in graphs(model.graph) for value in (*graph.value_info, *graph.output)
    }:
        raise Failure(f"{len(unwritten)} tensors have no value_info, such as {min(unwritten)}")


def without_padding(outputs: Tensors) -> Tensors:
    count = int(outputs[COUNT].item())
    rows = {name: value for name, value in outputs.items() if name not in (COUNT, "image_size")}
    if any(value[count:].any() for value in rows.values()):
        raise Failure("padding is not zero")
    return outputs | {name: value[:count] for name, value in rows.items()}


def differing_rows(expected: Tensors, actual: Tensors) -> int:
    """Rows pair up in any order, since rounding may swap scores that nearly tie; scores must still fall."""
    if "image_size" in expected and not np.array_equal(expected["image_size"], actual["image_size"]):
        raise Failure("image_size differs")
    if (np.diff(actual["scores"]) > 1e-5).any():
        raise Failure("detections are not in order of score")
    names = [name for name in expected if name != "image_size"]
    for name in names:
        if len(expected["scores"]) and actual[name].shape != (len(actual["scores"]), *expected[name].shape[1:]):
            raise Failure(f"output {name} has shape {actual[name].shape}, not {expected[name].shape}")
    free = set(range(len(actual["scores"])))
    missed = 0
    for row, score in enumerate(expected["scores"]):
        near = (other for other in np.flatnonzero(abs(actual["scores"] - score) < 1e-4) if other in free)
        match = next(
            (
                other
                for other in near
                if all(np.allclose(actual[n][other], expected[n][row], rtol=1e-4, atol=2e-3) for n in names)
            ),
            None,
        )
        missed += match is None
        free.discard(match)
    return max(missed, len(free))


def latency_ratio(original: onnx.ModelProto, result: onnx.ModelProto, feeds: Tensors) -> float:
    runners, times = [Runner(model, optimise=True) for model in (original, result)], [[], []]
    for _ in range(5):
        for runner, samples in zip(runners, times, strict=False):
            start = time.perf_counter()
            runner(feeds)
            samples.append(time.perf_counter() - start)
    return min(times[1]) / min(times[0])


def with_constants(model: onnx.ModelProto, choose: Callable[[onnx.NodeProto, float], float | None]) -> onnx.ModelProto:
    """A copy in which `choose` may give another value to a node's last input, where that is a float Constant."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    nodes = [node for graph in graphs(copy.graph) for node in graph.node]
    constants = {node.output[0]: node.attribute[0].t for node in nodes if node.op_type == "Constant"}
    for node in nodes:
        tensor = constants.get(node.input[-1]) if node.input else None
        if tensor is None or tensor.data_type != tensor.FLOAT or (old := numpy_helper.to_array(tensor)).size != 1:
            continue
        if (new := choose(node, old.item())) is not None:
            tensor.CopyFrom(numpy_helper.from_array(np.full_like(old, new)))
    return copy


def variants(model: onnx.ModelProto) -> dict[str, onnx.ModelProto]:
    """The same detector with other thresholds, to reach cases that the images alone do not."""
    last_nms = [node for node in operators(model) if node.op_type == "NonMaxSuppression"][-1].output[0]

    def is_score_test(node: onnx.NodeProto, value: float) -> bool:
        return node.op_type == "Greater" and 0 < value < 1

    def deep(node: onnx.NodeProto, value: float) -> float | None:
        return 0.0 if is_score_test(node, value) else 0.02 if node.output[0] == last_nms else None

    def few(node: onnx.NodeProto, value: float) -> float | None:
        return 0.9 if is_score_test(node, value) else None

    def no_proposals(node: onnx.NodeProto, value: float) -> float | None:
        return 1e4 if node.op_type in ("Greater", "GreaterOrEqual", "Less") and 0 <= value < 1 else None

    choices = {"survivors rank deep": deep, "few detections": few, "nothing passes": no_proposals}
    return {name: with_constants(model, choose) for name, choose in choices.items()}


def rewrite(template: str, source: Path, folder: Path, static: bool) -> onnx.ModelProto:
    original = onnx.load(source)
    flags = ["--static"] * static
    if static and any(dim.dim_param for dim in original.graph.input[0].type.tensor_type.shape.dim):
        flags += ["--input-shape", "image:" + ",".join(map(str, input_shape(original)))]
    result = run_tool(template, source, Path(tempfile.mkdtemp(dir=folder)) / source.name, *flags)
    added = [COUNT] * static + [OVERFLOW] * ("--target" in template)
    kept = [output for output in result.graph.output if output.name not in added]
    if signature(kept) != signature(original.graph.output) or signature(result.graph.input) != signature(
        original.graph.input
    ):
        raise Failure("inputs or outputs changed")
    if static:
        require_static(result)
        if helper.make_tensor_value_info(COUNT, onnx.TensorProto.INT32, [1]).type not in [
            out.type for out in result.graph.output if out.name == COUNT
        ]:
            raise Failure(f"has no output {COUNT} of type int32 [1]")
    return result


def compare(
    original: onnx.ModelProto, result: onnx.ModelProto, static: bool, seeds: Iterable[int], is_variant: bool = False
) -> int:
    """Returns how many detections were compared."""
    run_original, run_result = Runner(original), Runner(result)
    detections, differences = 0, []
    for seed in seeds:
        feeds = picture(input_shape(original, other_size=not static and seed % 2 == 1), seed)
        try:
            expected = run_original(feeds)
        except Failure:  # Some exports fail when no proposal survives; a static one must report none.
            if static and run_result(feeds)[COUNT].item() != 0:
                raise Failure(f"image {seed}: detections where there is no proposal") from None
            continue
        actual = run_result(feeds)
        if actual.pop(OVERFLOW, np.False_).any():
            if is_variant:
                continue
            raise Failure(f"image {seed}: a capacity overflowed")
        detections += len(expected["scores"])
        if rows := differing_rows(expected, without_padding(actual) if static else actual):
            differences.append((seed, rows))
            if not len(expected["scores"]):
                raise Failure(f"image {seed}: {rows} detections where the original has none")
    # Rounding may move a borderline box across a threshold: on one image, or on any of a variant's.
    if (len(differences) > 1 and not is_variant) or any(rows > 2 for _, rows in differences):
        raise Failure(f"detections differ (image, rows): {differences[:6]}")
    return detections


def judge(template: str, source: Path, folder: Path, static: bool, images: int) -> str:
    original, result = onnx.load(source), rewrite(template, source, folder, static)
    if not (detections := compare(original, result, static, range(images))):
        raise Failure("the original detects nothing, so nothing was compared")
    for name, variant in variants(original).items() if static else ():
        onnx.save(variant, folder / source.name)
        try:
            compare(
                variant, rewrite(template, folder / source.name, folder, static), static, (0, 2, 4, 8), is_variant=True
            )
        except Failure as failure:
            raise Failure(f"when {name}: {failure}") from None
    crowded, sparse = (
        latency_ratio(original, result, picture(input_shape(original), OBJECT_COUNTS.index(n))) for n in (80, 3)
    )
    return f"{detections} detections; nodes {len(operators(original))} -> {len(operators(result))}; run time x{crowded:.2f} crowded, x{sparse:.2f} sparse"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--static", action="store_true")
    parser.add_argument("--images", type=int, default=2 * len(OBJECT_COUNTS))
    parser.add_argument("template")
    parser.add_argument("models", type=Path, nargs="+")
    args = parser.parse_args()
    passed = 0
    with tempfile.TemporaryDirectory() as folder:
        for source in args.models:
            try:
                print(
                    f"{source.stem}: {judge(args.template, source, Path(folder), args.static, args.images)}",
                    flush=True,
                )
                passed += 1
            except Failure as failure:
                print(f"{source.stem}: FAILED: {failure}", flush=True)
    print(f"{passed} of {len(args.models)} detectors pass")
    return int(passed < len(args.models))


if __name__ == "__main__":
    sys.exit(main())
