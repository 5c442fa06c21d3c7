"""A job makes and drops model-sized arrays, and getting pages can cost more than filling them."""

import ctypes
import platform

MEGABYTE = 1 << 20
KEPT_BYTES = 128 * MEGABYTE
# M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD
MALLOPT = {-8: 1, -3: 16 * MEGABYTE, -1: KEPT_BYTES}


def keep_freed_memory() -> None:
    """One heap for all threads, so it must come before MPI starts any."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in MALLOPT.items():
            ctypes.CDLL(None).mallopt(option, value)


def claim(size: int) -> None:
    """Have that many bytes ready, so that the first job's time is the device's true speed."""
    _ = [b"1" * MEGABYTE for _ in range(min(size, KEPT_BYTES) // MEGABYTE)]
