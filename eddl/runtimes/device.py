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
from eddl.node.messages import Status
from eddl.node.port import Contention
from eddl.runtimes.host import count_fast_cores
from eddl.runtimes.mpi.address import interfaces_in_use
from eddl.runtimes.pace import Pace

SHORTEST_SECONDS = 0.5  # the kernel counts in hundredths of a second

LINK_SECONDS = 0.2
BUSY_BYTES_PER_SECOND = 10_000
MATRIX_SIZE, BENCHMARK_SECONDS = 192, 0.1


class Gauge:
    """What other programs take of this machine's processor, network and disks."""

    def __init__(self, pids: Sequence[int]) -> None:
        """These processes' time is not counted. Their traffic is, as it cannot be told apart."""
        self._pids = pids
        self._read_at, self._totals = time.monotonic(), self._count()
        self._reading = Contention()

    def read(self) -> Contention:
        """Since the reading before. Asked again too soon, it gives the same."""
        if (seconds := time.monotonic() - self._read_at) >= SHORTEST_SECONDS:
            before, self._totals, self._read_at = self._totals, self._count(), time.monotonic()
            pairs = zip(self._totals, before, strict=True)
            cpu, network, disk = (max(0.0, new - old) / seconds for new, old in pairs)
            self._reading = Contention(min(cpu / (os.cpu_count() or 1), 0.99), network, disk)
        return self._reading

    def _count(self) -> tuple[float, float, float]:
        """Seconds, and megabits."""
        times, network, disk = (
            psutil.cpu_times(),
            psutil.net_io_counters(),
            psutil.disk_io_counters(),
        )
        seconds = times.user + times.nice + times.system
        for pid in self._pids:
            with suppress(psutil.Error):
                seconds -= sum(psutil.Process(pid).cpu_times()[:2])
        stored = disk.read_bytes + disk.write_bytes if disk else 0
        carried = network.bytes_sent + network.bytes_recv if network else 0
        return seconds, 8e-6 * carried, 8e-6 * stored


class HostDevice:
    """A rank's real machine. If a device is emulated, its speed and rate are that one's."""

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
