"""Dataclasses of numbers and arrays as raw little-endian bytes.

A frame is the format version and the message's kind, one byte each, then the fields in order.
A number takes 8 bytes. An array is a type code (1 byte) and a length (4 bytes), then padding up
to a multiple of 16 bytes, then its values: aligned, so that the receiver computes on them in place.
"""

import struct
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from eddl.errors import EddlError

VERSION = 1
ALIGNMENT = 16

Frame = NDArray[np.uint8]
M = TypeVar("M")
NOTHING: Frame = np.zeros(0, np.uint8)

_HEAD = struct.Struct("<BB")
_ARRAY = struct.Struct("<BI")
_NUMBERS: dict[object, struct.Struct] = {
    bool: struct.Struct("<q"),
    int: struct.Struct("<q"),
    float: struct.Struct("<d"),
}
_DTYPES = [np.dtype(code) for code in ("<f4", "<i4", "<f8", "u1")]


class DamagedFrame(EddlError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"A message from another rank is unreadable: {cause}. "
            "Check that every host runs the same version of EDDL."
        )


class WireFormat(Generic[M]):
    """Encodes the given dataclasses. An array field names its type in `metadata["dtype"]`."""

    def __init__(self, kinds: Sequence[Any]) -> None:
        self._kinds = list(kinds)

    def size(self, message: M) -> int:
        return sum(part.nbytes for part in self._parts(message))

    def encode(self, message: M) -> Frame:
        return np.concatenate([part.view(np.uint8) for part in self._parts(message)])

    def decode(self, frame: Frame) -> M:
        """The message's arrays are read-only views of `frame`."""
        try:
            return self._decode(frame.data.toreadonly())
        except (struct.error, ValueError, IndexError, OverflowError) as error:
            raise DamagedFrame(str(error)) from error

    def _parts(self, message: Any) -> list[NDArray[Any]]:
        parts: list[NDArray[Any]] = []
        head = _HEAD.pack(VERSION, self._kinds.index(type(message)))
        for field in fields(message):
            value = getattr(message, field.name)
            if field.type in _NUMBERS:
                head += _NUMBERS[field.type].pack(value)
                continue
            array = np.ascontiguousarray(value, field.metadata["dtype"])
            head += _ARRAY.pack(_DTYPES.index(array.dtype), len(array))
            head += bytes(-(sum(part.nbytes for part in parts) + len(head)) % ALIGNMENT)
            parts += [np.frombuffer(head, np.uint8), array]
            head = b""
        return [*parts, np.frombuffer(head, np.uint8)]

    def _decode(self, data: memoryview) -> M:
        version, code = _HEAD.unpack_from(data)
        if version != VERSION:
            raise ValueError(f"it has wire format {version}, not {VERSION}")
        kind = self._kinds[code]
        offset = _HEAD.size
        values: dict[str, Any] = {}
        for field in fields(kind):
            if number := _NUMBERS.get(field.type):
                values[field.name] = field.type(*number.unpack_from(data, offset))  # type: ignore[operator]
                offset += number.size
                continue
            dtype, length = _ARRAY.unpack_from(data, offset)
            if _DTYPES[dtype] != field.metadata["dtype"]:
                raise ValueError(f"its {field.name} have the wrong type")
            offset += _ARRAY.size
            offset += -offset % ALIGNMENT
            values[field.name] = np.frombuffer(data, _DTYPES[dtype], length, offset)
            offset += values[field.name].nbytes
        if offset != len(data):
            raise ValueError(f"it has {len(data)} bytes, not {offset}")
        message: M = kind(**values)
        return message
