"""In virtual time, what `eddl-train` does around a job: it inflicts the faults, and restarts."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, Protocol

from eddl.config import Config
from eddl.config.faults import Fault
from eddl.policies.ledger import Ledger
from eddl.policies.model import GlobalModel
from eddl.record.history import Progress
from eddl.record.restart import Restart, gave_up
from eddl.roles import baton
from eddl.roles.manager import Chronicle
from eddl.roles.protocols import HEADS, Head
from eddl.roles.records import JobRecord
from eddl.runtimes.sim.cluster import SimCluster

RESTART_SECONDS = 5.0  # assumed, for ending a job and starting the next
STOP_POLL_SECONDS = 0.05


class Rewindable(Chronicle, Protocol):
    @property
    def progress(self) -> Progress: ...

    def rewind(self, progress: Progress) -> None: ...


class Savepoints:
    """Stands before the record, and takes checkpoints by the virtual clock, in memory."""

    def __init__(
        self, record: Rewindable, model: GlobalModel, ledger: Ledger, every_seconds: float
    ) -> None:
        self._record = record
        self._model = model
        self._ledger = ledger
        self._every_seconds = every_seconds
        self.save()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._record, name)

    def applied(self, jobs: list[JobRecord]) -> None:
        self._record.applied(jobs)
        self._save_if_due()

    def relayed(self, jobs: list[JobRecord], leader_bytes: int) -> None:
        self._record.relayed(jobs, leader_bytes)
        self._save_if_due()

    def save(self) -> None:
        self.saved = self._record.progress
        self._state = baton.pack(self._model, self._ledger, 0, (), True, 0)

    def restore(self) -> None:
        baton.unpack(self._state, self._model, self._ledger)
        self._record.rewind(self.saved)

    def _save_if_due(self) -> None:
        if self._record.progress.seconds - self.saved.seconds >= self._every_seconds:
            self.save()


class SimSupervisor:
    def __init__(
        self,
        config: Config,
        cluster: SimCluster,
        model: GlobalModel,
        ledger: Ledger,
        record: Rewindable,
    ) -> None:
        self._config = config
        self._cluster = cluster
        self._clock, self._network = cluster.clock, cluster.network
        self._model, self._ledger = model, ledger
        every = config.checkpoint_seconds if config.faults else inf
        self._record = Savepoints(record, model, ledger, every)
        self._hosts = set(cluster.hosts)  # those that have power
        self._manager: Head | None = None  # None between two jobs
        self._put_off: list[Fault] = []
        self._restarts = 0
        self._gave_up: str | None = None
        self._stopping = self._replacing = False

    @property
    def gave_up(self) -> str | None:
        return self._gave_up or (self._manager.gave_up if self._manager else None)

    def run(self, until: Callable[[], bool]) -> None:
        for fault in self._config.schedule().faults:
            if fault.at >= self._clock.now:
                self._clock.after(fault.at - self._clock.now, partial(self._inflict, fault))
        self._begin()
        self._clock.run(lambda: (self._is_idle and not self._replacing) or until())
        self._stopping = True
        if self._manager:
            self._manager.stop()
        self._clock.run(lambda: self._is_idle or not self._manager)

    @property
    def _is_idle(self) -> bool:
        return bool(self._gave_up or (self._manager and self._manager.done))

    def _begin(self) -> None:
        node, cluster = self._cluster.nodes[0], self._cluster
        parts = self._config, self._model, self._ledger, self._record
        self._manager = HEADS[self._config.method.protocol](
            node, *parts, cluster.model_bytes, cluster.workers
        )
        node.roles.append(self._manager)
        self._manager.start()

    def _inflict(self, fault: Fault) -> None:
        if not self._manager:
            self._put_off.append(fault)
            return
        self._record.event("fault", fault=fault.kind, rank=fault.rank)
        port, running = self._cluster.ports[fault.rank], fault.rank in self._cluster.ranks
        process, host = port.process, port.node if running else fault.rank
        if fault.kind == "join":
            self._hosts.add(fault.rank)
            self._take_in(force=running and process.is_dead)
        elif fault.kind == "host_loss" and running:
            self._hosts.discard(host)
            self._fail("a host was lost")
        elif fault.kind == "kill" and fault.rank == 0:
            self._fail("rank 0 was killed")
        elif fault.kind == "kill" and running:
            port.kill()
        elif fault.kind == "freeze" and running:
            process.freezes += 1
            self._pass(fault, process.thaw, lambda: process.freezes > 0)
        elif fault.kind == "cut" and running:
            self._network.cut(host)
            self._pass(fault, partial(self._mend, host), partial(self._network.is_cut, host))

    def _pass(self, fault: Fault, end: Callable[[], None], lasts: Callable[[], bool]) -> None:
        def check(manager: Head | None) -> None:
            if manager is self._manager and lasts():
                self._fail("rank 0 fell silent")

        if fault.seconds < inf:
            self._clock.after(max(0.0, fault.until - self._clock.now), end)
        if fault.rank == 0:
            self._clock.after(self._config.recovery.hang_seconds, partial(check, self._manager))

    def _mend(self, host: int) -> None:
        self._network.mend(host)
        self._take_in()

    def _answering(self) -> list[int]:
        """The leader's host stays first while it answers."""
        hosts = (host for host in self._hosts if not self._network.is_cut(host))
        return sorted(hosts, key=lambda host: (host != self._cluster.hosts[0], host))

    def _take_in(self, force: bool = False) -> None:
        def once_stopped(manager: Head) -> None:
            if manager is not self._manager:
                return
            if not manager.done:
                self._clock.after(STOP_POLL_SECONDS, partial(once_stopped, manager))
                return
            self._record.save()
            self._restart("a host joined")

        newcomers = force or set(self._answering()) - set(self._cluster.hosts)
        if self._manager and newcomers and not (self._replacing or self._stopping):
            self._replacing = True
            self._manager.stop()
            once_stopped(self._manager)

    def _fail(self, cause: str) -> None:
        self._record.restore()
        if self._restarts == self._config.recovery.restarts:
            self._gave_up = gave_up(cause, self._restarts)
        self._restarts += 1
        self._restart(cause)

    def _restart(self, cause: str) -> None:
        self._manager, self._replacing = None, False
        self._cluster.halt()
        self._clock.after(RESTART_SECONDS, partial(self._boot, cause, self._clock.now))

    def _boot(self, cause: str, at: float) -> None:
        if not (hosts := self._answering()):
            self._gave_up = "No host answers."
            return
        Restart(cause, at, self._cluster.hosts, hosts).log(self._record, self._record.saved.seconds)
        self._cluster.boot(hosts)
        self._begin()
        put_off, self._put_off = self._put_off, []
        for fault in put_off:
            self._inflict(fault)
