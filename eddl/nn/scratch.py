"""Work buffers that are reused from step to step."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE_BYTES = 64


class Scratch:
    """Named buffers, each as large as the largest request for it so far."""

    def __init__(self) -> None:
        self._buffers: dict[str, NDArray[np.uint8]] = {}

    def __call__(self, name: str, *shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """A contiguous array with arbitrary contents."""
        size = prod(shape) * np.dtype(dtype).itemsize
        if name not in self._buffers or self._buffers[name].size < size:
            # NumPy aligns to 16 bytes only, and vector loads across cache lines are slow.
            memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
            self._buffers[name] = memory[-memory.ctypes.data % CACHE_LINE_BYTES :][:size]
        return np.ndarray(shape, dtype, self._buffers[name])
