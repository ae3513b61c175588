"""The command line's commands, as functions."""

from __future__ import annotations

import itertools
import logging
import os
import pathlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar, cast, overload

from . import _core
from ._core import InputError, Model
from ._proto import is_proto, read_proto

Path: TypeAlias = str | os.PathLike[str]

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from onnx import ModelProto
    from typing_extensions import Unpack

    Source: TypeAlias = Path | bytes | ModelProto | Model
    InMemory = TypeVar("InMemory", bytes, ModelProto, Model)

Names: TypeAlias = str | Sequence[str]
Shape: TypeAlias = Sequence[int | str | None]
Sample: TypeAlias = "Path | Mapping[str, ArrayLike] | NDArray[Any]"
Data: TypeAlias = "Sample | Sequence[Sample]"
Recipe: TypeAlias = "Path | Mapping[str, Any] | Sequence[Path | Mapping[str, Any]]"


class Options(TypedDict, total=False):
    """The command line's flags, which every function that changes a model takes. They apply in the same order.

    outputs, inputs, skip  "boxes" or ["boxes", "re:scores$"]
    input_shapes           {"image": [1, 3, "h", "w"]}, or the shape alone for the only input
    dims                   {"batch": 1}
    tensor_types           {"boxes": ("float32", [1, 100, 4])}
    params                 {"iou": 0.6}, for the recipe
    target, opset          "tflite" or the path of a target file, 17
    lower, ir_version      "Einsum" or ["Einsum", "re:Normalization$"], 8
    data                   a path, a dict of arrays by input name, an array for the only input, or a list of them
    static, simplify, exact, freeze_inputs, allow_unsupported and verify are True or False.
    """

    input_shapes: Mapping[str, Shape] | Shape
    dims: Mapping[str, int]
    outputs: Names
    inputs: Names
    tensor_types: Mapping[str, tuple[str, Shape]]
    params: Mapping[str, Any]
    static: bool
    target: Path | None
    allow_unsupported: bool
    opset: int | None
    ir_version: int | None
    lower: Names
    simplify: bool
    skip: Names
    exact: bool
    freeze_inputs: bool
    verify: bool | None
    data: Data


class Report(dict[str, Any]):
    """What the command prints with --json. As a string, it is what the command prints without."""

    def __init__(self, data: Mapping[str, Any], text: str):
        super().__init__(data)
        self.text = text

    def __str__(self) -> str:
        return self.text


class Comparison(Report):
    """True only where the models were compared, and agree."""

    def __init__(self, data: Mapping[str, Any], text: str, agrees: bool):
        super().__init__(data, text)
        self.agrees = agrees

    def __bool__(self) -> bool:
        return self.agrees


@dataclass(frozen=True)
class Result:
    model: Model
    report: Report


def load(source: Source, *, lazy: bool = False) -> Model:
    """A Model of your own to edit. With `lazy`, weights stay in the file, which must then not be written to."""
    if isinstance(source, Model):
        return source.copy()
    if isinstance(source, str | os.PathLike):
        return Model.from_path(source, lazy)
    if isinstance(source, bytes | bytearray | memoryview):
        return Model.from_bytes(bytes(source))
    if is_proto(source):
        return read_proto(source, borrow=False)
    raise TypeError(f"a model is a path, bytes, an onnx.ModelProto or an onnxcut.Model, not {type(source).__name__}")


def _load_for_this_call(source: Source) -> Model:
    """Its weights stay where they are, so it must not reach the user."""
    return read_proto(source, borrow=True) if is_proto(source) else load(source, lazy=True)


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _shape_text(shape: Shape) -> str:
    return shape if isinstance(shape, str) else ",".join("?" if size is None else str(size) for size in shape)


def _input_shapes(shapes: Mapping[str, Shape] | Shape) -> list[str]:
    if not isinstance(shapes, Mapping):
        return [_shape_text(shapes)]
    return [f"{name}:{_shape_text(shape)}" for name, shape in shapes.items()]


def _paths_and_samples(data: Data) -> tuple[list[str], list[list[tuple[str, object]]]]:
    """An array without a name is for the only input or output."""
    paths: list[str] = []
    samples: list[list[tuple[str, object]]] = []
    for item in data if isinstance(data, Sequence) and not isinstance(data, str) else [data]:
        if isinstance(item, str | os.PathLike):
            paths.append(os.fspath(item))
        else:
            samples.append(list(item.items()) if isinstance(item, Mapping) else [("", item)])
    return paths, samples


def _is_whole_recipe(item: object) -> bool:
    return isinstance(item, str | os.PathLike) or (isinstance(item, Mapping) and "steps" in item and "step" not in item)


def _add_recipes(job: _core.Job, items: Sequence[Any]) -> None:
    """Each item is a recipe's name or path, a whole recipe, or a step. Steps that follow each other are one recipe."""
    for is_whole, group in itertools.groupby(items, _is_whole_recipe):
        for recipe in group if is_whole else [{"version": 1, "steps": list(group)}]:
            if isinstance(recipe, Mapping):
                job.add_recipe(dict(recipe))
            else:
                job.find_recipe(recipe)


def _job(recipe: Recipe | None, given: Options) -> _core.Job:
    options = cast(Options, {name: value for name, value in given.items() if value is not None})
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}; the options are {', '.join(Options.__annotations__)}")
    job = _core.Job()
    job.input_shapes = _input_shapes(options.get("input_shapes", {}))
    job.dims = [f"{name}={size}" for name, size in options.get("dims", {}).items()]
    job.inputs, job.outputs = _names(options.get("inputs", [])), _names(options.get("outputs", []))
    types = options.get("tensor_types", {})
    job.tensor_types = [f"{name}:{dtype}:{_shape_text(shape)}" for name, (dtype, shape) in types.items()]
    job.static, job.target = options.get("static", False), os.fspath(options.get("target") or "")
    job.allow_unsupported = options.get("allow_unsupported", False)
    job.simplify, job.freeze_inputs = options.get("simplify", True), options.get("freeze_inputs", False)
    job.opset, job.verify = options.get("opset"), options.get("verify")
    job.ir_version, job.lower = options.get("ir_version"), _names(options.get("lower", []))
    job.set_rules(_names(options.get("skip", [])), options.get("exact", False))
    job.set_data(*_paths_and_samples(options.get("data", [])))
    for name, value in options.get("params", {}).items():
        job.set(name, value)
    if recipe is not None:
        _add_recipes(job, [recipe] if isinstance(recipe, str | os.PathLike | Mapping) else recipe)
    return job


def _run(model: Model, job: _core.Job, output: Path | None) -> Result:
    report = Report(*_core.run(model, job, output))
    logging.getLogger("onnxcut").info("%s", report)
    return Result(model, report)


def _change(source: Source, job: _core.Job, output: Path | None) -> Any:
    """The result, in the form that the source has."""
    if is_proto(source):
        return _run(_load_for_this_call(source), job, output).model.to_proto()
    model = _run(load(source, lazy=output is not None), job, output).model
    return model.to_bytes() if isinstance(source, bytes | bytearray | memoryview) else model


def run(
    model: Source, output: Path | None = None, *, recipe: Recipe | None = None, **options: Unpack[Options]
) -> Result:
    """All that `onnxcut MODEL` does. Returns the model with the report, and writes it if `output` is given."""
    job = _job(recipe, options)
    return _run(load(model, lazy=output is not None), job, output)


@overload
def simplify(model: Path, output: Path | None = None, **options: Unpack[Options]) -> Model: ...
@overload
def simplify(model: InMemory, output: Path | None = None, **options: Unpack[Options]) -> InMemory: ...
def simplify(model: Source, output: Path | None = None, **options: Unpack[Options]) -> Any:
    """Returns the simplified model in the form that it came in, or a Model for a path. Writes it to `output`, if given.

    `options` are the command line's flags; help(onnxcut.Options) lists them.
    """
    return _change(model, _job(None, options), output)


@overload
def cut(model: Path, output: Path | None = None, **options: Unpack[Options]) -> Model: ...
@overload
def cut(model: InMemory, output: Path | None = None, **options: Unpack[Options]) -> InMemory: ...
def cut(model: Source, output: Path | None = None, **options: Unpack[Options]) -> Any:
    """Ends the model at the tensors `outputs`, starts it at `inputs`, or both. Otherwise like `simplify`."""
    if not options.get("outputs") and not options.get("inputs"):
        raise InputError("cut needs outputs=, inputs= or both")
    return _change(model, _job(None, options), output)


@overload
def make_static(model: Path, output: Path | None = None, **options: Unpack[Options]) -> Model: ...
@overload
def make_static(model: InMemory, output: Path | None = None, **options: Unpack[Options]) -> InMemory: ...
def make_static(model: Source, output: Path | None = None, **options: Unpack[Options]) -> Any:
    """Replaces data-dependent post-processing by fixed shapes, and verifies the result. Otherwise like `simplify`."""
    return _change(model, _job(None, {**options, "static": True}), output)


@overload
def run_recipe(model: Path, recipe: Recipe, output: Path | None = None, **options: Unpack[Options]) -> Model: ...
@overload
def run_recipe(model: InMemory, recipe: Recipe, output: Path | None = None, **options: Unpack[Options]) -> InMemory: ...
def run_recipe(model: Source, recipe: Recipe, output: Path | None = None, **options: Unpack[Options]) -> Any:
    """Runs a built-in recipe, a JSON file, a dict, or one step or a list of them, with `params`. Otherwise like `simplify`."""
    return _change(model, _job(recipe, options), output)


def split(
    model: Source,
    folder: Path,
    *,
    recipe: Recipe | None = None,
    name: str | None = None,
    emit: str = "",
    chip_type: str = "",
    chip_layout: str = "",
    **options: Unpack[Options],
) -> Report:
    """Writes the model's network and host parts and parts.json into `folder`, and with emit="c" the host parts as C.

    The files' names start with `name`, which by default is that of the model's file, or "model".
    """
    own_name = pathlib.Path(model).stem if isinstance(model, str | os.PathLike) else "model"
    job = _job(recipe, options)
    return Report(*_core.split(_load_for_this_call(model), job, name or own_name, folder, emit, chip_type, chip_layout))


def join(folder: Path, output: Path | None = None) -> Model:
    """The parts that `split` wrote as one model again, also after a quantizer has been over some of them."""
    return _run(_core.join(folder), _job(None, {"simplify": False}), output).model


def network_nodes(model: Source) -> list[str]:
    """The names of the nodes that are safe to quantize: the network's, and not those of pre- and post-processing."""
    return _core.network_nodes(_load_for_this_call(model))


def inspect(
    model: Source,
    *,
    find: str | None = None,
    target: str | None = None,
    suggest: bool = False,
    draw: Path | None = None,
) -> Report:
    """What a model holds, why its shapes are dynamic, and where to cut it."""
    return Report(*_core.inspect(_load_for_this_call(model), find, target, suggest, draw))


def compare(
    first: Source,
    second: Source | None = None,
    *,
    data: Data = (),
    expect: Data = (),
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
) -> Comparison:
    """Whether two models give the same results, or one gives those in `expect`. Without `data`, inputs are made up."""
    saved, expected = _paths_and_samples(expect)
    if [second is not None, bool(saved), bool(expected)].count(True) != 1:
        raise InputError("compare needs either a second model, or expect= as paths, or expect= as arrays")
    other = None if second is None else _load_for_this_call(second)
    agrees, report = _core.compare(
        _load_for_this_call(first), other, *_paths_and_samples(data), saved, expected, rtol, atol, seed
    )
    return Comparison(*report, agrees)
