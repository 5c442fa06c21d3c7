"""The leader's watch over its jobs: an overdue one gets a stand-in, and its workers are called."""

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
        def check() -> None:
            if not crew.awaits(flight):
                return
            # It is worked out anew, since other jobs may have shown that the link is slower now.
            allowed = self._deadlines.allowed_seconds(flight.member, len(flight.span))
            left = flight.issued_at + (allowed or SLACK_SECONDS) - self._port.now()
            if left > 1e-6:
                self._port.after(left, check)
                return
            self._roster.keep_calling(flight.member.ranks, lambda: crew.awaits(flight), 0.0)
            if allowed and not flight.turn.answer:
                self._observer.event("overdue", rank=flight.member.rank, seconds=allowed)
                crew.cover(flight)

        self._port.after(SLACK_SECONDS, check)

    def returned(self, flight: Flight) -> None:
        compute = max(report.compute_seconds for report in flight.reports)
        life = self._port.now() - flight.issued_at
        self._deadlines.record(flight.member.rank, max(0.0, life - compute))
