"""Arrays that are read a span of rows at a time, so that a large file is never held twice."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.files import DAMAGE, damaged
from eddl.data.table.blocks import spans
from eddl.errors import require


class Stream(ABC):
    """Like an HDF5 dataset, but each pass takes its spans in order, from the first row."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.shape, self.ndim, self.dtype = shape, len(shape), dtype

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def __getitem__(self, span: slice) -> NDArray[Any]: ...

    def __array__(self, *_: object, **__: object) -> NDArray[Any]:
        """A new array of all rows."""
        whole = np.empty(self.shape, self.dtype)
        for span in spans(len(self), prod(self.shape[1:])):
            whole[span] = self[span]
        return whole


class Stacked(Stream):
    """The rows of several arrays, one after another."""

    def __init__(self, parts: Sequence[Any]) -> None:
        shape = (sum(map(len, parts)), *parts[0].shape[1:])
        super().__init__(shape, np.result_type(*(part.dtype for part in parts)))
        self._parts = parts

    def __getitem__(self, span: slice) -> NDArray[Any]:
        first, pieces = 0, []
        for part in self._parts:
            start, stop = max(0, span.start - first), min(len(part), span.stop - first)
            pieces += [part[start:stop]] if start < stop else []
            first += len(part)
        return np.concatenate(pieces, dtype=self.dtype)


class NpyRows(Stream):
    """An array in NumPy's format. Reading all of a zip's member also checks its checksum."""

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        reopen: Callable[[], IO[bytes]],
        path: Path,
    ) -> None:
        super().__init__(shape, dtype)
        self._reopen, self._path = reopen, path

    def __getitem__(self, span: slice) -> NDArray[Any]:
        shape = (span.stop - span.start, *self.shape[1:])
        try:
            if not span.start:
                self._file = self._reopen()
                _header(self._file, self._path)
            rows = self._file.read(prod(shape) * self.dtype.itemsize)
            return np.frombuffer(rows, self.dtype).reshape(shape)
        except (*DAMAGE, ValueError) as error:
            raise damaged(self._path, str(error)) from error


def read_npy(reopen: Callable[[], IO[bytes]], size: int, path: Path) -> Any:
    """A stream if it has rows of numbers, and else the array. `size` is the file's, in bytes."""
    shape, is_by_columns, dtype = _header(reopen(), path)
    require(
        not dtype.hasobject,
        f"{path} holds Python objects, and loading those can run code. Save numbers or text.",
    )
    if prod(shape) * max(1, dtype.itemsize) > size:
        raise damaged(path, "an array is shorter than its header says")
    if len(shape) > 1 and min(shape) > 0 and dtype.kind in "biuf" and not is_by_columns:
        return NpyRows(shape, dtype, reopen, path)
    return np.lib.format.read_array(reopen(), allow_pickle=False, max_header_size=1_000_000)


def _header(file: IO[bytes], path: Path) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    formats = np.lib.format
    is_old = formats.read_magic(file) == (1, 0)
    read_header = formats.read_array_header_1_0 if is_old else formats.read_array_header_2_0
    try:
        return read_header(file, max_header_size=1_000_000)
    except Exception as error:  # NumPy lets its tokenizer's and parser's errors through
        raise damaged(path, "an array's header is unreadable") from error
