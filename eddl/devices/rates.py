"""A device's rates, which turn a cost into seconds, and how to measure them on this machine.

The profiles in conf/device take HPL's rate in double precision, which is published for all their
boards. NumPy in single precision can be faster or slower: Idein/py-videocore7 reports 1.5 times
that rate on a Pi 5, and Idein/py-videocore6 a quarter of it on a Pi 4. So each profile assumes an
uncertainty of a factor of 2, and a NumPy with a poor BLAS lies outside even that.
"""

import time
from collections.abc import Callable
from functools import cache, partial
from statistics import median
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from eddl.config.devices import DeviceSettings
from eddl.cost import Cost, product

MATRIX_SIDE = 512
# Of two arrays together. Most caches hold the first, and none the last.
COPIED_MB = (4, 32, 128)
CALLS_AT_ONCE = 200
LEAST_REPEATS = 3

# What the simulator assumes where no device is named, and by which a pace is scaled to a model.
X86_CORE = DeviceSettings(gflops=90, copy_gb_per_second=20, call_us=0.4)


class Rates(NamedTuple):
    """The seconds that a device takes for each unit of a `Cost`."""

    flop: float
    byte: float
    call: float
    cached_byte: float

    @classmethod
    def of(
        cls, device: DeviceSettings, threads: int | None = None, used_mb: float = 1e9
    ) -> "Rates":
        """Work that goes round `used_mb` of memory finds the share that fits still in the cache."""
        assert device.gflops and device.copy_gb_per_second and device.call_us
        gflops = device.gflops * min(1, (threads or device.cores) / device.cores)
        # A copy reads each byte and writes it.
        byte = 0.5e-9 / device.copy_gb_per_second
        cached = 0.5e-9 / (device.cache_gb_per_second or device.copy_gb_per_second)
        hits = min(1, device.cache_mb / used_mb) if device.cache_mb and used_mb else 0
        return cls(1e-9 / gflops, byte + hits * (cached - byte), 1e-6 * device.call_us, cached)

    def seconds(self, cost: Cost) -> float:
        arithmetic = cost.flops * self.flop + cost.calls * self.call
        return arithmetic + cost.bytes * self.byte + cost.cached_bytes * self.cached_byte


def measure_rates(cores: int, seconds: float, turns: int = 1) -> DeviceSettings:
    """Each from a loop of its own that lasts this long. None is fitted to a model.

    A copy's speed depends on where its pages lie, so each turn has new arrays.
    """
    copies = (partial(_copy_seconds_a_byte, mb) for mb in COPIED_MB)
    loops: list[Callable[[float], float]] = [*copies, _product_seconds, _call_seconds]
    with threadpool_limits(cores):
        times = np.median([[loop(seconds) for loop in loops] for _ in range(turns)], axis=0)
    near, between, far, taken, call = times.tolist()
    near = min(near, far)
    hits = float(np.clip((far - between) / (far - near or 1), 0, 1))
    cost = product(MATRIX_SIDE, MATRIX_SIDE, MATRIX_SIDE)
    multiplying = max(taken - (cost.bytes + cost.cached_bytes) * near / 2, taken / 2)
    return DeviceSettings(
        gflops=_rounded(cost.flops / multiplying / 1e9),
        copy_gb_per_second=_rounded(1e-9 / far),
        call_us=_rounded(1e6 * call),
        cores=cores,
        cache_mb=_rounded(max(COPIED_MB[0], hits * COPIED_MB[1])),
        cache_gb_per_second=_rounded(1e-9 / near),
    )


@cache
def host_core() -> DeviceSettings:
    """A quick measure of one of this machine's cores."""
    return measure_rates(1, 0.01, turns=3)


def median_seconds(work: Callable[[], object], least_seconds: float) -> float:
    work()  # the first call also allocates
    taken: list[float] = []
    until = time.perf_counter() + least_seconds
    while (began := time.perf_counter()) < until or len(taken) < LEAST_REPEATS:
        work()
        taken.append(time.perf_counter() - began)
    return median(taken)


def _copy_seconds_a_byte(mb: int, seconds: float) -> float:
    source, target = np.ones((2, mb << 19), np.uint8)
    return median_seconds(lambda: np.copyto(target, source), seconds) / len(source)


def _product_seconds(seconds: float) -> float:
    left, right, out = np.ones((3, MATRIX_SIDE, MATRIX_SIDE), np.float32)
    return median_seconds(lambda: np.matmul(left, right, out=out), seconds)


def _call_seconds(seconds: float) -> float:
    values = np.zeros(16, np.float32)

    def calls() -> None:
        for _ in range(CALLS_AT_ONCE):
            np.add(values, values, out=values)

    return median_seconds(calls, seconds) / CALLS_AT_ONCE


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
