"""The leader's watch over its jobs: an overdue one gets a stand-in, and its workers are called."""

from functools import partial

from eddl.policies.deadlines import SLACK_SECONDS, Deadlines
from eddl.roles.crew import Crew, Flight
from eddl.roles.port import Port
from eddl.roles.records import Observer
from eddl.roles.roster import Roster


class Watch:
    def __init__(
        self, port: Port, roster: Roster, deadlines: Deadlines, observer: Observer
    ) -> None:
        self._port = port
        self._roster = roster
        self._deadlines = deadlines
        self._observer = observer

    def follow(self, crew: Crew, flight: Flight) -> None:
        if not self._deadlines.knows(flight.member):  # its deadline is far off
            self._roster.keep_calling(flight.member.ranks, lambda: crew.awaits(flight))
        self._check(crew, flight, self._deadlines.exchange_seconds(flight.member.rank))

    def _check(self, crew: Crew, flight: Flight, exchange: float) -> None:
        if not crew.awaits(flight):
            return
        allowed = self._deadlines.allowed_seconds(flight.member, len(flight.span), exchange)
        age = self._port.now() - flight.issued_at
        left = max(SLACK_SECONDS, age) if allowed is None else allowed - age
        if left > 1e-6:
            check = partial(self._check, crew, flight, exchange)
            self._port.after(left, check, partial(crew.awaits, flight))
            return
        self._roster.keep_calling(flight.member.ranks, lambda: crew.awaits(flight), 0.0)
        if not flight.turn.answer:
            self._observer.event("overdue", rank=flight.member.rank, seconds=allowed)
            crew.cover(flight)

    def returned(self, flight: Flight) -> None:
        compute = max(report.compute_seconds for report in flight.reports)
        life = self._port.now() - flight.issued_at
        self._deadlines.record(flight.member.rank, max(0.0, life - compute))
