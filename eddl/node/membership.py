"""Who is there. A rank is lost when it stops answering, never for being slow.

A rank answers heartbeats beside its training, and is sent one only while something of its is late.
So a sound cluster has no traffic for this, and even a very slow device is never taken for dead.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import TYPE_CHECKING

from eddl.config import Config
from eddl.node.messages import Gone, Message, Ping, Status

if TYPE_CHECKING:
    from eddl.node.node import Node

CALL_SECONDS = 1.0
MOST_CALLS_A_SECOND = 16  # to all ranks together, so a large cluster's are further apart
BACK_OFF = 0.25  # of the wait so far, until the next call
# Silence is counted in ticks, so that a pause of this very process cannot use it up at once.
TICKS = 10
CONGESTED_WEIGHT = 0.02
MOST_DOUBLINGS = 6


class Membership:
    """Which of some ranks are there, as heartbeats and the runtime's word show."""

    def __init__(
        self,
        node: "Node",
        ranks: Sequence[int],
        absent: Collection[int],
        patience: Callable[[int], float],
        on_change: Callable[[str, int], None],
    ) -> None:
        """`patience` gives a rank's seconds of silence. `on_change` gets loss, leave or join."""
        self.lost = set(absent)  # until they answer
        self._node = node
        self._ranks = dict.fromkeys(ranks)
        self._absent = set(absent)
        self._patience = patience
        self._on_change = on_change
        self._dead: set[int] = set()
        self._calls: dict[int, object] = {}  # those unanswered
        self._silences: Counter[int] = Counter()
        self._heard = 0  # messages from anyone

    @property
    def present(self) -> list[int]:
        return [rank for rank in self._ranks if rank not in self._absent]

    @property
    def absent(self) -> list[int]:
        return sorted(self._absent)

    def call_absent(self) -> None:
        for rank in self.absent:
            self._node.send(rank, Ping())

    def keep_calling(
        self,
        ranks: Iterable[int],
        awaited: Callable[[], bool],
        delay: float | None = None,
        longest: float = inf,
    ) -> None:
        """Until `awaited` says no, which must then be for good."""
        began = self._node.now()
        least = max(CALL_SECONDS, len(self._ranks) / MOST_CALLS_A_SECOND)

        def again() -> None:
            if awaited():
                for rank in ranks:
                    self.call(rank)
                waited = self._node.now() - began
                self._node.after(min(max(least, BACK_OFF * waited), longest), again, awaited)

        self._node.after(least if delay is None else delay, again, awaited)

    def call(self, rank: int) -> None:
        if rank != self._node.rank and rank not in self._calls and rank not in self.lost:
            self._calls[rank] = call = object()
            self._node.send(rank, Ping())
            self._count_silence(rank, call, 0.0, self._heard)

    def vouch(self, rank: int) -> None:
        """A job of its has come back, so its link's delay is measured now."""
        self._silences.pop(rank, None)

    def lose_the_silent(self) -> None:
        for rank in list(self._calls):
            self._lose(rank)

    def receive(self, source: int, message: Message) -> None:
        if source not in self._ranks or source in self._dead:
            return
        self._heard += 1
        self._calls.pop(source, None)
        if isinstance(message, Gone):
            self._dead.add(source)
            self._lose(source)
        elif isinstance(message, Status):
            self.lost.discard(source)
            if message.available == (source in self._absent):
                self._absent ^= {source}
                self._on_change("join" if message.available else "leave", source)

    def _count_silence(self, rank: int, call: object, seconds: float, heard: int) -> None:
        if self._calls.get(rank) is not call:
            return
        limit = self._patience(rank) * 2 ** min(self._silences[rank], MOST_DOUBLINGS)
        if seconds >= limit:
            # A link that is merely slow would be lost again and again, so patience grows.
            self._silences[rank] += 1
            self._lose(rank)
            return
        # If all are silent while data flows, the link has slowed and the answers are queueing.
        congested = seconds and heard == self._heard and self._node.device.link_is_busy()
        tick = limit / TICKS
        seconds += tick * (CONGESTED_WEIGHT if congested else 1 + 1e-9)
        self._node.after(tick, partial(self._count_silence, rank, call, seconds, self._heard))

    def _lose(self, rank: int) -> None:
        self._calls.pop(rank, None)
        if rank not in self.lost:
            self.lost.add(rank)
            self._absent.add(rank)
            self._on_change("loss", rank)


LOOK_SECONDS = 1.0
BUSY_LOOKS = 2  # in a row, before it withdraws
IDLE_LOOKS = 5  # before it returns


class Presence:
    """The role that answers heartbeats, and says when its rank stands by or comes back."""

    def __init__(self, node: "Node", config: Config) -> None:
        self._node = node
        self._settings = config.presence
        self._schedule = config.schedule()
        self._listeners = {0}
        self._said_available = True
        self._busy = False
        self._contrary_looks = 0

    def start(self) -> None:
        now, rank = self._node.now(), self._node.rank
        own = [fault for fault in self._schedule.faults if fault.rank == rank]
        for at in {at for fault in own for at in (fault.at, fault.until) if now <= at < inf}:
            self._node.after(at - now + 1e-6, self._announce)
        if rank and (self._settings.max_load or self._settings.standby_file):
            self._look()
        else:
            self._announce()

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, Ping):
            self._answer(source)

    def follow(self, leader: int) -> None:
        """Tell a new leader of every change from now on."""
        if leader not in self._listeners:
            self._answer(leader)

    def _answer(self, rank: int) -> None:
        self._announce()
        self._listeners.add(rank)
        self._node.send(rank, self.status())

    def is_available(self) -> bool:
        """As it last said."""
        return self._said_available

    def status(self) -> Status:
        now = self._node.now()
        status = self._node.device.status(now)
        away = self._busy or self._schedule.is_away(self._node.rank, now)
        return replace(status, available=False) if away else status

    def _look(self) -> None:
        overloaded = self.status().load > (self._settings.max_load or inf)
        self._contrary_looks = self._contrary_looks + 1 if overloaded != self._busy else 0
        if self._contrary_looks >= (IDLE_LOOKS if self._busy else BUSY_LOOKS):
            self._busy, self._contrary_looks = overloaded, 0
        self._announce()
        self._node.after(LOOK_SECONDS, self._look)

    def _announce(self) -> None:
        if (status := self.status()).available != self._said_available:
            self._said_available = status.available
            for rank in sorted(self._listeners):
                self._node.send(rank, status)
