"""When a worker may start a job, and how its update enters the model (the paper's section 4.3)."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eddl.nn import Vector
from eddl.policies.ledger import Ledger
from eddl.policies.method import MethodSettings
from eddl.policies.model import GlobalModel


@dataclass(frozen=True, eq=False)
class Contribution:
    """A worker's result for `span`, computed from the model's `version`."""

    span: range
    version: int
    values: Vector
    batches: int = 1  # the workers behind it


# Spans that have ended, each with its staleness, or None if it was kept out of the model.
Applied = list[tuple[range, int | None]]


class Aggregation(Protocol):
    in_rounds: bool
    crosses_epochs: bool  # or else a job ends where its epoch does
    wants_gradients: bool  # or else the worker steps its own optimiser and sends weights

    def start(self, worker: int, span: range) -> bool:
        """Start this job if it may start now.

        After each new version all free workers are asked, those with the fewest jobs first.
        """

    def fold(self, contributions: Sequence[Contribution]) -> Applied:
        """Do the arithmetic. No other method is called meanwhile."""


class Sync:
    """A round gives each worker one batch, then steps once on the sample-weighted mean gradient.

    The sum runs in batch order, whatever order updates arrive in, so a seed repeats bit for bit.
    """

    in_rounds = True

    def __init__(
        self, settings: MethodSettings, model: GlobalModel, ledger: Ledger, batch_size: int
    ) -> None:
        # Whoever has already stepped can only send weights, which are averaged.
        self.wants_gradients = settings.group_aggregation == "sync" and not settings.steps_locally
        self.crosses_epochs = settings.steps_locally
        self._model = model
        self._ledger = ledger
        self._round: list[range] = []
        self._unsummed: deque[range] = deque()
        self._early: dict[range, Vector] = {}
        self._mean = np.zeros_like(model.weights)
        self._term = np.zeros_like(model.weights)
        self._samples = 0

    def start(self, worker: int, span: range) -> bool:
        in_next_epoch = span.start >= self._ledger.epoch_end(self._ledger.frontier)
        if self._unsummed or (in_next_epoch and not self.crosses_epochs):
            return False
        self._round.append(span)
        return True

    def fold(self, contributions: Sequence[Contribution]) -> Applied:
        if not self._unsummed:
            self._unsummed.extend(sorted(self._round, key=lambda span: span.start))
            self._samples = sum(map(len, self._round))
            self._mean.fill(0)
        self._early.update((part.span, part.values) for part in contributions)
        while self._unsummed and self._unsummed[0] in self._early:
            span = self._unsummed.popleft()
            share = len(span) / self._samples
            self._mean += np.multiply(self._early.pop(span), share, out=self._term)
        if self._unsummed:
            return []
        weights = (self._model.weights if self.wants_gradients else self._mean).copy()
        if self.wants_gradients:
            self._model.optimizer.step(weights, self._mean)
        self._model.advance(weights)
        finished, self._round = self._round, []
        return [(span, 0) for span in finished]


class Async:
    """Each update is mixed in as it comes: w ← w + α·(u + 1)^(−a)·(wᵢ − w), at staleness u.

    The defaults, α = 1/2 and a = 0, give the paper's w ← (w + wᵢ)/2.
    """

    in_rounds = False
    wants_gradients = False

    def __init__(
        self, settings: MethodSettings, model: GlobalModel, ledger: Ledger, batch_size: int
    ) -> None:
        self.crosses_epochs = settings.steps_locally
        self._settings = settings
        self._batch_size = batch_size
        self._model = model

    def start(self, worker: int, span: range) -> bool:
        return True

    def fold(self, contributions: Sequence[Contribution]) -> Applied:
        settings = self._settings
        applied: Applied = []
        for part in contributions:
            staleness = self._model.version - part.version
            if settings.max_staleness is not None and staleness > settings.max_staleness:
                applied.append((part.span, None))
                continue
            sized = settings.sized_batches and settings.local_steps == 1
            share = len(part.span) / (part.batches * self._batch_size) if sized else 1
            weights = part.values - self._model.weights
            weights *= share * settings.mixing * (staleness + 1) ** -settings.staleness_decay
            weights += self._model.weights
            self._model.advance(weights)
            applied.append((part.span, staleness))
        return applied


class StaleSynchronous(Async):
    """Async, but no job starts more than `staleness_bound` ticks past the oldest one running.

    A worker's clock ticks once a job (Ho et al., 2013).
    """

    def __init__(
        self, settings: MethodSettings, model: GlobalModel, ledger: Ledger, batch_size: int
    ) -> None:
        super().__init__(settings, model, ledger, batch_size)
        self._clocks: dict[int, int] = {}
        self._running: dict[range, int] = {}

    def start(self, worker: int, span: range) -> bool:
        # One that joins late starts level with the slowest, or all would wait for it to catch up.
        clock = self._clocks.setdefault(worker, min(self._running.values(), default=0))
        if clock > min(self._running.values(), default=clock) + self._settings.staleness_bound:
            return False
        self._running[span] = clock
        self._clocks[worker] = clock + 1
        return True

    def fold(self, contributions: Sequence[Contribution]) -> Applied:
        for part in contributions:
            del self._running[part.span]
        return super().fold(contributions)


AGGREGATIONS: dict[str, Callable[[MethodSettings, GlobalModel, Ledger, int], Aggregation]] = {
    "sync": Sync,
    "async": Async,
    "ssp": StaleSynchronous,
}
