"""What is to be trained, and what has been.

A run is one stream of positions: position p is entry `order(p // rows)[p % rows]`. A job is a
span of that stream, so any batch size and any number of workers can continue it.

Where rows stay on their nodes, each node has one stretch of every epoch, and of the row numbers.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from math import inf

import numpy as np

from eddl.algorithms.aggregation import GlobalModel
from eddl.codecs.wire import Indexes
from eddl.config import Config

ENDLESS = 2**32  # epochs


@lru_cache(maxsize=4)
def epoch_order(seed: int, epoch: int, rows: int, parts: tuple[int, ...] = ()) -> Indexes:
    """The shuffle of one epoch. It depends on nothing else, so a resumed run repeats it.

    With the sizes of `parts`, each part's rows are shuffled among themselves.
    """
    random, edges = np.random.default_rng([seed, epoch]), accumulate(parts or [rows], initial=0)
    shuffles = [start + random.permutation(stop - start) for start, stop in pairwise(edges)]
    return np.concatenate(shuffles).astype(np.int32)


def entries_of(span: range, seed: int, rows: int, parts: tuple[int, ...] = ()) -> Indexes:
    return np.concatenate(
        [
            epoch_order(seed, part.start // rows, rows, parts)[part.start % rows :][: len(part)]
            for part in by_epoch(span, rows)
        ]
    )


def by_epoch(span: range, rows: int) -> Iterator[range]:
    for first in range(span.start - span.start % rows, span.stop, rows):
        yield range(max(span.start, first), min(span.stop, first + rows))


class Holdings:
    """How many rows each node keeps. They are numbered on from node to node, in rank order."""

    def __init__(self, by_rank: Mapping[int, int], class_shares: Sequence[float] = ()) -> None:
        self.class_shares = class_shares  # of all their rows
        self.by_rank = dict(sorted(by_rank.items()))
        self.sizes, self._ranks = tuple(self.by_rank.values()), list(self.by_rank)
        *self._firsts, self.rows = accumulate(self.sizes, initial=0)

    def first_row(self, rank: int) -> int:
        return self._firsts[bisect(self._ranks, rank) - 1]

    def weight(self, rank: int) -> float:
        """A node's rows, over the mean node's."""
        return self.by_rank[rank] * len(self.sizes) / self.rows

    def position(self, rank: int, count: int) -> int:
        """Of the entry that this node trains after `count` others."""
        epoch, done = divmod(count, self.by_rank[rank])
        return epoch * self.rows + self.first_row(rank) + done

    def locate(self, position: int) -> tuple[int, int]:
        """The inverse of `position`."""
        epoch, row = divmod(position, self.rows)
        place = bisect(self._firsts, row) - 1
        return self._ranks[place], epoch * self.sizes[place] + row - self._firsts[place]

    def count_by_rank(self, rows: Indexes) -> Counter[int]:
        places = np.searchsorted(self._firsts, rows, "right") - 1
        return Counter(self._ranks[place] for place in places.tolist())


class Ledger:
    """The spans whose update is in the model, or that were passed over with an absent node."""

    def __init__(
        self,
        rows: int,
        epochs: int,
        applied: Iterable[range] = (),
        holdings: Holdings | None = None,
        is_enough: Callable[[], bool] = lambda: False,
    ) -> None:
        self.rows, self.epochs, self.holdings = rows, epochs, holdings
        self.total = rows * epochs
        self._is_enough = is_enough
        self.load(applied)

    @classmethod
    def of_run(
        cls, config: Config, model: GlobalModel, rows: int, holdings: Holdings | None = None
    ) -> "Ledger":
        """It is complete after the run's epochs, or after its rounds."""
        rounds = config.last_round or inf
        epochs = config.epochs
        if config.last_round or config.method.keeps_data_on_nodes:
            epochs = ENDLESS  # those protocols only count in it, and say when the run is over
        return cls(rows, epochs, (), holdings, lambda: model.version >= rounds)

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
    def share_applied(self) -> float:
        return sum(span.stop - span.start for span in self.applied) / self.total

    @property
    def complete(self) -> bool:
        return self.frontier >= self.total or self._is_enough()

    def epoch_end(self, position: int) -> int:
        return (position // self.rows + 1) * self.rows

    def remaining(self) -> list[range]:
        starts = [0, *(span.stop for span in self.applied)]
        stops = [*(min(span.start, self.total) for span in self.applied), self.total]
        return [span for span in map(range, starts, stops) if span]

    def entries(self, spans: Iterable[range], seed: int) -> Indexes:
        """The row numbers that these spans stand for."""
        parts = self.holdings.sizes if self.holdings else ()
        named = [entries_of(span, seed, self.rows, parts) for span in spans if span]
        return np.concatenate(named) if named else np.zeros(0, np.int32)

    def next_untrained(self, rank: int, count: int = 0) -> tuple[int, range]:
        """A node's first untrained span after `count` of its entries, and how many precede it."""
        assert self.holdings
        rows = self.holdings.by_rank[rank]
        count = max(count, self.frontier // self.rows * rows)
        while count < self.epochs * rows:
            start, left = self.holdings.position(rank, count), rows - count % rows
            later = bisect(self.applied, start, key=lambda span: span.start)
            if later and self.applied[later - 1].stop > start:
                count += min(left, self.applied[later - 1].stop - start)
                continue
            stop = self.applied[later].start if later < len(self.applied) else self.total
            return count, range(start, min(stop, start + left))
        return count, range(0)

    def pass_over(self, rank: int, until: int) -> None:
        """Count a node's first entries as done, whether they were trained or not."""
        count, span = self.next_untrained(rank)
        while span and count < until:
            self.apply(span[: until - count])
            count, span = self.next_untrained(rank, count)
