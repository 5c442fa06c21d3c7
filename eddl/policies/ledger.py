"""What is to be trained, and what has been.

A run is one stream of positions: position p is entry `order(p // rows)[p % rows]`. A job is a
span of that stream, so any batch size and any number of workers can continue it.
"""

from bisect import bisect
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.int32]


@lru_cache(maxsize=4)
def epoch_order(seed: int, epoch: int, rows: int) -> Indexes:
    """The shuffle of one epoch. It depends on nothing else, so a resumed run repeats it."""
    return np.random.default_rng([seed, epoch]).permutation(rows).astype(np.int32)


def entries_of(span: range, seed: int, rows: int) -> Indexes:
    return np.concatenate(
        [
            epoch_order(seed, part.start // rows, rows)[part.start % rows :][: len(part)]
            for part in by_epoch(span, rows)
        ]
    )


def by_epoch(span: range, rows: int) -> Iterator[range]:
    for first in range(span.start - span.start % rows, span.stop, rows):
        yield range(max(span.start, first), min(span.stop, first + rows))


class Ledger:
    """The spans whose update is in the model."""

    def __init__(self, rows: int, epochs: int, applied: Iterable[range] = ()) -> None:
        self.rows = rows
        self.total = rows * epochs
        self.load(applied)

    def load(self, applied: Iterable[range]) -> None:
        self.applied: list[range] = []  # sorted, with a gap between any two
        for span in applied:
            self.apply(span)

    def apply(self, span: range) -> None:
        low = high = bisect(self.applied, span.start, key=lambda other: other.start)
        start, stop = span.start, span.stop
        if low and self.applied[low - 1].stop >= start:
            low -= 1
            assert self.applied[low].stop == start, f"{span} was trained twice"
            start = self.applied[low].start
        if high < len(self.applied) and self.applied[high].start <= stop:
            assert self.applied[high].start == stop, f"{span} was trained twice"
            stop = self.applied[high].stop
            high += 1
        self.applied[low:high] = [range(start, stop)]

    @property
    def frontier(self) -> int:
        """The first position that is not yet applied."""
        return self.applied[0].stop if self.applied and self.applied[0].start == 0 else 0

    @property
    def complete(self) -> bool:
        return self.frontier >= self.total

    def epoch_end(self, position: int) -> int:
        return (position // self.rows + 1) * self.rows

    def remaining(self) -> list[range]:
        starts = [0, *(span.stop for span in self.applied)]
        stops = [*(min(span.start, self.total) for span in self.applied), self.total]
        return [span for span in map(range, starts, stops) if span]
