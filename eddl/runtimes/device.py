"""A rank's real machine: how fast it is, what its own work takes, and what its link is doing."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from math import inf

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from eddl.config import Config
from eddl.roles.messages import Status
from eddl.runtimes.pace import Pace

LOAD_SECONDS = 0.5  # the shortest stretch that load is measured over
LINK_SECONDS = 0.2
BUSY_BYTES_PER_SECOND = 10_000
MATRIX_SIZE, BENCHMARK_SECONDS = 192, 0.1


class HostDevice:
    """Where the device is emulated, its speed and rate are the emulated ones."""

    def __init__(
        self, config: Config, rank: int, pace: Pace, pids: Sequence[int], networked: bool
    ) -> None:
        """`pids` are the ranks on this machine, whose work is not the device's own."""
        self._pace = pace
        self._pids = pids
        self._networked = networked  # or else all ranks share a host, and no traffic is theirs
        elects = config.leader == "auto"
        self._speed, self._mbps = (_measure_speed(), _link_mbps()) if elects else (0.0, 0.0)
        self._minds_load = elects or config.presence.max_load is not None
        file = config.presence.standby_file if rank else None
        self._standby_file = file and os.path.expanduser(file.replace("{rank}", str(rank)))  # noqa: PTH111
        self._load, self._loaded = 0.0, (time.monotonic(), self._native_seconds())
        self._busy, self._carried = False, (-inf, 0)

    def status(self, now: float) -> Status:
        emulated = self._pace.status(now)
        return Status(
            available=not (self._standby_file and os.path.exists(self._standby_file)),  # noqa: PTH110
            speed=emulated.speed or self._speed / self._pace.slowdown(now),
            load=max(emulated.load, self._measure_load()),
            mbps=emulated.mbps or self._mbps,
        )

    def link_is_busy(self) -> bool:
        now, (then, before) = time.monotonic(), self._carried
        if self._networked and now - then >= LINK_SECONDS:
            counters = psutil.net_io_counters(pernic=True).items()
            carried = sum(c.bytes_sent + c.bytes_recv for name, c in counters if name[:2] != "lo")
            self._busy = carried - before > BUSY_BYTES_PER_SECOND * (now - then)
            self._carried = now, carried
        return self._busy

    def _measure_load(self) -> float:
        now, (then, before) = time.monotonic(), self._loaded
        if self._minds_load and now - then >= LOAD_SECONDS:
            self._loaded = now, self._native_seconds()
            share = (self._loaded[1] - before) / (now - then) / (os.cpu_count() or 1)
            self._load = min(max(share, 0.0), 0.99)
        return self._load

    def _native_seconds(self) -> float:
        if not self._minds_load:
            return 0.0
        times = psutil.cpu_times()
        seconds = times.user + times.nice + times.system
        for pid in self._pids:
            with suppress(psutil.Error):
                seconds -= sum(psutil.Process(pid).cpu_times()[:2])
        return seconds


def _measure_speed() -> float:
    """Matrix products a second of a core's time, times the cores."""
    matrix, best = np.ones((MATRIX_SIZE, MATRIX_SIZE), np.float32), inf
    until = time.thread_time() + BENCHMARK_SECONDS
    with threadpool_limits(1):
        while (began := time.thread_time()) < until:
            matrix @ matrix
            best = min(best, time.thread_time() - began)
    return (os.cpu_count() or 1) / max(best, 1e-6)


def _link_mbps() -> float:
    """Wi-Fi reports none."""
    return float(max((nic.speed for nic in psutil.net_if_stats().values() if nic.isup), default=0))
