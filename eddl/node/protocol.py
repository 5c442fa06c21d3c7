"""What a protocol is: a coordinator on rank 0, roles on the other ranks, and their messages."""

import typing
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import partial
from math import nan
from typing import Any, NamedTuple

from eddl.algorithms.aggregation import GlobalModel
from eddl.node.ledger import Ledger
from eddl.node.membership import Membership
from eddl.node.messages import Message
from eddl.node.node import Node
from eddl.node.port import Role
from eddl.parts import Part


class JobRecord(NamedTuple):
    """One worker's job whose update is in the model: a row of the run's history."""

    worker: int
    position: int
    samples: int
    staleness: int
    loss: float
    issued_at: float
    applied_at: float
    compute_seconds: float
    sync_seconds: float  # the rest of the job's life: queueing, transfers, aggregation
    cpu_share: float = nan
    net_mbps: float = nan


class Observer(typing.Protocol):
    """Whoever is told what a leader does."""

    def applied(self, jobs: list[JobRecord]) -> None:
        """There is a new version. The model and the ledger agree until this call returns."""

    def event(self, kind: str, **details: Any) -> None:
        """Log an event. Its details must fit JSON."""


class Record(Observer, typing.Protocol):
    """Rank 0's record of the run, which scores and checkpoints the model as jobs are applied."""

    @property
    def leader_bytes(self) -> int: ...

    def expect(self, workers: Collection[int]) -> None:
        """These are at work as training starts."""

    def score_through(self, node: Node) -> None:
        """Rank 0's node, by which the others are asked to score their own rows."""

    def finish(self) -> None:
        """The method has come to an end of its own, whatever the ledger says."""

    def relayed(self, jobs: list[JobRecord], leader_bytes: int) -> None:
        """As `applied`, for the jobs that another rank has applied."""


class RunState(NamedTuple):
    """What rank 0 keeps of a run, as it stands when training starts or goes on."""

    model: GlobalModel
    ledger: Ledger
    record: Record
    absent: Collection[int] = ()  # workers that stand by


class Coordinator:
    """Rank 0's role. It knows which workers are there, and gives up when none is left.

    A subclass moves `model` on, marks what it has trained in `ledger`, and then tells `record`.
    """

    def __init__(self, node: Node, run: RunState) -> None:
        self.node, self.config, self.workers = node, node.config, node.context.workers
        self.model, self.ledger, self.record = run.model, run.ledger, run.record
        schedule = self.config.schedule()
        away = {rank for rank in self.workers if schedule.is_away(rank, node.now())}
        self.membership = Membership(
            node, self.workers, {*run.absent, *away}, self.patience_seconds, self.on_change
        )
        self.is_busy = False  # while another thread changes the model, the run cannot stop
        self.is_stopping = False
        self._exchange_seconds = 0.0
        self._changes = 0
        self._gave_up = False

    def start(self) -> None:
        self.record.expect(self.membership.present)
        self.membership.call_absent()
        self._wait_if_alone()

    def receive(self, source: int, message: Message) -> None:
        self.membership.receive(source, message)

    def on_change(self, kind: str, rank: int) -> None:
        """A worker's `loss`, `leave` or `join`. `membership.present` is already up to date."""
        if not self.is_stopping:
            self.record.event(kind, rank=rank, workers=len(self.membership.present))
            self._wait_if_alone()

    def patience_seconds(self, rank: int) -> float:
        """How long a worker may leave a heartbeat unanswered."""
        delay = 2 * self.config.net.delay_ms / 1000
        return self.config.recovery.silence_seconds + max(delay, self._exchange_seconds)

    def stop(self) -> None:
        """Change the model no further. The run is saved as it stands."""
        self.is_stopping = True

    def finish(self) -> None:
        """End the run as finished, although the ledger is not complete."""
        self.record.finish()
        self.stop()

    @property
    def done(self) -> bool:
        return (self.is_stopping or self.ledger.complete) and not self.is_busy

    @property
    def lost(self) -> set[int]:
        return self.membership.lost

    @property
    def gave_up(self) -> bool:
        """Whether it has waited for a worker in vain."""
        return self._gave_up

    def _wait_if_alone(self) -> None:
        self._changes += 1
        if not self.membership.present:
            seconds = self.config.recovery.wait_seconds
            self.record.event("waiting", seconds=seconds)
            self.node.after(seconds, partial(self._give_up, self._changes))

    def _give_up(self, changes: int) -> None:
        if changes == self._changes and not self.is_stopping:
            self._gave_up = True
            self.stop()


class Protocol(Part, ABC):
    """Who talks to whom. Every rank has an instance, which makes that rank's roles."""

    messages: Sequence[type[Message]] = ()  # all of its own kinds
    node_class: type[Node] = Node
    takes_codec = False  # it uses `node.compression`
    takes_own_data = False  # it gives each node only its own rows, if there are `holdings`
    takes_schedule = False  # it keeps `node.learner.progress` current

    @abstractmethod
    def coordinator(self, node: Node, run: RunState) -> Coordinator:
        """Rank 0's role."""

    @abstractmethod
    def roles(self, node: Node) -> Sequence[Role]:
        """Those of a rank that trains."""
