"""Who is there. A rank is lost when it stops answering, never for being slow.

A rank answers calls beside its training, and is called only while something of its is late. So a
sound cluster has no traffic for this, and even a very slow device is never taken for dead.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from math import inf

from eddl.roles.messages import Gone, Message, Ping, Status
from eddl.roles.port import Port

CALL_SECONDS = 1.0
BACK_OFF = 0.25  # of the wait so far, until the next call
# Silence is counted in ticks, so that a pause of this very process cannot use it up at once.
TICKS = 10
CONGESTED_WEIGHT = 0.02
MOST_DOUBLINGS = 6


class Roster:
    def __init__(
        self,
        port: Port,
        ranks: Sequence[int],
        absent: Collection[int],
        patience: Callable[[int], float],
        on_change: Callable[[str, int], None],
    ) -> None:
        """`patience` gives a rank's seconds of silence. `on_change` gets loss, leave or join."""
        self.lost = set(absent)  # until they answer
        self._port = port
        self._ranks = ranks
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
            self._port.send(rank, Ping())

    def keep_calling(
        self,
        ranks: Iterable[int],
        awaited: Callable[[], bool],
        delay: float = CALL_SECONDS,
        longest: float = inf,
    ) -> None:
        """Until `awaited` says no, which must then be for good."""
        began = self._port.now()

        def again() -> None:
            if awaited():
                for rank in ranks:
                    self.call(rank)
                waited = self._port.now() - began
                self._port.after(min(max(CALL_SECONDS, BACK_OFF * waited), longest), again, awaited)

        self._port.after(delay, again, awaited)

    def call(self, rank: int) -> None:
        if rank != self._port.rank and rank not in self._calls and rank not in self.lost:
            self._calls[rank] = call = object()
            self._port.send(rank, Ping())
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
        congested = seconds and heard == self._heard and self._port.device.link_is_busy()
        tick = limit / TICKS
        seconds += tick * (CONGESTED_WEIGHT if congested else 1 + 1e-9)
        self._port.after(tick, partial(self._count_silence, rank, call, seconds, self._heard))

    def _lose(self, rank: int) -> None:
        self._calls.pop(rank, None)
        if rank not in self.lost:
            self.lost.add(rank)
            self._absent.add(rank)
            self._on_change("loss", rank)
