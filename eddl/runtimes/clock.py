"""Timers in order of their time, and the virtual clock that jumps from one to the next."""

import heapq
from collections.abc import Callable
from itertools import count
from math import inf

from eddl.errors import EddlError

Callback = Callable[[], None]
Needed = Callable[[], bool] | None

LEAST_PRUNED = 256


class Agenda:
    """A queue of callbacks by their time. Ties keep the order they were added in.

    One that is no longer `needed` may be dropped: most timeouts never matter, and on a fast
    cluster millions would wait for their time.
    """

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Callback, Needed]] = []
        self._prune_at = LEAST_PRUNED
        self._order = count()

    def add(self, at: float, then: Callback, needed: Needed = None) -> None:
        if len(self._heap) >= self._prune_at:
            self._heap = [each for each in self._heap if not each[3] or each[3]()]
            heapq.heapify(self._heap)
            self._prune_at = max(LEAST_PRUNED, 2 * len(self._heap))
        heapq.heappush(self._heap, (at, next(self._order), then, needed))

    @property
    def next_at(self) -> float:
        return self._heap[0][0] if self._heap else inf

    def pop(self) -> Callback:
        return heapq.heappop(self._heap)[2]


class Clock:
    """Virtual time."""

    def __init__(self) -> None:
        self.now = 0.0
        self._agenda = Agenda()

    def after(self, seconds: float, then: Callable[[], None], needed: Needed = None) -> None:
        self._agenda.add(self.now + seconds, then, needed)

    def run(self, until: Callable[[], bool]) -> None:
        while not until():
            if (at := self._agenda.next_at) == inf:
                raise EddlError(f"The simulation is stuck at {self.now:.3f} s. This is a bug.")
            self.now = at
            self._agenda.pop()()
