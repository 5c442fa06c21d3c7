"""Inflict `faults` from outside the job, as rank 0 says that they fall due."""

import signal
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import psutil

from eddl.cluster.ground import Ground
from eddl.cluster.leftovers import ranks_of_job
from eddl.config.faults import Fault
from eddl.runtimes.clock import Agenda
from eddl.runtimes.recovery import ranks_of


class Injector:
    def __init__(self, faults: Sequence[Fault], ground: Ground) -> None:
        self.done: int | None = None
        self.revives = False  # a rank that was killed should join again
        self._faults = faults
        self._ground = ground
        self._endings = Agenda()
        self._holds: Counter[tuple[str, int]] = Counter()  # faults may overlap

    def new_job(self, hosts: Sequence[int], token: str) -> None:
        self._token = token
        self._host_of = dict(zip(ranks_of(hosts), hosts, strict=True))
        self._killed: set[int] = set()
        self.revives = False

    def step(self, state: Mapping[str, Any]) -> None:
        if "faults_due" in state:
            first = state["faults_before"] if self.done is None else self.done
            for fault in self._faults[first : state["faults_due"]]:
                self._inflict(fault, state["pids"].get(str(fault.rank)))
            self.done = max(first, state["faults_due"])
        while self._endings.next_at <= time.monotonic():
            self._endings.pop()()

    def _inflict(self, fault: Fault, pid: int | None) -> None:
        host, ends_at = self._host_of.get(fault.rank, fault.rank), time.monotonic() + fault.seconds
        if fault.kind == "join":
            self.revives |= fault.rank in self._killed
            if not self._holds["cut", fault.rank]:
                self._ground.plug(fault.rank)
        elif pid is None or (fault.rank in self._killed and fault.kind in ("kill", "freeze")):
            return
        elif fault.kind == "kill":
            self._killed.add(fault.rank)
            self._signal(pid, signal.SIGKILL)
        elif fault.kind == "host_loss":
            self._ground.unplug(host, power_too=True)
        elif fault.kind == "freeze":
            self._holds["freeze", pid] += 1
            self._signal(pid, signal.SIGSTOP)
            self._endings.add(ends_at, partial(self._thaw, pid))
        elif fault.kind == "cut":
            self._holds["cut", host] += 1
            self._ground.unplug(host, power_too=False)
            self._endings.add(ends_at, partial(self._mend, host))

    def _thaw(self, pid: int) -> None:
        self._holds["freeze", pid] -= 1
        if not self._holds["freeze", pid]:
            self._signal(pid, signal.SIGCONT)

    def _mend(self, host: int) -> None:
        self._holds["cut", host] -= 1
        if not self._holds["cut", host]:
            self._ground.plug(host)

    def _signal(self, pid: int, number: int) -> None:
        """The rank may have ended, and another program have its number."""
        for process in ranks_of_job(self._token):
            if process.pid == pid:
                with suppress(psutil.Error):
                    process.send_signal(number)
