"""Making models from ONNX text, and running them in ONNX Runtime."""

import re
import runpy
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from detections import input_shape, picture
from harness import Runner, Tensors, operators
from onnx.reference import ReferenceEvaluator
from traps import random_feeds as random_feeds

ROOT = Path(__file__).parents[2]


def parse(text: str, opset: int = 17, **weights: np.ndarray) -> onnx.ModelProto:
    """A model from ONNX text, whose header may be left out. Keyword arguments become initializers."""
    header = "" if text.lstrip().startswith("<") else f'<ir_version: 8, opset_import: ["" : {opset}]>\n'
    model = onnx.parser.parse_model(header + text)
    if header and "com.microsoft." in text:
        model.opset_import.add(domain="com.microsoft", version=1)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    return model


def run(model: onnx.ModelProto, feeds: Tensors) -> Tensors:
    """The outputs by name. Feeds that the model does not take are ignored."""
    names = {value.name for value in model.graph.input}
    return Runner(model)({name: value for name, value in feeds.items() if name in names})


def run_reference(model: onnx.ModelProto, feeds: Tensors) -> Tensors:
    """As `run`, in ONNX's reference evaluator, for what ONNX Runtime has no kernel for."""
    evaluator = ReferenceEvaluator(model)
    return dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))


def assert_same_results(
    original: onnx.ModelProto, result: onnx.ModelProto, feeds: Tensors | None = None, tolerance: float = 1e-5
) -> None:
    feeds = random_feeds(original, 0) if feeds is None else feeds
    expected, actual = run(original, feeds), run(result, feeds)
    assert list(actual) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=tolerance, atol=tolerance, err_msg=name, strict=True)


def op_types(model: onnx.ModelProto) -> list[str]:
    """In order, without Constants, with subgraphs."""
    return [node.op_type for node in operators(model)]


def op_counts(model: onnx.ModelProto) -> Counter[str]:
    return Counter(op_types(model))


def shapes(values: list[onnx.ValueInfoProto]) -> dict[str, list[int | str]]:
    """The declared shapes of `graph.input` or `graph.output`; a dimension with no name is ""."""
    return {
        value.name: [d.dim_value if d.HasField("dim_value") else d.dim_param for d in value.type.tensor_type.shape.dim]
        for value in values
    }


def constant(model: onnx.ModelProto, name: str) -> np.ndarray:
    return next(onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer if tensor.name == name)


def scene_feeds(detector: onnx.ModelProto) -> Tensors:
    """An image of a dozen objects, as the sample detectors take it."""
    return picture(input_shape(detector), 7)


def toy_model() -> onnx.ModelProto:
    """What the manual calls model.onnx."""
    model: onnx.ModelProto = runpy.run_path(str(ROOT / "examples/make_toy_model.py"))["toy_model"]()
    return model


@dataclass
class CodeBlock:
    language: str
    text: str
    notes: dict[str, str]


def code_blocks(page: Path) -> list[CodeBlock]:
    """The fenced blocks of a Markdown page, each with the <!-- key: value --> on the line before it."""
    blocks = re.findall(r"^(?:<!-- (\w+): (.*?) -->\n)?```(\w*)\n((?s:.*?))^```", page.read_text(), flags=re.MULTILINE)
    return [CodeBlock(language, text, {key: value}) for key, value, language, text in blocks]
