"""The peers as one of them knows them: who is there, how far each is, and what it has pushed."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median_low

from eddl.policies.balancer import Capacity
from eddl.roles.messages import Acknowledgement, Message, Ping, Push, Status, Tally
from eddl.roles.port import Port
from eddl.roles.roster import Roster


class Circle:
    """Peers meet after each lap: each tells all the others, so nobody leads."""

    def __init__(self, port: Port, ranks: Sequence[int], patience_seconds: float) -> None:
        self.others = [rank for rank in ranks if rank != port.rank]
        self._port = port
        self._roster = Roster(
            port, self.others, (), lambda _: patience_seconds, lambda *_: self._check()
        )
        self._tallies: dict[int, Tally] = {}
        self._pushed: Counter[int] = Counter()
        self._received: Counter[int] = Counter()
        self._acknowledged: Counter[int] = Counter()
        self._lap = 0
        self._is_connected: bool | None = None  # to rank 0, once it has lost all others
        self._then: Callable[[], None] | None = None

    @property
    def reachable(self) -> list[int]:
        return [rank for rank in self.others if rank not in self._roster.lost]

    @property
    def usual_lap(self) -> int:
        """That most of the others have ended."""
        return median_low([tally.lap for tally in self._heard] or [self._lap])

    @property
    def others_go_on(self) -> bool:
        return any(tally.available or tally.lap > self._lap for tally in self._heard)

    @property
    def _heard(self) -> list[Tally]:
        return [self._tallies[rank] for rank in self.reachable if rank in self._tallies]

    def capacities(self) -> dict[int, Capacity]:
        reachable = self.reachable
        known = {rank: Capacity(each.rows, each.throughput) for rank, each in self._tallies.items()}
        return {
            rank: known[rank] if rank in reachable else Capacity(0, 0.0) for rank in self.others
        }

    @property
    def has_room(self) -> bool:
        """A push that had to queue would hold a copy of the model, and a share of α, idle."""
        return all(self._acknowledged[rank] >= self._pushed[rank] for rank in self.reachable)

    def push(self, to: int, message: Push) -> None:
        self._pushed[to] = number = self._pushed[to] + 1
        # A peer that has died must not keep the link for good.
        self._roster.keep_calling([to], lambda: self._acknowledged[to] < number)
        self._port.send(to, message)

    def meet(self, lap: int, own: Capacity, available: bool, then: Callable[[], None]) -> None:
        """Call `then` once every peer that answers has ended this lap, and its pushes are in."""
        self._lap, self._then = lap, then
        for rank in self.others:
            self._port.send(rank, Tally(lap, self._pushed[rank], *own, available))
            self._roster.keep_calling([rank], partial(self._lacks, rank, lap))
        self._port.after(0, self._check)

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, Push):
            self._received[source] += 1
            self._roster.vouch(source)
            self._port.send(source, Acknowledgement(of_push=True))
        elif isinstance(message, Acknowledgement) and message.of_push:
            self._acknowledged[source] += 1
        elif isinstance(message, Tally) and source in self.others:
            self._tallies[source] = max(
                message, self._tallies.get(source, message), key=lambda each: each.lap
            )
        elif isinstance(message, Status) and source == 0 and self._is_connected is False:
            self._is_connected = True
        self._roster.receive(source, message)
        self._check()

    def _lacks(self, rank: int, lap: int) -> bool:
        """Whether that lap is still open, and this rank's end of it has not come."""
        if not self._then or lap != self._lap:
            return False
        tally = self._tallies.get(rank)
        return not tally or tally.lap < self._lap or self._received[rank] < tally.pushes

    def _check(self) -> None:
        if self.reachable or not self.others:
            self._is_connected = None
        elif not self._is_connected:
            # More likely it is this one that is cut off, and it must not run ahead on its own.
            if self._is_connected is None:
                self._is_connected = False
                self._port.send(0, Ping())
            return
        if (then := self._then) and not any(
            self._lacks(rank, self._lap) for rank in self.reachable
        ):
            self._then = None
            then()
