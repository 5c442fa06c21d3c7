"""Callbacks in order of their time. Ties keep the order they were added in."""

import heapq
from collections.abc import Callable
from itertools import count
from math import inf


class Agenda:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()

    def add(self, at: float, then: Callable[[], None]) -> None:
        heapq.heappush(self._heap, (at, next(self._order), then))

    @property
    def next_at(self) -> float:
        return self._heap[0][0] if self._heap else inf

    def pop(self) -> Callable[[], None]:
        return heapq.heappop(self._heap)[2]
