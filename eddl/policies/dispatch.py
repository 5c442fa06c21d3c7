"""Which worker gets which batch (the paper's section 4.2)."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Protocol

from eddl.policies.ledger import Ledger, by_epoch


class Dispatch(Protocol):
    def peek(self, worker: int, size: int) -> range | None:
        """The span of at most `size` entries that is next for this worker, if any is left."""

    def take(self, worker: int, span: range) -> None:
        """Hand out the span that `peek` just gave, or its first part."""

    def give_back(self, worker: int, span: range) -> None:
        """Queue again what this worker failed to get into the model."""


class Dynamic:
    """Whoever is free gets the next entries, so a fast worker trains more of them."""

    def __init__(self, ledger: Ledger, workers: Sequence[int], batch_size: int) -> None:
        # Each span comes with the worker that failed on it, which gets it only as a last resort.
        self._queue: list[tuple[range, int | None]] = [(span, None) for span in ledger.remaining()]

    def peek(self, worker: int, size: int) -> range | None:
        return self._queue[self._next_for(worker)][0][:size] if self._queue else None

    def take(self, worker: int, span: range) -> None:
        index = self._next_for(worker)
        whole, failed = self._queue[index]
        rest = whole[len(span) :]
        self._queue[index : index + 1] = [(rest, failed)] if rest else []

    def give_back(self, worker: int, span: range) -> None:
        self._queue.insert(0, (span, worker))

    def _next_for(self, worker: int) -> int:
        return next((i for i, (_, failed) in enumerate(self._queue) if failed != worker), 0)


class Static:
    """The batches are dealt out in turn beforehand, however fast each worker proves to be."""

    def __init__(self, ledger: Ledger, workers: Sequence[int], batch_size: int) -> None:
        self._shares: dict[int, Iterator[range]] = {
            worker: islice(
                _batches(ledger.remaining(), ledger.rows, batch_size), turn, None, len(workers)
            )
            for turn, worker in enumerate(workers)
        }
        self._next = {worker: next(share, None) for worker, share in self._shares.items()}

    def peek(self, worker: int, size: int) -> range | None:
        return self._next[worker]

    def take(self, worker: int, span: range) -> None:
        self._next[worker] = next(self._shares[worker], None)

    def give_back(self, worker: int, span: range) -> None:
        self._shares[worker] = chain(filter(None, [self._next[worker]]), self._shares[worker])
        self._next[worker] = span


class Lookahead:
    """Lets a worker's next job be set aside while it still has one, so that it can start early."""

    def __init__(self, dispatch: Dispatch) -> None:
        self._dispatch = dispatch
        self._reserved: dict[int, range] = {}

    def reserve(self, worker: int, size: int) -> range | None:
        if span := self._dispatch.peek(worker, size):
            self._dispatch.take(worker, span)
            self._reserved[worker] = span
        return span

    def peek(self, worker: int, size: int) -> range | None:
        return self._reserved.get(worker) or self._dispatch.peek(worker, size)

    def take(self, worker: int, span: range) -> None:
        if not self._reserved.pop(worker, None):
            self._dispatch.take(worker, span)

    def give_back(self, worker: int, span: range) -> None:
        self._dispatch.give_back(worker, span)


def _batches(spans: Sequence[range], rows: int, size: int) -> Iterator[range]:
    for span in spans:
        for part in by_epoch(span, rows):
            yield from (part[first : first + size] for first in range(0, len(part), size))


DISPATCHES: dict[str, Callable[[Ledger, Sequence[int], int], Dispatch]] = {
    "dynamic": Dynamic,
    "static": Static,
}
