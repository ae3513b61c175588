"""The Python calls that docs/coming-from.md sets side by side, and a model to make them on."""

import re
from pathlib import Path

import numpy as np
import onnx

PAGE = (Path(__file__).parents[2] / "docs/coming-from.md").read_text()
TEXT = """<ir_version: 8, opset_import: ["" : 17]>
g (float[n,2] x) => (float[n,2] y) <float[2] w = {2, 3}, float[2] k = {4, 9}> {
  r = Sqrt(k) a = Mul(x, w) b = LeakyRelu<alpha = 0.5>(a) y = Add(b, r) }"""


def rows(heading):
    """Theirs and ours, from the table under that heading."""
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^\| `([^`]*)` \| `([^`]*)`.*\|$", section, re.MULTILINE)


def sample_model():
    return onnx.parser.parse_model(TEXT)


def edit_with_onnxcut(code):
    import onnxcut

    model = onnxcut.load(sample_model())
    graph = model.graph
    scope = {"model": model, "graph": graph, "node": graph.node("op:LeakyRelu"), **graph.tensors}
    scope.update(onnxcut=onnxcut, np=np, onnx=onnx, proto=sample_model())
    exec(code, scope)
    return scope["model"].to_proto()
