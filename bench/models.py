"""What the benchmark needs to know about a model, and whether a tool's result still computes the same."""

import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from measure import brief
from numpy.typing import NDArray
from zoo.scenes import scene

Tensors = dict[str, NDArray[Any]]

OBJECT_COUNTS = (80, 0, 0, 1, 2, 3, 5, 8, 12, 20, 40, 150)  # Run time is measured on the first.
DYNAMIC_SIZE = (224, 288)


def operators(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    """Every node but Constants, subgraphs included."""
    for node in graph.node:
        if node.op_type != "Constant":
            yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from operators(attribute.g)


def count_nodes(path: Path) -> int:
    return sum(1 for _ in operators(onnx.load(path, load_external_data=False).graph))


class Session:
    """One thread, and no graph optimizations unless asked for."""

    def __init__(self, model: Path | bytes, optimize: bool = False) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        if not optimize:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])

    def __call__(self, feeds: Tensors) -> Tensors:
        values = self.session.run(None, {value.name: feeds[value.name] for value in self.session.get_inputs()})
        return {output.name: value for output, value in zip(self.session.get_outputs(), values, strict=True)}

    def seconds(self, feeds: Tensors) -> float:
        """Processor time, which other work on the machine disturbs less than wall time."""
        start = time.thread_time()
        self(feeds)
        return time.thread_time() - start


def same_shape_and_type(expected: NDArray[Any], actual: NDArray[Any]) -> bool:
    return (expected.shape, expected.dtype) == (actual.shape, actual.dtype)


def close(expected: NDArray[Any], actual: NDArray[Any]) -> bool:
    if not same_shape_and_type(expected, actual):
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(expected, actual)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(actual, expected, rtol=1e-3, atol=1e-4 * scale, equal_nan=True)


def unmatched_detections(expected: Tensors, actual: Tensors) -> int:
    """Rows pair up in any order, since rounding may swap scores that nearly tie. Padding is ignored."""
    count = int(actual["num_detections"].item()) if "num_detections" in actual else len(actual["scores"])
    names = expected.keys() - {"image_size"}
    if "image_size" in expected and not close(expected["image_size"], actual["image_size"]):
        return count
    if count and any(len(actual[name]) != len(actual["scores"]) for name in names):
        return count

    def rows_match(a: NDArray[Any], b: NDArray[Any]) -> bool:
        return a.shape == b.shape and np.allclose(b, a, rtol=1e-4, atol=2e-3)

    free, missed = set(range(count)), 0
    for row, score in enumerate(expected["scores"]):
        near = free.intersection(np.flatnonzero(abs(actual["scores"] - score) < 1e-4).tolist())
        matches = [
            other for other in near if all(rows_match(expected[name][row], actual[name][other]) for name in names)
        ]
        missed += not matches
        free.difference_update(matches[:1])
    return max(missed, len(free))


class Model:
    """An original model. A detector gets generated images; any other model needs its inputs in NAME.npz beside it."""

    def __init__(self, path: Path) -> None:
        graph = onnx.load(path, load_external_data=False).graph
        self.path = path
        self.nodes = sum(1 for _ in operators(graph))
        self.inputs = [value.name for value in graph.input]
        self.is_detector = self.inputs == ["image"] and any(output.name == "scores" for output in graph.output)
        self.dims = [dim.dim_value for value in graph.input[:1] for dim in value.type.tensor_type.shape.dim]
        layers = [node for node in graph.node if node.op_type in ("Conv", "MatMul", "Gemm")] or graph.node
        self.middle_tensor: str = layers[len(layers) // 2].output[0]

    @property
    def image_shape(self) -> list[int]:
        return self.dims if all(self.dims) else [*self.dims[:-2], *DYNAMIC_SIZE]

    def image_feeds(self, seed: int) -> Tensors:
        """Detectron2 takes [3, H, W] in 0..255, torchvision [1, 3, H, W] in 0..1."""
        height, width = self.image_shape[-2:]
        image = scene(np.random.default_rng(seed), height, width, OBJECT_COUNTS[seed]).image.astype(np.float32)
        return {"image": image if len(self.dims) == 3 else image[None] / 255}

    def samples(self) -> Iterator[Tensors]:
        if self.is_detector:
            is_large = self.path.stat().st_size > 100e6
            yield from map(self.image_feeds, range(1 if is_large else len(OBJECT_COUNTS)))
        elif (file := self.path.with_suffix(".npz")).exists():
            yield dict(np.load(file))

    @cached_property
    def cases(self) -> list[tuple[Tensors, Tensors]]:
        """Inputs and outputs, without the images on which a detector fails because it has no proposals."""
        session, cases = Session(self.path), []
        for feeds in self.samples():
            try:
                cases.append((feeds, session(feeds)))
            except Exception:
                if not self.is_detector:
                    raise
        return cases

    @cached_property
    def is_ill_conditioned(self) -> bool:
        """Whether a change in the inputs' last bit moves the outputs beyond the tolerance, as with a vocoder's phase."""
        if self.is_detector or not self.cases:
            return False
        feeds, expected = self.cases[0]
        nudged = {name: np.nextafter(value, 2 * value) for name, value in feeds.items() if value.dtype.kind == "f"}
        return not all(close(expected[name], value) for name, value in Session(self.path)(feeds | nudged).items())

    @property
    def caveat(self) -> str:
        return " (no sample inputs)" if not self.cases else " (only shapes compared)" * self.is_ill_conditioned

    @cached_property
    def cut_cases(self) -> list[tuple[Tensors, Tensors]]:
        model, name = onnx.load(self.path), self.middle_tensor
        model.graph.output.add(name=name)
        return [(feeds, {name: Session(model.SerializeToString())(feeds)[name]}) for feeds, _ in self.cases[:1]]

    def fault(self, result: Path, is_cut: bool) -> tuple[str, str] | None:
        """Returns a verdict and its reason, or None if the result is valid and correct."""
        cases = self.cut_cases if is_cut else self.cases
        try:
            onnx.checker.check_model(result, full_check=True)
            session = Session(result)
        except Exception as error:  # noqa: BLE001 (the errors of onnx and ONNX Runtime have no narrower base)
            return "invalid", brief(error)
        try:
            pairs = [(expected, session(feeds)) for feeds, expected in cases]
        except Exception as error:  # noqa: BLE001
            return "wrong", f"does not run: {brief(error)}"
        if lost := {name for expected, actual in pairs for name in expected.keys() - actual.keys()}:
            return "wrong", f"has no output {min(lost)}"
        if self.is_detector and not is_cut:
            rows = [count for pair in pairs if (count := unmatched_detections(*pair))]
            # Rounding may move a borderline box across a threshold, so up to two rows of one image may differ.
            return ("wrong", f"detections differ on {len(rows)} images") if len(rows) > 1 or sum(rows) > 2 else None
        same = same_shape_and_type if self.is_ill_conditioned else close
        differing = [name for expected, actual in pairs for name in expected if not same(expected[name], actual[name])]
        return ("wrong", f"output {differing[0]} differs") if differing else None

    @cached_property
    def optimized_session(self) -> Session:
        return Session(self.path, optimize=True)

    def run_time_ratio(self, result: Path) -> float:
        """The result's best time over the original's, in alternating runs with all of ONNX Runtime's optimizations."""
        feeds, session = self.cases[0][0], Session(result, optimize=True)
        times: list[tuple[float, float]] = []
        while len(times) < 2 or (len(times) < 20 and np.sum(times) < 2):
            times.append((self.optimized_session.seconds(feeds), session.seconds(feeds)))
        before, after = np.min(times, axis=0)
        return float(after / before)
