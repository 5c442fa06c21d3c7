"""Array work that is fast on small CPUs: reused work buffers, and matrix products in strips."""

import ctypes
from collections.abc import Callable, Iterator
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from eddl.nn.interface import Tensor

CACHE_LINE_BYTES = 64
# An update is several passes over the same values. On blocks this long they stay in cache.
BLOCK = 65_536

AVX512_CORES = (b"SkylakeX", b"Cooperlake", b"SapphireRapids")
SMALL_PRODUCT = 1_000_000  # multiplications: OpenBLAS's limit for the kernel
STRIP_ROWS = 12  # it computes 6 rows at a time, but strips that thin gain nothing
LANES = 16
IDENTITY = np.eye(LANES, dtype=np.float32)


def strips(rows: int, columns: int, least: int = 1) -> Iterator[slice]:
    """A matrix's rows, about a block at a time."""
    step = max(least, BLOCK // columns)
    return (slice(at, at + step) for at in range(0, rows, step))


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


class Multiplier:
    """Matrix products, cut to the size at which the BLAS is fastest.

    OpenBLAS copies both operands into a packed order before it multiplies, which at a batch of 128
    is a large part of the cost. On AVX-512 it has a kernel that skips the copy, but only for small
    products. A large product taken in thin strips uses that kernel. Anywhere else, strips would be
    packed over and over, and they never run on several threads, so the product is taken whole.

    The layers of a model share one multiplier, so that its buffer stays in cache.
    """

    def __init__(self) -> None:
        self._scratch = Scratch()

    def __call__(self, left: Tensor, right: Tensor, out: Tensor) -> None:
        """Write left @ right into the contiguous `out`."""
        if STRIP_ROWS * right.size > SMALL_PRODUCT or not strips_pay():
            np.matmul(left, right, out=out)
            return
        right = self._contiguous(right)
        inner, columns = right.shape
        whole = len(left) - len(left) % STRIP_ROWS
        strips = left[:whole].reshape(-1, STRIP_ROWS, inner)
        np.matmul(strips, right, out=out[:whole].reshape(-1, STRIP_ROWS, columns))
        np.matmul(left[whole:], right, out=out[whole:])

    def _contiguous(self, matrix: Tensor) -> Tensor:
        if matrix.flags.c_contiguous:
            return matrix
        rows, columns = matrix.shape
        copy: Tensor = self._scratch("copy", rows, columns)
        if columns % LANES:
            copy[:] = matrix
        else:
            # NumPy transposes one value at a time. A product with the identity is vectorised.
            source, target = (m.reshape(rows, -1, LANES).swapaxes(0, 1) for m in (matrix, copy))
            np.matmul(source, IDENTITY, out=target)
        return copy


def strips_pay() -> bool:
    count_threads = _avx512_thread_counter()
    return count_threads is not None and count_threads() == 1


@cache
def _avx512_thread_counter() -> Callable[[], int] | None:
    """OpenBLAS's own count of its threads, if NumPy's wheel has it and it chose AVX-512."""
    try:
        blas = ctypes.CDLL(np._core._multiarray_umath.__file__)  # type: ignore[attr-defined]
        core, threads = blas.scipy_openblas_get_corename64_, blas.scipy_openblas_get_num_threads64_
    except (AttributeError, OSError):
        return None
    core.restype = ctypes.c_char_p
    return threads if core() in AVX512_CORES else None
