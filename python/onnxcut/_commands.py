"""The command line's commands, as functions."""

from __future__ import annotations

import itertools
import json
import logging
import os
import pathlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar, cast, overload

from . import _core
from ._checks import checked
from ._core import InputError, Model
from ._proto import is_proto, read_proto

Path: TypeAlias = str | os.PathLike[str]

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from onnx import ModelProto
    from typing_extensions import Unpack

    InMemory = TypeVar("InMemory", bytes, ModelProto, Model)
else:
    from ._checks import ArrayLike, ModelProto, NDArray

Source: TypeAlias = Path | bytes | ModelProto | Model
Names: TypeAlias = str | Iterable[str]
Shape: TypeAlias = Sequence[int | str | None] | str
Target: TypeAlias = Path | Mapping[str, Any]
Sample: TypeAlias = Path | Mapping[str, ArrayLike] | NDArray[Any]
Data: TypeAlias = Sample | Sequence[Sample]
Recipe: TypeAlias = Path | Mapping[str, Any] | Sequence[Path | Mapping[str, Any]]


@dataclass(frozen=True)
class Rule:
    """A rule for the simplifier, with the keys of the step `add_rule`. It must keep results; a run checks that.

    Rule("drop_abs", "(x) => (y) { e = Exp(x) y = Abs(e) }", "(e) => (e) {}", where={"x": {"type": "float32"}})
    """

    name: str
    pattern: str
    replacement: str
    where: Mapping[str, Mapping[str, Any]] | None = None
    exact: bool = False
    ignore_other_attributes: bool = False
    tolerance: float | None = None


class Options(TypedDict, total=False):
    """The command line's flags, which every function that changes a model takes. They apply in the same order.

    outputs, inputs, skip  "boxes" or ["boxes", "re:scores$"]
    input_shapes           {"image": [1, 3, "h", "w"]}, or the shape alone for the only input
    dims                   {"batch": 1}
    tensor_types           {"boxes": ("float32", [1, 100, 4])}, or with np.float32 and None
    params                 {"iou": 0.6}, for the recipe
    target, opset          "tflite", the path of a target file or a dict like one, 17
    rules                  a Rule, or a list of them
    lower, ir_version      "Einsum" or ["Einsum", "re:Normalization$"], 8
    data                   a path, a dict of arrays by input name, an array for the only input, or a list of them
    static, simplify, exact, freeze_inputs, allow_unsupported, verify, verbose and print_steps are True or False.
    """

    input_shapes: Mapping[str, Shape] | Shape
    dims: Mapping[str, int | str]
    outputs: Names
    inputs: Names
    tensor_types: Mapping[str, tuple[Any, Shape]]
    params: Mapping[str, Any]
    static: bool
    target: Target | None
    allow_unsupported: bool
    opset: int | None
    ir_version: int | None
    lower: Names
    simplify: bool
    skip: Names
    rules: Rule | Mapping[str, Any] | Sequence[Rule | Mapping[str, Any]]
    exact: bool
    freeze_inputs: bool
    verify: bool | None
    data: Data
    verbose: bool
    print_steps: bool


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


@checked
def load(source: Source, *, lazy: bool = False) -> Model:
    """A Model of your own to edit. With `lazy`, weights stay in the file, which must then not be written to."""
    if isinstance(source, Model):
        return source.copy()
    if isinstance(source, str | os.PathLike):
        return Model.from_path(source, bool(lazy))
    return read_proto(source, borrow=False) if is_proto(source) else Model.from_bytes(bytes(cast(bytes, source)))


def _load_for_this_call(source: Source) -> Model:
    """A Model that borrows the source's weights, and so must not reach the user."""
    return read_proto(source, borrow=True) if is_proto(source) else load(source, lazy=True)


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _shape_text(shape: Shape) -> str:
    return shape if isinstance(shape, str) else ",".join("?" if size is None else str(size) for size in shape)


def _input_shapes(shapes: Mapping[str, Shape] | Shape) -> list[str]:
    if not isinstance(shapes, Mapping):
        return [_shape_text(shapes)]
    return [f"{name}:{_shape_text(shape)}" for name, shape in shapes.items()]


def _target_text(target: Target | None) -> str:
    if not isinstance(target, Mapping):
        return os.fspath(target or "")
    from ._convert import to_plain

    return json.dumps(to_plain(target))


def _rule_steps(rules: Rule | Mapping[str, Any] | Sequence[Rule | Mapping[str, Any]]) -> list[dict[str, Any]]:
    listed = [rules] if isinstance(rules, Rule | Mapping) else rules
    return [{"step": "add_rule", **(vars(rule) if isinstance(rule, Rule) else rule)} for rule in listed]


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
    flags = {name for name, value in given.items() if type(value).__name__ in ("bool", "bool_")}  # NumPy's too
    options = cast(
        Options, {name: bool(value) if name in flags else value for name, value in given.items() if value is not None}
    )
    job = _core.Job()
    job.input_shapes = _input_shapes(options.get("input_shapes", {}))
    job.dims = [f"{name}={size}" for name, size in options.get("dims", {}).items()]
    job.inputs, job.outputs = _names(options.get("inputs", [])), _names(options.get("outputs", []))
    types = options.get("tensor_types", {})
    job.tensor_types = [
        f"{name}:{_core.dtype_name(dtype)}:{_shape_text(shape)}" for name, (dtype, shape) in types.items()
    ]
    job.static, job.target = options.get("static", False), _target_text(options.get("target"))
    job.allow_unsupported = options.get("allow_unsupported", False)
    job.simplify, job.freeze_inputs = options.get("simplify", True), options.get("freeze_inputs", False)
    job.opset, job.verify = options.get("opset"), options.get("verify")
    job.ir_version, job.lower = options.get("ir_version"), _names(options.get("lower", []))
    job.set_rules(_names(options.get("skip", [])), options.get("exact", False))
    job.set_data(*_paths_and_samples(options.get("data", [])))
    for name, value in options.get("params", {}).items():
        job.set(name, value)
    job.set_logging(options.get("verbose", False), options.get("print_steps", False))
    _add_recipes(job, _rule_steps(options.get("rules", [])))
    if recipe is not None:
        _add_recipes(job, [recipe] if isinstance(recipe, str | os.PathLike | Mapping) else recipe)
    return job


def _run(model: Model, job: _core.Job, output: Path | None) -> Result:
    report = Report(*_core.run(model, job, output))
    logging.getLogger("onnxcut").info("%s", report)
    return Result(model, report)


def run_in_place(source: Source, output: Path | None, recipe: Recipe | None, options: Options) -> Model:
    """The result's weights may still be the source's, so it must not reach the user."""
    return _run(_load_for_this_call(source), _job(recipe, options), output).model


def _change(source: Source, job: _core.Job, output: Path | None) -> Any:
    """The result, in the form that the source has."""
    if is_proto(source):
        return _run(_load_for_this_call(source), job, output).model.to_proto()
    model = _run(load(source, lazy=output is not None), job, output).model
    return model.to_bytes() if isinstance(source, bytes | bytearray | memoryview) else model


@checked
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
@checked
def simplify(model: Source, output: Path | None = None, **options: Unpack[Options]) -> Any:
    """Returns the simplified model in the form that it came in, or a Model for a path. Writes it to `output`, if given.

    `options` are the command line's flags; help(onnxcut.Options) lists them.
    """
    return _change(model, _job(None, options), output)


@overload
def cut(model: Path, output: Path | None = None, **options: Unpack[Options]) -> Model: ...
@overload
def cut(model: InMemory, output: Path | None = None, **options: Unpack[Options]) -> InMemory: ...
@checked
def cut(model: Source, output: Path | None = None, **options: Unpack[Options]) -> Any:
    """Ends the model at the tensors `outputs`, starts it at `inputs`, or both. Otherwise like `simplify`."""
    if not options.get("outputs") and not options.get("inputs"):
        raise InputError("cut needs outputs=, inputs= or both")
    return _change(model, _job(None, options), output)


@overload
def make_static(model: Path, output: Path | None = None, **options: Unpack[Options]) -> Model: ...
@overload
def make_static(model: InMemory, output: Path | None = None, **options: Unpack[Options]) -> InMemory: ...
@checked
def make_static(model: Source, output: Path | None = None, **options: Unpack[Options]) -> Any:
    """Replaces data-dependent post-processing by fixed shapes, and verifies the result. Otherwise like `simplify`."""
    return _change(model, _job(None, {**options, "static": True}), output)


@overload
def run_recipe(model: Path, recipe: Recipe, output: Path | None = None, **options: Unpack[Options]) -> Model: ...
@overload
def run_recipe(model: InMemory, recipe: Recipe, output: Path | None = None, **options: Unpack[Options]) -> InMemory: ...
@checked
def run_recipe(model: Source, recipe: Recipe, output: Path | None = None, **options: Unpack[Options]) -> Any:
    """Runs a built-in recipe, a JSON file, a dict, or one step or a list of them, with `params`. Otherwise like `simplify`."""
    return _change(model, _job(recipe, options), output)


# As with the command's --at.
_WITH_ONE_CUT = {"input_shapes", "dims", "tensor_types", "simplify", "skip", "exact", "freeze_inputs", "opset"}
_WITH_ONE_CUT |= {"ir_version", "verify", "verbose", "print_steps"}


def _is_given(value: object) -> bool:
    return value is not None and value is not False and not (isinstance(value, str) and not value)


@checked
def split(
    model: Source,
    folder: Path | None,
    *,
    at: str | Sequence[str] | Sequence[Sequence[str]] = (),
    parts: int | None = None,
    recipe: Recipe | None = None,
    name: str | None = None,
    emit: str = "",
    chip_type: str = "",
    chip_layout: str = "",
    **options: Unpack[Options],
) -> Report:
    """Writes the model's network and host parts and parts.json into `folder`, and with emit="c" the host parts as C.

    With `parts`, it writes so many stages of equal weight instead. `at` names the tensors of one cut, which gives a
    head and a tail, or is a list of such lists, which gives stages.

    The files' names start with `name`, which by default is that of the model's file, or "model". Without a folder
    it is a dry run.
    """
    own_name = pathlib.Path(model).stem if isinstance(model, str | os.PathLike) else "model"
    job = _job(recipe, options)
    loaded, name = _load_for_this_call(model), name or own_name
    if isinstance(at, str) or any(isinstance(item, str) for item in at):
        names = _names(cast(Names, at))
        if parts is None:
            given = {"recipe": recipe, "emit": emit, "chip_type": chip_type, "chip_layout": chip_layout, **options}
            if refused := [key for key, value in given.items() if key not in _WITH_ONE_CUT and _is_given(value)]:
                raise InputError(f"{refused[0]} does not go with one cut; run it first, or write at=[[...]] for stages")
            return Report(*_core.split_at(loaded, job, name, folder, names))
        at = [names]
    cuts = [_names(names) for names in at]
    return Report(*_core.split(loaded, job, name, folder, emit, chip_type, chip_layout, parts, cuts))


@checked
def join(folder: Path, output: Path | None = None) -> Model:
    """The parts that `split` wrote as one model again, also after a quantizer has been over some of them."""
    return _run(_core.join(folder), _job(None, {"simplify": False}), output).model


@checked
def network_nodes(model: Source) -> list[str]:
    """The names of the nodes that are safe to quantize: the network's, and not those of pre- and post-processing."""
    return _core.network_nodes(_load_for_this_call(model))


@checked
def inspect(
    model: Source,
    *,
    find: str | None = None,
    target: Target | None = None,
    suggest: bool = False,
    draw: Path | None = None,
) -> Report:
    """What a model holds, why its shapes are dynamic, and where to cut it."""
    return Report(*_core.inspect(_load_for_this_call(model), find, _target_text(target) or None, bool(suggest), draw))


@checked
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
    if not all(tolerance is None or tolerance >= 0 for tolerance in (rtol, atol)):
        raise InputError("rtol and atol cannot be negative")
    other = None if second is None else _load_for_this_call(second)
    agrees, report = _core.compare(
        _load_for_this_call(first), other, *_paths_and_samples(data), saved, expected, rtol, atol, seed % 2**64
    )
    return Comparison(*report, agrees)


@checked
def catalog(table: str | None = None) -> Report:
    """`onnxcut list`: the "steps", "rules", "recipes", "targets", "lowerings" or "workarounds"; by default all."""
    return Report(*_core.list_tables(table))


@checked
def builtin_recipe(name: str) -> dict[str, Any]:
    """A built-in recipe as a dict, to start your own from."""
    return _core.builtin("recipes", name)


@checked
def builtin_target(name: str) -> dict[str, Any]:
    """A built-in target as a dict, to start your own from."""
    return _core.builtin("targets", name)
