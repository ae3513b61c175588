"""Runs a tool on a scrambled copy of a model: scramble.py TOOL MODEL [ARGUMENT...]."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from harness import graphs


def scrambled(model, seed):
    """Every node and inner tensor renamed at random, and the nodes in another valid order."""
    rng = random.Random(seed)
    names = {"": ""} | {value.name: value.name for value in (*model.graph.input, *model.graph.output)}

    def renamed(name):
        return names.setdefault(name, f"{rng.getrandbits(48):x}")

    def reads(node):
        inner = [
            name for a in node.attribute if a.HasField("g") for g in graphs(a.g) for n in g.node for name in n.input
        ]
        return [*node.input, *inner]

    for graph in graphs(model.graph):
        for item in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
            item.name = renamed(item.name)
        for node in graph.node:
            node.name = f"{rng.getrandbits(48):x}"
            node.input[:], node.output[:] = map(renamed, list(node.input)), map(renamed, list(node.output))
    ready = {}
    for node in model.graph.node:
        ready |= dict.fromkeys(
            node.output, max((ready.get(name, 0) for name in reads(node)), default=0) + rng.uniform(0.1, 9)
        )
    model.graph.node.sort(key=lambda node: ready[node.output[0]])
    return model


if __name__ == "__main__":
    tool, source, *arguments = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(scrambled(onnx.load(source), seed=2), copy := Path(folder, "scrambled.onnx"))
        sys.exit(subprocess.run([tool, copy, *arguments]).returncode)
