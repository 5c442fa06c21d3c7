"""Leading one level: hand out jobs as members become free, and aggregate what comes back.

The leader and every sub-leader do this alike. A member is a worker, or a group behind its head.

A span that has started is always seen through: if its member is late or gone, another stands in
with a copy. The first update counts, so the aggregation never learns of any trouble.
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


@dataclass(eq=False)
class Turn:
    """A member's span, from its start until it is applied."""

    owner: Tree
    span: range
    answer: "Flight | None" = None


@dataclass(eq=False)
class Flight:
    """One job for a turn."""

    id: int
    turn: Turn
    member: Tree
    version: int
    issued_at: float
    reports: list[Report] = field(default_factory=list)
    staleness: int | None = None  # stays None if the update was too stale to apply

    @property
    def span(self) -> range:
        return self.turn.span


class Brief(NamedTuple):
    """The chief's part of a job."""

    id: int
    indexes: Indexes
    upcoming: Indexes
    budget: int


class Chief(Protocol):
    """The role that runs a crew."""

    def job_size(self, member: Tree) -> int: ...

    def brief(self, member: Tree, span: range, standing_in: bool) -> Brief: ...

    def issued(self, flight: Flight) -> None: ...

    def returned(self, flight: Flight) -> None:
        """Its update has come. It is dropped unless it is its turn's answer."""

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
        self._members: dict[int, Tree] = {}
        self._due: list[Tree] = []  # those without a turn
        self._turns_given: Counter[int] = Counter()
        self._turns: dict[int, Turn] = {}  # by the span's start
        self._uncovered: list[Turn] = []
        self._flights: dict[int, Flight] = {}  # by member
        self._inbox: list[Contribution] = []
        self._when_drained: Callable[[], None] | None = None
        self.is_over = False

    def admit(self, *members: Tree) -> None:
        """They get jobs with the next hand-out."""
        self._members |= {member.rank: member for member in members}
        self._due += members

    def dismiss(self, rank: int) -> None:
        """Give up on the member that this rank is part of. The crew must be draining."""
        for member in [each for each in self._members.values() if rank in each.ranks]:
            del self._members[member.rank]
            if flight := self._flights.pop(member.rank, None):
                self._uncovered.append(flight.turn)

    def awaits(self, flight: Flight) -> bool:
        return not self.is_over and self._flights.get(flight.member.rank) is flight

    def cover(self, flight: Flight) -> None:
        """Have the next free member do this job too."""
        self._uncovered.append(flight.turn)
        self.hand_out()

    def drain(self, then: Callable[[], None]) -> None:
        """Start no more turns. A later hand-out calls `then` once none can end any more."""
        self._when_drained = then

    def stop(self) -> None:
        """Apply nothing further. Jobs in flight stay unapplied in the ledger."""
        self.is_over = True

    def hand_out(self) -> None:
        if self.is_over or self.aggregating:
            return
        self._find_stand_ins()
        if not self._when_drained:
            waiting = sorted(self._due, key=lambda member: self._turns_given[member.rank])
            self._due = [member for member in waiting if not self._start_turn(member)]
            self._find_stand_ins()
        elif not (self._turns and self._members) and not self._ledger.complete:
            self.stop()
            self._when_drained()

    def receive(self, source: int, update: Update) -> None:
        flight = self._flights.get(source)
        if self.is_over or not flight or flight.id != update.job:
            return
        del self._flights[source]
        flight.reports = update.reports
        flight.turn.answer = flight.turn.answer or flight
        self._chief.returned(flight)
        if flight.turn.answer is flight:
            batches = len(flight.turn.owner.ranks)
            self._inbox.append(Contribution(flight.span, flight.version, update.values, batches))
        if not self.aggregating:
            self._go_on()

    def _go_on(self) -> None:
        if not self._inbox:
            self.hand_out()
            return
        # Updates that came during an aggregation join it before any reply goes out.
        arrived, self._inbox = self._inbox, []
        self.aggregating = True
        fold = partial(self._aggregation.fold, arrived)
        then = partial(self._aggregated, self._port.now(), len(arrived))
        self._port.aggregate(fold, len(arrived), then)

    def _aggregated(self, began: float, updates: int, applied: Applied) -> None:
        self.update_seconds.append((self._port.now() - began) / updates)
        if applied:
            self._chief.landed([self._land(span, staleness) for span, staleness in applied])
        self.aggregating = False
        if not self.is_over:
            self._go_on()

    def _land(self, span: range, staleness: int | None) -> Flight:
        turn = self._turns.pop(span.start)
        assert turn.answer
        turn.answer.staleness = staleness
        self._due.append(turn.owner)
        if staleness is None:
            self._dispatch.give_back(turn.owner.rank, span)
        else:
            self._ledger.apply(span)
        return turn.answer

    def _start_turn(self, member: Tree) -> bool:
        # A round has a turn even for one that is still busy, so its result depends on no timing.
        busy = member.rank in self._flights
        if busy and not self._aggregation.in_rounds:
            return False
        span = self._dispatch.peek(member.rank, self._chief.job_size(member))
        # An async group's job runs on into the next epoch: else some members would idle.
        async_group = member.children and not self._aggregation.in_rounds
        if span and not (async_group or self._aggregation.crosses_epochs):
            span = span[: self._ledger.epoch_end(span.start) - span.start]
        if not span or not self._aggregation.start(member.rank, span):
            return False
        self._dispatch.take(member.rank, span)
        self._turns_given[member.rank] += 1
        turn = self._turns[span.start] = Turn(member, span)
        if busy:
            self._uncovered.append(turn)
        else:
            self._send(member, turn)
        return True

    def _find_stand_ins(self) -> None:
        self._uncovered = [turn for turn in dict.fromkeys(self._uncovered) if not turn.answer]
        for member in self._members.values() if self._uncovered else ():
            if self._uncovered and member.rank not in self._flights:
                self._send(member, self._uncovered.pop(0))

    def _send(self, member: Tree, turn: Turn) -> None:
        brief = self._chief.brief(member, turn.span, standing_in=member is not turn.owner)
        flight = Flight(brief.id, turn, member, self._model.version, self._port.now())
        self._flights[member.rank] = flight
        job = Job(
            brief.id,
            self._aggregation.wants_gradients,
            bool(member.children),
            brief.indexes,
            self._model.weights,
            upcoming=brief.upcoming,
            budget=brief.budget,
        )
        self._port.send(member.rank, job)
        self._chief.issued(flight)
