"""What other programs take of this machine's processor, network and disks."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from eddl.node.port import Contention

SHORTEST_SECONDS = 0.5  # the kernel counts in hundredths of a second


class Gauge:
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
