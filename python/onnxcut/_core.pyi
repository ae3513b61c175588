# Written by scripts/python_stub.py.
from collections.abc import Mapping, MutableMapping, Sequence
import os
from typing import Any

import numpy.typing
import onnx


class Error(Exception):
    """The base of onnxcut's errors."""

class InputError(Error):
    """Bad arguments, or a bad file."""

class RequestError(Error):
    """A request that this model does not allow."""

class RemovedError(Error):
    """A node or tensor is used after its removal."""

def version() -> str: ...

class Value:
    """A tensor: an input, an initializer, or a node's output."""

    def __init__(self) -> None: ...

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str:
        """
        A label, which saving makes unique. An output of the same name is renamed with it.
        """

    @name.setter
    def name(self, arg: str, /) -> None: ...

    @property
    def dtype(self) -> str | None:
        """
        The inferred element type, such as 'float32'. Set it for an input, or where none can be inferred.
        """

    @dtype.setter
    def dtype(self, dtype: numpy.typing.DTypeLike | int, /) -> None: ...

    @property
    def shape(self) -> list[int | str] | None:
        """
        The inferred shape, such as ['batch', 3, '?']; None where the rank is unknown. Set it like dtype.
        """

    @shape.setter
    def shape(self, shape: Sequence[int | str | None] | None) -> None: ...

    @property
    def producer(self) -> Node | None:
        """None for an input or an initializer."""

    @property
    def readers(self) -> list[Node]:
        """The nodes that read it, in subgraphs too."""

    def to_numpy(self) -> numpy.typing.NDArray[Any] | None:
        """A copy of a weight's contents; None for a tensor that is computed."""

    def set_numpy(self, array: numpy.typing.ArrayLike) -> None:
        """Replaces a weight's contents, type and shape."""

    def replace_uses(self, other: Value) -> None:
        """
        Makes its readers, but for the producer of `other`, read `other`. Outputs follow, and keep their names.
        """

class Node:
    """An operator in a graph. Once removed, it raises RemovedError."""

    def __init__(self) -> None: ...

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str:
        """It may be empty."""

    @name.setter
    def name(self, arg: str, /) -> None: ...

    @property
    def op_type(self) -> str:
        """Such as 'Conv'. Setting it keeps the inputs, outputs and attributes."""

    @op_type.setter
    def op_type(self, arg: str, /) -> None: ...

    @property
    def domain(self) -> str:
        """Empty for ONNX's own, and for TensorRT's plugins."""

    @domain.setter
    def domain(self, arg: str, /) -> None: ...

    @property
    def graph(self) -> Graph:
        """The graph that holds it."""

    @property
    def inputs(self) -> list[Value | None]:
        """
        None stands for one that is omitted. Changing the list rewires the node.
        """

    @inputs.setter
    def inputs(self, inputs: Sequence[Value | numpy.typing.ArrayLike | None], /) -> None: ...

    @property
    def outputs(self) -> tuple[Value | None, ...]:
        """None stands for one that is omitted."""

    @property
    def output(self) -> Value:
        """The first output."""

    def set_input(self, index: int, value: Value | numpy.typing.ArrayLike | None) -> None:
        """Rewires one input, or adds one; None omits it."""

    def add_output(self, name: str = '') -> Value:
        """Adds an output after the last."""

    @property
    def attributes(self) -> MutableMapping[str, Any]:
        """
        Numbers, text, arrays, graphs and lists of them; None for other kinds. Entries may be set and deleted.
        """

    def set_attribute(self, name: str, value: object | None) -> None:
        """Adds or replaces one; None removes it."""

    def remove(self) -> None:
        """Nothing may read its outputs any more."""

class Graph:
    """A model's main graph, or a subgraph of an If, Loop or Scan."""

    def __init__(self) -> None: ...

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    def __str__(self) -> str: ...

    @property
    def tensors(self) -> dict[str, Value]:
        """A snapshot of those that it defines, by name."""

    @property
    def nodes(self) -> list[Node]:
        """A snapshot, in topological order."""

    @property
    def inputs(self) -> list[Value]:
        """
        Change or assign the list. A computed tensor becomes an input, and a weight an input with a default.
        """

    @inputs.setter
    def inputs(self, arg: Sequence[Value], /) -> None: ...

    @property
    def outputs(self) -> list[Value]:
        """Change or assign the list."""

    @outputs.setter
    def outputs(self, arg: Sequence[Value], /) -> None: ...

    @property
    def initializers(self) -> list[Value]:
        """A snapshot."""

    def node(self, selector: object) -> Node:
        """
        The one node that a name, 're:PATTERN', 'op:TYPE' or a dict of conditions selects.
        """

    def tensor(self, selector: object) -> Value:
        """The one tensor that a selector selects. A node stands for its outputs."""

    def find_nodes(self, selector: object) -> list[Node]:
        """All nodes that a selector selects, in subgraphs too; perhaps none."""

    def find_tensors(self, selector: object) -> list[Value]:
        """All tensors that a selector selects; perhaps none."""

    def add_node(self, op_type: str, inputs: Sequence[Value | numpy.typing.ArrayLike | None], attributes: Mapping[str, object] = {}, *, outputs: int | Sequence[str | Value] = 1, name: str = '', domain: str = '') -> Node:
        """
        Its place follows from its edges. `outputs` is a count, their names, or the tensors that it now gives.
        """

    def add_constant(self, array: numpy.typing.ArrayLike, name: str = '') -> Value:
        """Adds an initializer."""

    def add_input(self, name: str, dtype: numpy.typing.DTypeLike | int, shape: Sequence[int | str | None] | None) -> Value:
        """
        A word in the shape is a symbolic dimension, and None is one without a name.
        """

    def add_output(self, value: Value) -> None:
        """Makes a tensor an output too, after the others."""

    def remove_dead_code(self) -> None:
        """Removes the nodes and initializers that no output needs."""

class Model:
    """A model to edit, run or save."""

    def __init__(self, *, opset: int = 17) -> None:
        """An empty model, to build node by node."""

    def __repr__(self) -> str: ...

    def __copy__(self) -> Model: ...

    def __deepcopy__(self, memo: object) -> Model: ...

    def __getstate__(self) -> tuple[bytes, bool]: ...

    def __setstate__(self, state: tuple[bytes, bool]) -> None: ...

    @staticmethod
    def from_path(path: str | os.PathLike[str], lazy: bool = False) -> Model:
        """
        Reads a file. External data stays in its files until it is needed; with `lazy`, all weights do.
        """

    @staticmethod
    def from_bytes(data: bytes) -> Model:
        """Reads a serialized ModelProto."""

    @staticmethod
    def from_text(text: str) -> Model:
        """Reads ONNX's text syntax."""

    @property
    def graph(self) -> Graph:
        """The main graph."""

    @property
    def opsets(self) -> dict[str, int]:
        """The version of each domain; ONNX's own is ''."""

    @property
    def metadata(self) -> dict[str, str]:
        """A copy of its metadata_props."""

    def set_metadata(self, key: str, value: str | None) -> None:
        """Adds or replaces an entry; None removes it."""

    def copy(self) -> Model:
        """A copy to edit apart from this one. They share the weights."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it, all or nothing, with its inferred shapes."""

    def to_bytes(self) -> bytes:
        """A serialized ModelProto with the weights inside."""

    def to_proto(self) -> onnx.ModelProto:
        """An onnx.ModelProto; this needs the onnx package."""

class ProtoWeights:
    """The large tensors of a ModelProto, as external data in memory."""

    def __init__(self, borrow: bool) -> None: ...

    def add(self, tensor: object, header: bytes, raw_data: bytes) -> str: ...

    def load(self, message: bytes) -> Model: ...

def serialize_field(number: int, messages: Sequence[bytes]) -> bytes: ...

class Job:
    """The command line's flags."""

    def __init__(self) -> None: ...

    @property
    def input_shapes(self) -> list[str]: ...

    @input_shapes.setter
    def input_shapes(self, arg: Sequence[str], /) -> None: ...

    @property
    def dims(self) -> list[str]: ...

    @dims.setter
    def dims(self, arg: Sequence[str], /) -> None: ...

    @property
    def inputs(self) -> list[str]: ...

    @inputs.setter
    def inputs(self, arg: Sequence[str], /) -> None: ...

    @property
    def outputs(self) -> list[str]: ...

    @outputs.setter
    def outputs(self, arg: Sequence[str], /) -> None: ...

    @property
    def tensor_types(self) -> list[str]: ...

    @tensor_types.setter
    def tensor_types(self, arg: Sequence[str], /) -> None: ...

    @property
    def static(self) -> bool: ...

    @static.setter
    def static(self, arg: bool, /) -> None: ...

    @property
    def target(self) -> str: ...

    @target.setter
    def target(self, arg: str, /) -> None: ...

    @property
    def allow_unsupported(self) -> bool: ...

    @allow_unsupported.setter
    def allow_unsupported(self, arg: bool, /) -> None: ...

    @property
    def opset(self) -> int | None: ...

    @opset.setter
    def opset(self, opset: int | None) -> None: ...

    @property
    def ir_version(self) -> int | None: ...

    @ir_version.setter
    def ir_version(self, ir_version: int | None) -> None: ...

    @property
    def lower(self) -> list[str]: ...

    @lower.setter
    def lower(self, arg: Sequence[str], /) -> None: ...

    @property
    def simplify(self) -> bool: ...

    @simplify.setter
    def simplify(self, arg: bool, /) -> None: ...

    @property
    def freeze_inputs(self) -> bool: ...

    @freeze_inputs.setter
    def freeze_inputs(self, arg: bool, /) -> None: ...

    @property
    def verify(self) -> bool | None: ...

    @verify.setter
    def verify(self, verify: bool | None) -> None: ...

    def set_rules(self, skip: Sequence[str], exact: bool) -> None: ...

    def set_logging(self, verbose: bool, print_steps: bool) -> None: ...

    def set_data(self, paths: Sequence[str | os.PathLike[str]], samples: Sequence[Sequence[tuple[str, object]]]) -> None: ...

    def find_recipe(self, name: str | os.PathLike[str]) -> None: ...

    def add_recipe(self, document: object) -> None: ...

    def set(self, name: str, value: object | None) -> None: ...

def run(model: Model, job: Job, output: str | os.PathLike[str] | None) -> tuple[dict[str, Any], str]: ...

def split(model: Model, job: Job, name: str, folder: str | os.PathLike[str] | None, emit: str, chip_type: str, chip_layout: str, parts: int | None, cuts: Sequence[Sequence[str]]) -> tuple[dict[str, Any], str]: ...

def list_tables(table: str | None) -> tuple[dict[str, Any], str]: ...

def builtin(table: str, name: str) -> dict[str, Any]: ...

def dtype_name(dtype: object) -> str: ...

def split_at(model: Model, job: Job, name: str, folder: str | os.PathLike[str] | None, at: Sequence[str]) -> tuple[dict[str, Any], str]: ...

def join(folder: str | os.PathLike[str]) -> Model: ...

def network_nodes(model: Model) -> list[str]: ...

def inspect(model: Model, find: str | None, target: str | None, suggest: bool, draw: str | os.PathLike[str] | None) -> tuple[dict[str, Any], str]: ...

def compare(first: Model, second: Model | None, data: Sequence[str | os.PathLike[str]], samples: Sequence[Sequence[tuple[str, object]]], saved: Sequence[str | os.PathLike[str]], expected: Sequence[Sequence[tuple[str, object]]], rtol: float | None, atol: float | None, seed: int) -> tuple[bool, tuple[dict[str, Any], str]]: ...
