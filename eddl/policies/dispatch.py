"""Which worker gets which batch (the paper's section 4.2)."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from eddl.policies.ledger import Ledger


class Dispatch(Protocol):
    def peek(self, worker: int, size: int) -> range | None:
        """The span of at most `size` entries that is next for this worker, if any is left."""

    def take(self, worker: int, span: range) -> None:
        """Hand out the span that `peek` just gave."""


class Dynamic:
    """Whoever is free gets the next entries, so a fast worker trains more of them."""

    def __init__(self, ledger: Ledger, workers: Sequence[int], batch_size: int) -> None:
        self._later = ledger.remaining()
        self._next = next(self._later, None)

    def peek(self, worker: int, size: int) -> range | None:
        return self._next and self._next[:size]

    def take(self, worker: int, span: range) -> None:
        assert self._next
        self._next = self._next[len(span) :] or next(self._later, None)


class Static:
    """The batches are dealt out in turn beforehand, however fast each worker proves to be."""

    def __init__(self, ledger: Ledger, workers: Sequence[int], batch_size: int) -> None:
        self._shares = {
            worker: islice(_batches(ledger.remaining(), batch_size), turn, None, len(workers))
            for turn, worker in enumerate(workers)
        }
        self._next = {worker: next(share, None) for worker, share in self._shares.items()}

    def peek(self, worker: int, size: int) -> range | None:
        return self._next[worker]

    def take(self, worker: int, span: range) -> None:
        self._next[worker] = next(self._shares[worker], None)


def _batches(spans: Iterator[range], size: int) -> Iterator[range]:
    return (span[first : first + size] for span in spans for first in range(0, len(span), size))


DISPATCHES: dict[str, Callable[[Ledger, Sequence[int], int], Dispatch]] = {
    "dynamic": Dynamic,
    "static": Static,
}
