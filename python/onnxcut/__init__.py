"""Cut, simplify and edit ONNX models, and make detectors static.

Each function takes a path, bytes, an onnx.ModelProto or a Model, and never changes it.
"""

from ._checks import explain_errors_of as _explain_errors_of
from ._commands import (
    Comparison,
    Options,
    Report,
    Result,
    Rule,
    builtin_recipe,
    builtin_target,
    catalog,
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
from ._stand_in import stand_in
from .onnxslim import slim

for _class in (Model, Graph, Node, Value):
    _explain_errors_of(_class)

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
    "Rule",
    "Value",
    "builtin_recipe",
    "builtin_target",
    "catalog",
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
    "slim",
    "split",
    "stand_in",
]
