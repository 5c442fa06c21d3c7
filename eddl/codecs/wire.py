"""Dataclasses of numbers and arrays as raw little-endian bytes.

A frame is the format version and the message's kind, one byte each, then the fields in order.
A number takes 8 bytes. An array is a type code (1 byte) and a length (4 bytes), then padding up
to a multiple of 16 bytes, then its values: aligned, so that the receiver computes on them in place.
Optional fields are left out while all of them are empty, and the kind's top bit says so.
"""

import json
import struct
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, Generic, NamedTuple, TypeVar, get_type_hints
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from eddl.errors import EddlError, require
from eddl.parts import Arrays

VERSION = 1
ALIGNMENT = 16
WITH_OPTIONAL = 128
OPTIONAL = {"optional": True}  # a field's metadata

Vector = NDArray[np.float32]
Indexes = NDArray[np.int32]
Doubles = NDArray[np.float64]
Frame = NDArray[np.uint8]
M = TypeVar("M")
NOTHING: Frame = np.zeros(0, np.uint8)
NO_VALUES: Vector = np.zeros(0, np.float32)

_HEAD = struct.Struct("<BB")
_ARRAY = struct.Struct("<BI")
_NUMBERS: dict[object, struct.Struct] = {
    bool: struct.Struct("<q"),
    int: struct.Struct("<q"),
    float: struct.Struct("<d"),
}
_DTYPES = [np.dtype(code) for code in ("<f4", "<i4", "<f8", "u1")]
_CODES: dict[object, int] = {Vector: 0, Indexes: 1, Doubles: 2, Frame: 3, Arrays: 3}


class DamagedFrame(EddlError):
    """A message cannot be decoded, or makes no sense in this run."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"A message from another rank is unreadable: {cause}. "
            "Check that every host runs the same version of EDDL."
        )


class _Field(NamedTuple):
    """One field of a message, and how it travels."""

    name: str
    type: Any
    number: struct.Struct | None
    code: int  # of an array's type
    is_optional: bool


class WireFormat(Generic[M]):
    """The encoding of some dataclasses. A field's annotation gives its type."""

    def __init__(self, kinds: Sequence[Any]) -> None:
        self._kinds = list(kinds)
        self._sized: tuple[Callable[[], object], int] = lambda: None, 0
        self._codes = {kind: code for code, kind in enumerate(kinds)}
        self._whole = {kind: _layout(kind) for kind in kinds}
        self._short = {k: [f for f in all_ if not f.is_optional] for k, all_ in self._whole.items()}
        self._models = {k for k, all_ in self._whole.items() if any(f.type == Vector for f in all_)}

    def carries_model(self, message: M) -> bool:
        return type(message) in self._models

    def size(self, message: M) -> int:
        if self._sized[0]() is message:  # a node, its port and its counters each ask
            return self._sized[1]
        size = _HEAD.size
        for name, _, number, code, _ in self._fields(message):
            if number:
                size += number.size
            else:
                values = getattr(message, name)
                count = values.size if type(values) is np.ndarray else len(_values(values, code))
                size += _ARRAY.size
                size += -size % ALIGNMENT + count * _DTYPES[code].itemsize
        self._sized = ref(message), size
        return size

    def encode(self, message: M) -> Frame:
        layout, kind = self._fields(message), type(message)
        flag = 0 if layout is self._short[kind] else WITH_OPTIONAL
        head, size = _HEAD.pack(VERSION, self._codes[kind] | flag), 0
        parts: list[bytes | memoryview] = []
        for name, _, number, code, _ in layout:
            if number:
                head += number.pack(getattr(message, name))
                continue
            array = _values(getattr(message, name), code)
            head += _ARRAY.pack(code, len(array))
            head += bytes(-(size + len(head)) % ALIGNMENT)
            parts += [head, array.data]
            head, size = b"", size + len(head) + array.nbytes
        return np.frombuffer(bytearray().join([*parts, head]), np.uint8)

    def decode(self, frame: Frame) -> M:
        """The message's arrays are read-only views of `frame`."""
        try:
            return self._decode(frame.data.toreadonly())
        except (struct.error, ValueError, IndexError, OverflowError, TypeError) as error:
            raise DamagedFrame(str(error)) from error

    def _fields(self, message: M) -> list[_Field]:
        if (whole := self._whole.get(type(message))) is None:
            raise TypeError(f"{type(message).__name__} is not among its protocol's messages")
        for each in whole:
            if each.is_optional and (bool if each.number else len)(getattr(message, each.name)):
                return whole
        return self._short[type(message)]

    def _decode(self, data: memoryview) -> M:
        version, number = _HEAD.unpack_from(data)
        if version != VERSION:
            raise ValueError(f"it has wire format {version}, not {VERSION}")
        kind, offset = self._kinds[number % WITH_OPTIONAL], _HEAD.size
        values: dict[str, Any] = {}
        for each in (self._whole if number & WITH_OPTIONAL else self._short)[kind]:
            if each.number:
                values[each.name] = each.type(*each.number.unpack_from(data, offset))
                offset += each.number.size
                continue
            code, length = _ARRAY.unpack_from(data, offset)
            if code != each.code:
                raise ValueError(f"its {each.name} have the wrong type")
            offset += _ARRAY.size
            offset += -offset % ALIGNMENT
            array = np.frombuffer(data, _DTYPES[code], length, offset)
            values[each.name] = _unpack_arrays(array) if each.type == Arrays else array
            offset += array.nbytes
        if offset != len(data):
            raise ValueError(f"it has {len(data)} bytes, not {offset}")
        message: M = kind(**values)
        return message


def _layout(kind: Any) -> list[_Field]:
    types, layout = get_type_hints(kind), []
    for each in fields(kind):
        hint = types[each.name]
        require(
            hint in _NUMBERS or hint in _CODES,
            f"{kind.__name__}.{each.name} cannot travel. Annotate it as bool, int, float, Vector, "
            "Indexes, Doubles, Frame or Arrays.",
        )
        number, code = _NUMBERS.get(hint), _CODES.get(hint, 0)
        layout.append(_Field(each.name, hint, number, code, each.metadata == OPTIONAL))
    return layout


def _values(value: Any, code: int) -> NDArray[Any]:
    if isinstance(value, dict):
        return _pack_arrays(value)
    return np.ascontiguousarray(value, _DTYPES[code]).ravel()


def _pack_arrays(arrays: Arrays) -> Frame:
    """A line of JSON with each one's name, type and shape, then the values of those not all 0."""
    named = {name: np.asarray(values) for name, values in arrays.items()}
    if odd := [name for name, each in named.items() if each.dtype.kind not in "biuf"]:
        raise EddlError(f"A part's array {odd[0]} holds no numbers, so it cannot travel.")
    layout = [(name, each.dtype.str, each.shape, bool(each.any())) for name, each in named.items()]
    sent = (each.tobytes() for each, (*_, any_) in zip(named.values(), layout, strict=True) if any_)
    return np.frombuffer(b"".join([json.dumps(layout).encode(), b"\n", *sent]), np.uint8)


def _unpack_arrays(frame: Frame) -> Arrays:
    line, _, data = frame.tobytes().partition(b"\n")
    arrays, offset = {}, 0
    for name, code, shape, is_sent in json.loads(line):
        if code[1:2] not in tuple("biuf"):
            raise ValueError(f"its {name} holds no numbers")
        array = arrays[name] = np.zeros(shape, code)
        if is_sent:
            array.reshape(-1).view(np.uint8)[:] = np.frombuffer(data, "u1", array.nbytes, offset)
            offset += array.nbytes
    if offset != len(data):
        raise ValueError("its arrays are too long")
    return arrays
