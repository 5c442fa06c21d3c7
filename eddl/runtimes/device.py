"""A rank's real machine: how fast it is, what its own work takes, and what its link is doing."""

import os
import time
from collections.abc import Sequence
from math import inf

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from eddl.config import Config
from eddl.node.messages import Status
from eddl.node.port import Contention
from eddl.runtimes.gauge import Gauge
from eddl.runtimes.host import count_fast_cores
from eddl.runtimes.mpi.address import interfaces_in_use
from eddl.runtimes.pace import Pace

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
        self._networked = networked  # or else all ranks share a host, and no traffic is theirs
        elects = config.leader == "auto"
        self._speed, self._mbps = (_measure_speed(), link_mbps()) if elects else (0.0, 0.0)
        minds_load = elects or config.presence.max_load or config.method.balance
        self._gauge = Gauge(pids) if minds_load else None
        file = config.presence.standby_file if rank else None
        self._standby_file = file and os.path.expanduser(file.replace("{rank}", str(rank)))  # noqa: PTH111
        self._busy, self._carried = False, (-inf, 0)

    def status(self, now: float) -> Status:
        emulated = self._pace.status(now)
        return Status(
            available=not (self._standby_file and os.path.exists(self._standby_file)),  # noqa: PTH110
            speed=emulated.speed or self._speed / self._pace.slowdown(now),
            load=self.contention(now).cpu,
            mbps=emulated.mbps or self._mbps,
        )

    def contention(self, now: float) -> Contention:
        measured = self._gauge.read() if self._gauge else Contention()
        return measured._replace(cpu=max(measured.cpu, self._pace.status(now).load))

    def link_is_busy(self) -> bool:
        now, (then, before) = time.monotonic(), self._carried
        if self._networked and now - then >= LINK_SECONDS:
            counters = psutil.net_io_counters(pernic=True).items()
            carried = sum(c.bytes_sent + c.bytes_recv for name, c in counters if name[:2] != "lo")
            self._busy = carried - before > BUSY_BYTES_PER_SECOND * (now - then)
            self._carried = now, carried
        return self._busy


def _measure_speed() -> float:
    """Matrix products a second of a core's time, times the cores that are worth using."""
    matrix, best = np.ones((MATRIX_SIZE, MATRIX_SIZE), np.float32), inf
    until = time.thread_time() + BENCHMARK_SECONDS
    with threadpool_limits(1):
        while (began := time.thread_time()) < until:
            matrix @ matrix
            best = min(best, time.thread_time() - began)
    return count_fast_cores(range(os.cpu_count() or 1)) / max(best, 1e-6)


def link_mbps() -> float:
    """The rate of the interface that MPI uses, or 0 if it has none, as Wi-Fi does not."""
    stats = psutil.net_if_stats()
    return float(min((stats[name].speed for name in interfaces_in_use()), default=0))
