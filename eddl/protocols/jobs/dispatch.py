"""Which entries go into which worker's job (the paper's section 4.2)."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice, pairwise
from math import ceil

import numpy as np

from eddl.algorithms.topology import Tree
from eddl.codecs.wire import Indexes
from eddl.node.ledger import Ledger, by_epoch, entries_of
from eddl.node.messages import NO_INDEXES

Spans = tuple[range, ...]  # of the ledger. A job has one, or one for each node that keeps its rows.
Sizes = Callable[[Tree], int]

# Where rows stay on their nodes, none gets further ahead of the slowest than this many jobs.
MOST_JOBS_AHEAD = 3


class Dispatch(ABC):
    """A policy for handing out the entries that a ledger still lacks.

    A member's next job may be set aside while it still has one, so that it can start early.
    """

    allows_stand_ins = True

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._reserved: dict[int, Spans] = {}

    @property
    def is_filling_gaps(self) -> bool:
        """Whether jobs are as short as the gaps that an earlier dispatch has left."""
        return False

    def peek(self, member: Tree) -> Spans:
        """What is next for this member, if anything is."""
        return self._reserved.get(member.rank) or self._next(member)

    def take(self, member: Tree, spans: Spans) -> None:
        """Hand out what `peek` just gave, or the first part of each span."""
        if not self._reserved.pop(member.rank, None):
            self._remove(member, spans)

    def reserve(self, member: Tree) -> Spans:
        if spans := self._next(member):
            self._remove(member, spans)
            self._reserved[member.rank] = spans
        return spans

    def apply(self, spans: Spans) -> None:
        for span in spans:
            self._ledger.apply(span)

    def entries(self, owner: Tree, spans: Spans, seed: int) -> Indexes:
        """The row numbers that these spans stand for."""
        return self._ledger.entries(spans, seed)

    @abstractmethod
    def give_back(self, member: Tree, spans: Spans) -> None:
        """Queue again what this member failed to get into the model."""

    @abstractmethod
    def _next(self, member: Tree) -> Spans: ...

    @abstractmethod
    def _remove(self, member: Tree, spans: Spans) -> None: ...


class Dynamic(Dispatch):
    """The dispatch in which whoever is free gets the next entries, so the fast train more."""

    def __init__(self, ledger: Ledger, size_of: Sizes) -> None:
        super().__init__(ledger)
        self._size_of = size_of
        # Each span comes with the member that failed on it, which gets it only as a last resort.
        self._queue: list[tuple[range, int | None]] = [(span, None) for span in ledger.remaining()]
        self._gaps_end = max((span.stop for span, _ in self._queue[:-1]), default=0)

    @property
    def is_filling_gaps(self) -> bool:
        return self._ledger.frontier < self._gaps_end

    def give_back(self, member: Tree, spans: Spans) -> None:
        self._queue.insert(0, (spans[0], member.rank))

    def _next(self, member: Tree) -> Spans:
        if not self._queue:
            return ()
        return (self._queue[self._place_for(member)][0][: self._size_of(member)],)

    def _remove(self, member: Tree, spans: Spans) -> None:
        place = self._place_for(member)
        whole, failed = self._queue[place]
        rest = whole[len(spans[0]) :]
        self._queue[place : place + 1] = [(rest, failed)] if rest else []

    def _place_for(self, member: Tree) -> int:
        return next((i for i, (_, failed) in enumerate(self._queue) if failed != member.rank), 0)


class Static(Dispatch):
    """The dispatch that fixes each member's spans beforehand, however fast it proves to be."""

    def __init__(self, ledger: Ledger, shares: Mapping[int, Iterator[range]]) -> None:
        super().__init__(ledger)
        self._shares = dict(shares)
        self._first = {rank: next(share, None) for rank, share in shares.items()}

    @classmethod
    def in_turn(cls, ledger: Ledger, workers: Sequence[int], batch_size: int) -> "Static":
        def batches(spans: list[range]) -> Iterator[range]:
            for part in (part for span in spans for part in by_epoch(span, ledger.rows)):
                yield from (part[at : at + batch_size] for at in range(0, len(part), batch_size))

        shares = {
            rank: islice(batches(ledger.remaining()), turn, None, len(workers))
            for turn, rank in enumerate(workers)
        }
        return cls(ledger, shares)

    def give_back(self, member: Tree, spans: Spans) -> None:
        self._shares[member.rank] = chain(self._next(member), self._shares[member.rank])
        self._first[member.rank] = spans[0]

    def _next(self, member: Tree) -> Spans:
        return (span,) if (span := self._first[member.rank]) else ()

    def _remove(self, member: Tree, spans: Spans) -> None:
        self._first[member.rank] = next(self._shares[member.rank], None)


class OwnRows(Dispatch):
    """The dispatch in which each node trains only its own rows, with all epochs in step.

    An epoch is cut into as many jobs on every node, so a job's size follows its node's rows. The
    rows of a node that is away are passed over as the others go on.
    """

    allows_stand_ins = False

    def __init__(self, ledger: Ledger, present: Sequence[int], size_of: Sizes) -> None:
        super().__init__(ledger)
        assert ledger.holdings
        self._rows = ledger.holdings.by_rank
        self._size_of = size_of
        self._handed_out = {rank: ledger.next_untrained(rank)[0] for rank in present}
        self._returned: dict[int, list[Spans]] = defaultdict(list)
        self._absent = [rank for rank in self._rows if rank not in self._handed_out]
        self._slowest: float | None = None
        self.apply(())

    def apply(self, spans: Spans) -> None:
        super().apply(spans)
        if self._absent:
            ledger, rows = self._ledger, self._rows
            epochs = min(ledger.next_untrained(rank)[0] / rows[rank] for rank in self._handed_out)
            for rank in self._absent:
                ledger.pass_over(rank, round(epochs * rows[rank]))

    def give_back(self, member: Tree, spans: Spans) -> None:
        self._returned[member.rank].append(spans)

    def _next(self, member: Tree) -> Spans:
        if returned := self._returned[member.rank]:
            return returned[0]
        mean_size = self._size_of(member) / len(member.ranks)
        jobs = ceil(self._ledger.rows / len(self._rows) / mean_size)  # of a node, in an epoch
        return tuple(filter(None, (self._next_of(rank, jobs) for rank in member.ranks)))

    def _next_of(self, rank: int, jobs: int) -> range:
        rows = self._rows[rank]
        count, span = self._ledger.next_untrained(rank, self._handed_out[rank])
        if self._slowest is None:
            self._slowest = min(n / self._rows[each] for each, n in self._handed_out.items())
        if self._handed_out[rank] / rows > self._slowest + MOST_JOBS_AHEAD / jobs:
            return range(0)
        done = count % rows
        end = round((round(done * jobs / rows) + 1) * rows / jobs)
        return span[: max(1, end - done)]

    def _remove(self, member: Tree, spans: Spans) -> None:
        if returned := self._returned[member.rank]:
            del returned[0]
            return
        assert self._ledger.holdings
        for span in spans:
            rank, count = self._ledger.holdings.locate(span[-1])
            self._handed_out[rank] = count + 1
        self._slowest = None


class Federated(Dispatch):
    """The dispatch in which each job is new shuffles of its node's rows, as in FedAvg.

    No node waits for another's epoch, and one that is not sampled owes nothing. So the ledger only
    counts, and a job that comes to nothing is passed over.
    """

    allows_stand_ins = False

    def __init__(self, ledger: Ledger, size_of: Sizes, in_rounds: bool) -> None:
        super().__init__(ledger)
        self._size_of, self._in_rounds = size_of, in_rounds
        self._handed_out = ledger.applied[-1].stop if ledger.applied else 0
        ledger.load(filter(None, [range(self._handed_out)]))

    def entries(self, owner: Tree, spans: Spans, seed: int) -> Indexes:
        holdings, shuffles = self._ledger.holdings, [np.arange(0)]
        assert holdings
        for rank, span in zip(owner.ranks, spans, strict=False):
            random, rows = np.random.default_rng([seed, rank, span.start]), holdings.by_rank[rank]
            passes = [random.permutation(rows) for _ in range(0, len(span), rows)]
            shuffles.append(holdings.first_row(rank) + np.concatenate(passes)[: len(span)])
        return np.concatenate(shuffles).astype(np.int32)

    def give_back(self, member: Tree, spans: Spans) -> None:
        self.apply(spans)

    def _next(self, member: Tree) -> Spans:
        if self._handed_out >= self._ledger.total and not self._in_rounds:  # a round stays whole
            return ()
        sizes = (self._size_of(Tree(rank)) for rank in member.ranks)
        return tuple(range(*ends) for ends in pairwise(accumulate(sizes, initial=self._handed_out)))

    def _remove(self, member: Tree, spans: Spans) -> None:
        self._handed_out = spans[-1].stop


class Cycling(Federated):
    """The dispatch in which each node goes through its rows pass after pass, at its own rate."""

    def __init__(self, ledger: Ledger, size_of: Sizes, in_rounds: bool) -> None:
        super().__init__(ledger, size_of, in_rounds)
        assert ledger.holdings
        self._holdings = ledger.holdings
        epochs = self._handed_out / ledger.rows
        self._drawn = {rank: round(epochs * rows) for rank, rows in ledger.holdings.by_rank.items()}
        self._own_spans: dict[range, range] = {}  # by the ledger's: in their node's passes

    def entries(self, owner: Tree, spans: Spans, seed: int) -> Indexes:
        named = [NO_INDEXES]
        for rank, span in zip(owner.ranks, spans, strict=False):
            rows = entries_of(self._own_spans[span], seed + rank, self._holdings.by_rank[rank])
            named.append(self._holdings.first_row(rank) + rows)
        return np.concatenate(named)

    def apply(self, spans: Spans) -> None:
        super().apply(spans)
        for span in spans:
            del self._own_spans[span]

    def _remove(self, member: Tree, spans: Spans) -> None:
        super()._remove(member, spans)
        for rank, span in zip(member.ranks, spans, strict=True):
            self._own_spans[span] = range(self._drawn[rank], self._drawn[rank] + len(span))
            self._drawn[rank] += len(span)
