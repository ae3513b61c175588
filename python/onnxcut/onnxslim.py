"""onnxslim's `slim`, done by onnxcut: `from onnxcut import onnxslim`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, cast

from . import _commands, _core
from ._checks import checked
from ._commands import Path, Shape, Source
from ._core import InputError
from ._peers import result_as_proto, rules_to_skip, sample_of_shapes, shapes_by_name

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack

__version__ = _core.version()

_TYPES = {"fp16": "float16", "fp32": "float32", "int32": "int32", "bool": "bool"}


class SlimOptions(TypedDict, total=False):
    """no_shape_infer and size_threshold have no effect: shapes are always inferred, and folding has a budget."""

    input_shapes: Mapping[str, Shape] | Sequence[str]
    inputs: Sequence[str]
    outputs: Sequence[str]
    dtype: str
    skip_optimizations: Sequence[str]
    skip_fusion_patterns: Sequence[str]
    model_check: bool
    model_check_inputs: Sequence[str]
    save_as_external_data: bool
    inspect: bool
    verbose: bool
    no_shape_infer: bool
    size_threshold: int | str


def _ends(given: Iterable[str], side: str, steps: list[dict[str, Any]]) -> list[str]:
    """The names in NAME or NAME:TYPE. `steps` gets one for each type."""
    names = []
    for text in given:
        name, _, dtype = text.rpartition(":")
        names.append(name if name and dtype in _TYPES else text)
        if names[-1] != text:
            steps.append({"step": f"set_{side}_type", f"{side}s": name, "type": _TYPES[dtype]})
    return names


def _check_data(model: Source, given: Sequence[str]) -> list[dict[str, Any]]:
    """From NAME:SIZES and NAME:FILE.npy."""
    import numpy as np

    files = {name: path for name, _, path in (text.rpartition(":") for text in given) if path.endswith(".npy")}
    shapes = shapes_by_name([text for text in given if not text.endswith(".npy")])
    return sample_of_shapes(model, shapes, {name: np.load(path) for name, path in files.items()})


@checked
def slim(
    model: Source | Sequence[Source], output_model: Path | None = None, **options: Unpack[SlimOptions]
) -> ModelProto | None:
    """Returns the simplified ModelProto, or writes it to `output_model` and returns None. A failed check raises."""
    if isinstance(model, list | tuple) or options.get("inspect"):
        for each in model if isinstance(model, list | tuple) else [model]:
            print(_commands.inspect(cast(Source, each)))
        return None
    model = cast(Source, model)
    steps: list[Any] = []
    inputs = _ends(options.get("inputs") or [], "input", steps)
    outputs = _ends(options.get("outputs") or [], "output", steps)
    if dtype := options.get("dtype"):
        steps += _conversion(model, _TYPES.get(dtype, dtype), inputs, outputs, steps)
    if options.get("save_as_external_data"):
        steps.append({"step": "external_data"})
    shapes = shapes_by_name(options.get("input_shapes") or {})
    if inputs and shapes:  # They are those of the new inputs.
        steps.insert(0, {"step": "set_shape", "inputs": {name: list(shape) for name, shape in shapes.items()}})
    checks = bool(options.get("model_check"))
    return result_as_proto(
        model,
        output_model,
        steps,
        freeze_inputs=True,
        inputs=inputs,
        outputs=outputs,
        input_shapes={} if inputs else shapes,
        skip=rules_to_skip([*(options.get("skip_optimizations") or []), *(options.get("skip_fusion_patterns") or [])]),
        verify=checks,
        data=_check_data(model, options.get("model_check_inputs") or []) if checks else [],
        verbose=bool(options.get("verbose")),
    )


def _conversion(model: Source, dtype: str, inputs: list[str], outputs: list[str], earlier: list[Any]) -> list[Any]:
    """onnxslim converts the inputs and outputs too, where our steps keep their types."""
    if dtype not in ("float16", "float32"):
        raise InputError(f"dtype is 'fp16' or 'fp32', not {dtype!r}")
    other = "float32" if dtype == "float16" else "float16"
    graph = _commands.run(
        model, recipe=earlier or None, inputs=inputs, outputs=outputs, freeze_inputs=True, simplify=False
    ).model.graph
    steps: list[Any] = [dtype]
    for side, ends in (("input", graph.inputs), ("output", graph.outputs)):
        if names := [end.name for end in ends if end.dtype == other]:
            steps.append({"step": f"set_{side}_type", f"{side}s": names, "type": dtype})
    return steps
