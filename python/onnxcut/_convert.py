"""What the extension needs of Python, NumPy, onnx and json. Only element types that NumPy lacks need the onnx package."""

import io
import json
import numbers
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class DType(str):
    """An element type's name, which also equals NumPy's type of that name."""

    def __eq__(self, other: object) -> bool:
        return str(self) == (dtype_name(other) if isinstance(other, type | np.dtype) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def _assigning(change: Callable[..., Any]) -> Any:
    def method(self: "LiveList", *args: Any, **kwargs: Any) -> Any:
        items = list(getattr(self._owner, self._name))
        result = change(items, *args, **kwargs)
        setattr(self._owner, self._name, items)
        list.__init__(self, getattr(self._owner, self._name))
        return self if result is items else result

    return method


class LiveList(list[Any]):
    """The value of a property. Changing it assigns the property; its copies and slices are plain lists."""

    __slots__ = ("_name", "_owner")

    def __init__(self, items: Iterable[Any], owner: Any, name: str):
        super().__init__(items)
        self._owner, self._name = owner, name

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return list, (list(self),)

    def __eq__(self, other: object) -> bool:
        return super().__eq__(list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Iterable[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Any]) -> list[Any]:
        return [*other, *self]

    def append(self, item: Any) -> None:
        if self._name != "outputs":
            self.extend([item])
            return
        self._owner.add_output(item)  # Scripts do this for every tensor, and assigning takes linear time.
        super().append(item)

    extend, insert = _assigning(list.extend), _assigning(list.insert)
    remove, pop, clear = _assigning(list.remove), _assigning(list.pop), _assigning(list.clear)
    reverse, sort = _assigning(list.reverse), _assigning(list.sort)
    __setitem__, __delitem__ = _assigning(list.__setitem__), _assigning(list.__delitem__)
    __iadd__, __imul__ = _assigning(list.__iadd__), _assigning(list.__imul__)


class Attributes(MutableMapping[str, Any]):
    """A node's attributes. Setting or deleting an entry changes the node."""

    def __init__(self, entries: dict[str, Any], node: Any):
        self._entries, self._node = entries, node

    def __getitem__(self, name: str) -> Any:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr(self._entries)

    def __setitem__(self, name: str, value: object) -> None:
        self._node.set_attribute(name, value)
        self._entries = self._node.attributes._entries

    def __delitem__(self, name: str) -> None:
        if name not in self._entries:
            raise KeyError(name)
        self[name] = None

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def copy(self) -> dict[str, Any]:
        return dict(self)


def dtype_name(dtype: object) -> str:
    """The element type's name. One of ONNX's type numbers comes back as its digits."""
    if isinstance(dtype, str | numbers.Integral) and not isinstance(dtype, bool):
        return str(dtype)
    if not isinstance(dtype, type | np.dtype):
        raise TypeError(f"an element type is a name or a type of NumPy's, not {type(dtype).__name__}")
    found = np.dtype(dtype)
    if found.kind in "SUT" or dtype is object or (found.kind == "O" and isinstance(dtype, np.dtype)):
        return "string"
    if found.kind == "O":
        return getattr(dtype, "__name__", "")
    return re.sub(r"(e2m1|e8m0|e2m3|e3m2)fnu?$", r"\1", found.name.replace("_", ""))  # ONNX's names of small floats


def _as_array(value: object) -> NDArray[Any]:
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and not all(isinstance(item, str | bytes) for item in array.flat):
            array = np.array(array.tolist())
            if array.dtype.kind == "O":
                raise ValueError
    except ValueError:
        raise TypeError(
            f"a tensor holds numbers or texts in rows of one length; this {type(value).__name__} does not"
        ) from None
    return array


def as_operand(value: object, dtype: str) -> NDArray[Any]:
    if isinstance(value, str):
        raise TypeError(f"an operand is a Value or an array, not a name; graph.tensor({value!r}) finds the Value")
    array = _as_array(value)
    if isinstance(value, np.generic) or hasattr(value, "__array__") or array.dtype.kind not in "biuf":
        return array
    if not dtype:
        return array.astype(np.float32 if array.size else np.int64) if array.dtype.kind == "f" else array
    if dtype == "bfloat16":
        import ml_dtypes

        return array.astype(ml_dtypes.bfloat16)
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(dtype)
    same = np.isinf(converted) == np.isinf(array) if converted.dtype.kind == "f" else converted == array
    if not same.all():
        raise TypeError(f"the operator takes {dtype} here, which cannot hold {array[~same].flat[0]}")
    return converted


def array_of_texts(texts: list[str | bytes], shape: list[int]) -> NDArray[Any]:
    return np.array(texts, dtype=object).reshape(shape)


def array_of_proto(proto: bytes) -> NDArray[Any]:
    import onnx

    return onnx.numpy_helper.to_array(onnx.TensorProto.FromString(proto))


def encode_array(value: ArrayLike) -> tuple[str, object]:
    """The bytes of an "npy" file or of a tensor's "proto", or an array of "texts", each str or bytes."""
    array = _as_array(value)
    if array.dtype.kind in "OT":
        return "texts", array
    if array.dtype.type.__module__ == "ml_dtypes":
        import onnx

        return "proto", onnx.numpy_helper.from_array(array).SerializeToString()
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return "npy", file.getvalue()


def to_plain(data: object) -> object:
    """The same, in the types that JSON has."""

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, type | np.dtype):
            return dtype_name(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        raise TypeError(f"a recipe cannot hold a {type(value).__name__}")

    return json.loads(json.dumps(data, default=plain))
