"""Checks arguments against their annotations, so that a wrong one gets an error that names it."""

import collections.abc
import functools
import inspect
import numbers
import os
import re
import sys
import types
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar, cast

from . import _core
from ._proto import is_proto

Function = TypeVar("Function", bound=Callable[..., Any])


class ModelProto:
    """Stands for onnx's class, as the next one does for NumPy's: a check is no reason to import either."""


class NDArray(typing.Generic[Function]):
    pass


ArrayLike = object


class _Unpack:
    def __class_getitem__(cls, options: type) -> type:
        return options


# What annotations name, beyond their module's own names.
_NAMES: dict[str, Any] = {
    "ArrayLike": ArrayLike,
    "ModelProto": ModelProto,
    "NDArray": NDArray,
    "Unpack": _Unpack,
    "collections": collections,
    "numpy": types.SimpleNamespace(typing=types.SimpleNamespace(ArrayLike=Any, DTypeLike=Any)),
    "onnxcut": types.SimpleNamespace(_core=_core),
    "os": os,
    "Value": _core.Value,
}
_WORDS: dict[Any, str] = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "text",
    bytes: "bytes",
    type(None): "None",
    os.PathLike: "a path",
    ModelProto: "an onnx.ModelProto",
    NDArray: "an array",
    Any: "anything",
    object: "anything",
}


_UNCONVERTED = "a number is out of range, a name or a path holds a character that none can, or a list is needed"


def _is_of_binding(error: TypeError) -> bool:
    return "incompatible function arguments" in str(error)


def _is_numpy(value: object, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), name, ()))


def _is_list(value: object) -> bool:
    if _is_numpy(value, "ndarray"):
        return bool(cast(Any, value).ndim)
    return isinstance(value, Collection) and not isinstance(value, str | bytes | bytearray | Mapping)


def _has_class(value: object, kind: Any) -> bool:
    if kind in (int, float):
        return isinstance(value, numbers.Integral if kind is int else numbers.Real) and not isinstance(value, bool)
    if kind is bool:
        return isinstance(value, bool) or _is_numpy(value, "bool_")
    if kind is bytes:
        return isinstance(value, bytes | bytearray | memoryview)
    if kind in (ModelProto, NDArray):
        return is_proto(value) if kind is ModelProto else _is_numpy(value, "ndarray")
    return kind is Any or isinstance(value, kind)


def _misfit(value: Any, hint: Any) -> str | None:
    """What the value is, if it does not fit."""
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    name = "None" if value is None else type(value).__name__
    if kind in (typing.Union, types.UnionType):
        misfits = [_misfit(value, part) for part in parts]
        return None if None in misfits else max(cast(list[str], misfits), key=len)
    pairs: list[tuple[Any, Any]] = []
    if kind is Mapping and isinstance(value, Mapping):
        pairs = [pair for entry in value.items() for pair in zip(entry, parts, strict=True)]
    elif kind is tuple and _is_list(value) and len(value) == len(parts):
        pairs = list(zip(value, parts, strict=True))
    elif kind in (collections.abc.Sequence, collections.abc.Iterable):
        if not _is_list(value):
            return None if kind is collections.abc.Iterable and isinstance(value, Iterator) else name
        pairs = [(item, parts[0]) for item in value]
    elif kind is tuple or not _has_class(value, kind):
        return name
    elif kind is int and not -(2**63) <= value < 2**63:
        return "an integer of more than 64 bits"
    inner = next(filter(None, (_misfit(item, part) for item, part in pairs)), None)
    return inner and f"{name} with {inner}"


def _describe(hint: Any) -> str:
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        *others, last = map(_describe, parts)
        return f"{', '.join(others)} or {last}"
    if kind is Mapping:
        return "a dict" if parts[1] in (Any, object) else f"a dict (each value {_describe(parts[1])})"
    if kind is tuple:
        return "a pair"
    if kind in (collections.abc.Sequence, collections.abc.Iterable):
        return "a list" if "anything" in _describe(parts[0]) else f"a list (each item {_describe(parts[0])})"
    return _WORDS.get(kind) or f"an onnxcut.{kind.__name__}"


@functools.cache
def _hints(annotated: Any) -> dict[str, Any]:
    return typing.get_type_hints(annotated, localns=_NAMES)


_signature = functools.cache(inspect.signature)


def _check(label: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    signature, hints = _signature(function), dict(_hints(function))
    try:
        arguments = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise TypeError(f"{label}: {error}") from None
    if "options" in arguments:
        known = _hints(hints["options"])
        for name, value in arguments.pop("options").items():
            if name not in known:
                raise TypeError(f"{label}: there is no option {name!r}; the options are {', '.join(known)}")
            if value is not None:
                arguments[name], hints[name] = value, known[name]
    for name, value in arguments.items():
        if name in hints and (misfit := _misfit(value, hints[name])):
            subject = label if label[-1] != ")" else f"{label}: {name}"
            raise TypeError(f"{subject} takes {_describe(hints[name])}, not {misfit}") from None


def checked(function: Function) -> Function:
    """For a public function. Its `**options` are those of a TypedDict, and None stands for an option's default."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        _check(f"{function.__name__}()", function, args, kwargs)
        try:
            return function(*args, **kwargs)
        except TypeError as error:
            if not _is_of_binding(error):
                raise
        raise TypeError(f"{function.__name__}(): {_UNCONVERTED}")

    return cast(Function, call)


def _explained(label: str, bound: Any) -> Callable[..., Any]:
    """The extension checks arguments itself, but then only lists what it takes. This finds the one at fault."""

    @functools.wraps(bound, ("__name__", "__doc__"), ())
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return bound(*args, **kwargs)
        except TypeError as error:
            if not _is_of_binding(error):
                raise
        text = bound.__nb_signature__[0][0]
        parameters = re.sub(r"\\=?\d+", "None", text[text.index("(") : text.rindex(" -> ")])
        scope = dict(_NAMES)
        exec(f"def stub{parameters}: ...", scope)
        _check(label, scope["stub"], args, kwargs)
        raise TypeError(f"{label}: {_UNCONVERTED}")

    return call


def explain_errors_of(cls: type) -> None:
    """For a class of the extension."""
    for name, member in list(vars(cls).items()):
        label = f"{cls.__name__}.{name}"
        if isinstance(member, property) and member.fset:
            setattr(cls, name, property(member.fget, _explained(label, member.fset), doc=member.__doc__))
        elif name.startswith("_") or not hasattr(member, "__nb_signature__"):
            continue
        elif type(member).__name__ == "nb_method":
            setattr(cls, name, _explained(label + "()", member))
        else:
            setattr(cls, name, staticmethod(_explained(label + "()", member)))
