"""The leader: hand out jobs as workers become free, and aggregate what comes back."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import NamedTuple, Protocol

from eddl.config import Config
from eddl.errors import Diverged
from eddl.policies.aggregation import AGGREGATIONS, Applied, Contribution, GlobalModel
from eddl.policies.dispatch import DISPATCHES
from eddl.policies.ledger import Ledger, entries_of
from eddl.roles.messages import Job, Message, Update
from eddl.roles.port import Port


class JobRecord(NamedTuple):
    """A job whose update is in the model."""

    worker: int
    position: int
    samples: int
    staleness: int
    loss: float
    issued_at: float
    applied_at: float
    compute_seconds: float
    sync_seconds: float  # the rest of the job's life: queueing, both transfers, aggregation


class Observer(Protocol):
    def applied(self, jobs: list[JobRecord]) -> None:
        """There is a new version. The model and the ledger agree until this call returns."""


@dataclass
class Flight:
    """A job from its issue until its update is applied."""

    worker: int
    span: range
    version: int
    issued_at: float
    loss: float = 0.0
    compute_seconds: float = 0.0


class Leader:
    def __init__(
        self, port: Port, config: Config, model: GlobalModel, ledger: Ledger, observer: Observer
    ) -> None:
        self._port = port
        self._config = config
        self._model = model
        self._ledger = ledger
        self._observer = observer
        self._aggregation = AGGREGATIONS[config.method.aggregation](config.method, model, ledger)
        self._dispatch = DISPATCHES[config.dispatch](ledger, config.worker_ranks, config.batch_size)
        self._free = list(config.worker_ranks)
        self._jobs_given: Counter[int] = Counter()
        self._flights: dict[int, Flight] = {}
        self._inbox: list[Contribution] = []
        self._aggregating = False
        self._stopping = False

    def start(self) -> None:
        self._hand_out()

    def stop(self) -> None:
        """Apply nothing further. Jobs in flight stay unapplied in the ledger."""
        self._stopping = True

    @property
    def done(self) -> bool:
        return not self._aggregating and (self._stopping or self._ledger.complete)

    def receive(self, source: int, message: Message) -> None:
        if not isinstance(message, Update) or self._stopping:
            return
        flight = self._flights[message.job]
        if not isfinite(message.loss):
            raise Diverged(f"The loss became {message.loss} on rank {source}")
        flight.loss, flight.compute_seconds = message.loss, message.compute_seconds
        self._inbox.append(Contribution(flight.span, flight.version, message.values))
        if not self._aggregating:
            self._aggregate()

    def _aggregate(self) -> None:
        arrived, self._inbox = self._inbox, []
        self._aggregating = True
        self._port.aggregate(
            partial(self._aggregation.fold, arrived), len(arrived), self._aggregated
        )

    def _aggregated(self, applied: Applied) -> None:
        self._aggregating = False
        if applied:
            self._observer.applied([self._land(span, staleness) for span, staleness in applied])
        if self._stopping:
            return
        if self._inbox:
            # Updates that came during the aggregation join it before any reply goes out.
            self._aggregate()
        else:
            self._hand_out()

    def _land(self, span: range, staleness: int) -> JobRecord:
        flight = self._flights.pop(span.start)
        self._ledger.apply(span)
        self._free.append(flight.worker)
        now = self._port.now()
        return JobRecord(
            worker=flight.worker,
            position=span.start,
            samples=len(span),
            staleness=staleness,
            loss=flight.loss,
            issued_at=flight.issued_at,
            applied_at=now,
            compute_seconds=flight.compute_seconds,
            sync_seconds=max(0.0, now - flight.issued_at - flight.compute_seconds),
        )

    def _hand_out(self) -> None:
        waiting = sorted(self._free, key=self._jobs_given.__getitem__)
        self._free = [worker for worker in waiting if not self._give_job(worker)]

    def _give_job(self, worker: int) -> bool:
        span = self._dispatch.peek(worker, self._config.batch_size)
        if not span or not self._aggregation.start(worker, span):
            return False
        self._dispatch.take(worker, span)
        self._jobs_given[worker] += 1
        self._flights[span.start] = Flight(worker, span, self._model.version, self._port.now())
        indexes = entries_of(span, self._config.seed, self._ledger.rows)
        job = Job(span.start, self._aggregation.wants_gradients, indexes, self._model.weights)
        self._port.send(worker, job)
        return True
