"""Inside the testbed: the observed node, with a core to itself and a peer for iperf3."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from eddl.cluster.testbed import address_of, in_node
from eddl.cluster.testbed.nodes import NETWORKS, name_of
from eddl.errors import EddlError
from eddl.sweep.overhead.workloads import WORKLOADS

GRACE_SECONDS = 60


class Node:
    def __init__(self, number: int, peer: int) -> None:
        """From here on, this process and all that it starts keep off the node's core."""
        self._number, self._peer = number, peer
        *others, self.core = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, others)
        self._processes: list[psutil.Process] = []
        subprocess.run(in_node(peer, ["iperf3", "--server", "--daemon"]), check=True)

    def adopt_processes(self) -> None:
        """Move all that runs in the node to its core, and count its CPU time from now on."""
        network = NETWORKS / name_of(self._number)
        for process in psutil.process_iter():
            with suppress(OSError, psutil.NoSuchProcess):
                if network.samefile(Path("/proc", str(process.pid), "ns/net")):
                    self._processes.append(process)
                    for thread in process.threads():
                        os.sched_setaffinity(thread.id, {self.core})

    def measure(self, workload: str | None, seconds: int) -> dict[str, Any]:
        """One window of time. With no workload, it shows what training takes undisturbed."""
        began, cpu_seconds = time.time(), self._cpu_seconds()
        rate = None
        if workload:
            rate = WORKLOADS[workload].rate(self._run(WORKLOADS[workload].command, seconds))
        else:
            time.sleep(seconds)
        ended = time.time()
        share = (self._cpu_seconds() - cpu_seconds) / (ended - began)
        return {"workload": workload, "began": began, "ended": ended, "rate": rate, "cpu": share}

    def _run(self, template: str, seconds: int) -> str:
        command = template.format(seconds=seconds, peer=address_of(self._peer)).split()
        try:
            return subprocess.run(
                in_node(self._number, command),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=seconds + GRACE_SECONDS,
                start_new_session=True,  # Linux may share a core by session, and a rank has its own
                preexec_fn=lambda: os.sched_setaffinity(0, {self.core}),
            ).stdout
        except subprocess.TimeoutExpired as error:
            raise EddlError(f"'{' '.join(command)}' did not end. Try a faster link.") from error

    def _cpu_seconds(self) -> float:
        seconds = 0.0
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:2])
        return seconds
