"""What a supervisor needs of the machines under a run, and the faults that it injects there."""

import signal
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

import psutil

from eddl.cluster.processes import kill_ranks, ranks_of_job
from eddl.config.faults import Fault
from eddl.runtimes.clock import Agenda
from eddl.runtimes.recovery import leader_first, ranks_of

Command = tuple[Sequence[str], Mapping[str, str]]  # and its environment


class Backend(ABC):
    """The machines that a supervisor runs its jobs on: this one, a testbed, or a hostfile's.

    A host holds one rank, and is known by the rank that it had at first.
    """

    def __init__(self, hosts: Iterable[int]) -> None:
        self.hosts = set(hosts)  # those thought to answer

    @abstractmethod
    def job(self, hosts: Sequence[int], program: Sequence[str]) -> AbstractContextManager[Command]:
        """The command that runs `program` on these hosts, with rank 0 on the first."""

    def ordered(self, first: int) -> list[int]:
        return leader_first(first, self.hosts)

    def name_of(self, host: int) -> str | None:
        """Of its machine, if that may be another than this one."""
        return None

    def poll(self) -> None:
        """Called often while a job runs. It may add to `hosts`, but must not block."""
        return

    def recheck_hosts(self, token: str) -> None:
        """After a job that did not end well: clear the other machines, and see which answer."""
        return

    def clear(self, token: str) -> None:
        """End every process that is left of a job on this machine."""
        kill_ranks(token)

    def reject(self, hosts: set[int]) -> None:
        """A job could not start with these newcomers."""
        self.hosts -= hosts

    def plug(self, host: int) -> None:
        self.hosts.add(host)

    def unplug(self, host: int, power_too: bool) -> None:
        raise NotImplementedError("the config allows such faults only on the testbed")


class FaultInjector:
    """The `faults` of a run, inflicted from outside the job as rank 0 says that they fall due."""

    def __init__(self, faults: Sequence[Fault], backend: Backend) -> None:
        self.done: int | None = None
        self.revives = False  # a rank that was killed should join again
        self._faults = faults
        self._backend = backend
        self._endings = Agenda()
        self._active: Counter[tuple[str, int]] = Counter()  # faults may overlap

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
            if not self._active["cut", fault.rank]:
                self._backend.plug(fault.rank)
        elif pid is None or (fault.rank in self._killed and fault.kind in ("kill", "freeze")):
            return
        elif fault.kind == "kill":
            self._killed.add(fault.rank)
            self._signal(pid, signal.SIGKILL)
        elif fault.kind == "host_loss":
            self._backend.unplug(host, power_too=True)
        elif fault.kind == "freeze":
            self._active["freeze", pid] += 1
            self._signal(pid, signal.SIGSTOP)
            self._endings.add(ends_at, partial(self._thaw, pid))
        elif fault.kind == "cut":
            self._active["cut", host] += 1
            self._backend.unplug(host, power_too=False)
            self._endings.add(ends_at, partial(self._reconnect, host))

    def _thaw(self, pid: int) -> None:
        self._active["freeze", pid] -= 1
        if not self._active["freeze", pid]:
            self._signal(pid, signal.SIGCONT)

    def _reconnect(self, host: int) -> None:
        self._active["cut", host] -= 1
        if not self._active["cut", host]:
            self._backend.plug(host)

    def _signal(self, pid: int, number: int) -> None:
        """The rank may have ended, and another program have its number."""
        for process in ranks_of_job(self._token):
            if process.pid == pid:
                with suppress(psutil.Error):
                    process.send_signal(number)
