"""Leading one level: hand out jobs as members become free, and aggregate what comes back.

The leader and every sub-leader do this alike. A member is a worker, or a group behind its head.
"""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from eddl.policies.aggregation import Aggregation, Applied, Contribution
from eddl.policies.dispatch import Dispatch
from eddl.policies.ledger import Indexes, Ledger
from eddl.policies.model import GlobalModel
from eddl.policies.topology import Tree
from eddl.roles.messages import Job, Report, Update
from eddl.roles.port import Port


@dataclass
class Flight:
    """A job from its issue until its update is applied."""

    member: Tree
    span: range
    version: int
    issued_at: float
    reports: list[Report] = field(default_factory=list)
    staleness: int | None = None  # stays None if the update was too stale to apply


class Brief(NamedTuple):
    """The chief's part of a job."""

    indexes: Indexes
    upcoming: Indexes
    budget: int


class Chief(Protocol):
    """The role that runs a crew."""

    def job_size(self, member: Tree) -> int: ...

    def brief(self, member: Tree, span: range) -> Brief: ...

    def landed(self, flights: list[Flight]) -> None:
        """These jobs have ended. The model and the ledger agree until this call returns."""


class Crew:
    def __init__(
        self,
        port: Port,
        chief: Chief,
        model: GlobalModel,
        ledger: Ledger,
        aggregation: Aggregation,
        dispatch: Dispatch,
    ) -> None:
        self.aggregating = False
        self.update_seconds: deque[float] = deque(maxlen=9)  # of the latest aggregations
        self._port = port
        self._chief = chief
        self._model = model
        self._ledger = ledger
        self._aggregation = aggregation
        self._dispatch = dispatch
        self._free: list[Tree] = []
        self._jobs_given: Counter[int] = Counter()
        self._flights: dict[int, Flight] = {}
        self._inbox: list[Contribution] = []
        self._when_drained: Callable[[], None] | None = None
        self._stopped = False

    def admit(self, *members: Tree) -> None:
        """They get jobs with the next hand-out."""
        self._free += members

    def hand_out(self) -> None:
        waiting = sorted(self._free, key=lambda member: self._jobs_given[member.rank])
        self._free = [member for member in waiting if not self._give_job(member)]

    def drain(self, then: Callable[[], None]) -> None:
        """From within `landed`: give no more jobs, and call `then` once all have ended."""
        self._when_drained = then

    def stop(self) -> None:
        """Apply nothing further. Jobs in flight stay unapplied in the ledger."""
        self._stopped = True

    def receive(self, update: Update) -> None:
        if self._stopped:
            return
        flight = self._flights[update.job]
        flight.reports = update.reports
        batches = len(flight.member.ranks)
        self._inbox.append(Contribution(flight.span, flight.version, update.values, batches))
        if not self.aggregating:
            self._aggregate()

    def _aggregate(self) -> None:
        arrived, self._inbox = self._inbox, []
        self.aggregating = True
        fold = partial(self._aggregation.fold, arrived)
        then = partial(self._aggregated, self._port.now(), len(arrived))
        self._port.aggregate(fold, len(arrived), then)

    def _aggregated(self, began: float, updates: int, applied: Applied) -> None:
        self.update_seconds.append((self._port.now() - began) / updates)
        self.aggregating = False
        if applied:
            self._chief.landed([self._land(span, staleness) for span, staleness in applied])
        if self._stopped:
            return
        if self._inbox:
            # Updates that came during the aggregation join it before any reply goes out.
            self._aggregate()
        elif not self._when_drained:
            self.hand_out()
        elif not self._flights and not self._ledger.complete:
            self._when_drained()

    def _land(self, span: range, staleness: int | None) -> Flight:
        flight = self._flights.pop(span.start)
        flight.staleness = staleness
        self._free.append(flight.member)
        if staleness is None:
            self._dispatch.give_back(flight.member.rank, span)
        else:
            self._ledger.apply(span)
        return flight

    def _give_job(self, member: Tree) -> bool:
        span = self._dispatch.peek(member.rank, self._chief.job_size(member))
        # An async group's job runs on into the next epoch: else some members would idle.
        async_group = member.children and not self._aggregation.in_rounds
        if span and not (async_group or self._aggregation.crosses_epochs):
            span = span[: self._ledger.epoch_end(span.start) - span.start]
        if not span or not self._aggregation.start(member.rank, span):
            return False
        self._dispatch.take(member.rank, span)
        self._jobs_given[member.rank] += 1
        self._flights[span.start] = Flight(member, span, self._model.version, self._port.now())
        brief = self._chief.brief(member, span)
        job = Job(
            span.start,
            self._aggregation.wants_gradients,
            bool(member.children),
            brief.indexes,
            self._model.weights,
            upcoming=brief.upcoming,
            budget=brief.budget,
        )
        self._port.send(member.rank, job)
        return True
