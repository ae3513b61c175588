"""Reads an onnx.ModelProto without serializing its large tensors, which would take longer than simplifying it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeGuard

from ._core import Model, ProtoWeights, serialize_field

if TYPE_CHECKING:
    from google.protobuf.message import Message
    from onnx import ModelProto

_LARGE_BYTES = 16 << 10
_EXTERNAL = 1
# The fields through which weights are reached, other than nodes.
_SINGLE, _REPEATED = {"graph", "g", "t"}, {"initializer", "attribute"}


def is_proto(source: object) -> TypeGuard[ModelProto]:
    return getattr(getattr(source, "DESCRIPTOR", None), "full_name", None) == "onnx.ModelProto"


def read_proto(proto: ModelProto, *, borrow: bool) -> Model:
    """With `borrow`, the weights stay in the proto, so the Model must not outlive the user's call."""
    weights = ProtoWeights(borrow)
    try:
        message = _serialize(proto, weights)
    except (ImportError, ValueError):  # Protobuf is older than 4.21, or a name is not UTF-8.
        message = proto.SerializeToString()
    return weights.load(message)


def _serialize(message: Message, weights: ProtoWeights) -> bytes:
    """Large raw data goes to `weights`, and the tensor names it as its external data."""
    from google.protobuf.unknown_fields import UnknownFieldSet

    if UnknownFieldSet(message):
        return message.SerializeToString()
    others: dict[str, Any] = {}
    parts = []
    for field, value in message.ListFields():
        if field.name == "node":
            parts.append(serialize_field(field.number, [_serialize_node(node, weights) for node in value]))
        elif field.name in _REPEATED:
            parts.append(serialize_field(field.number, [_serialize(item, weights) for item in value]))
        elif field.name in _SINGLE:
            parts.append(serialize_field(field.number, [_serialize(value, weights)]))
        else:
            others[field.name] = value
    kind: Callable[..., Message] = type(message)
    if len(others.get("raw_data", b"")) < _LARGE_BYTES:
        return b"".join([kind(**others).SerializeToString(), *parts])
    raw_data = others.pop("raw_data")
    for name in ("data_location", "external_data"):  # onnx.load leaves these behind.
        others.pop(name, None)
    header = kind(**others).SerializeToString()
    entry = {"key": "location", "value": weights.add(message, header, raw_data)}
    return kind(**others, data_location=_EXTERNAL, external_data=[entry]).SerializeToString()


def _serialize_node(node: Message, weights: ProtoWeights) -> bytes:
    whole = node.SerializeToString()
    return whole if len(whole) < _LARGE_BYTES else _serialize(node, weights)
