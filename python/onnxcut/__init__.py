"""Cut, simplify and edit ONNX models, and make detectors static.

Each function takes a path, bytes, an onnx.ModelProto or a Model, and never changes it.
"""

from ._commands import (
    Comparison,
    Options,
    Report,
    Result,
    compare,
    cut,
    inspect,
    join,
    load,
    make_static,
    network_nodes,
    run,
    run_recipe,
    simplify,
    split,
)
from ._core import Error, Graph, InputError, Model, Node, RemovedError, RequestError, Value
from ._core import version as _version

__version__ = _version()
__all__ = [
    "Comparison",
    "Error",
    "Graph",
    "InputError",
    "Model",
    "Node",
    "Options",
    "RemovedError",
    "Report",
    "RequestError",
    "Result",
    "Value",
    "compare",
    "cut",
    "inspect",
    "join",
    "load",
    "make_static",
    "network_nodes",
    "run",
    "run_recipe",
    "simplify",
    "split",
]
