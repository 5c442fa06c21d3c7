"""How workers' updates combine into the global model's next version (the paper's section 4.3)."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from eddl.algorithms.decay import LossDecay
from eddl.algorithms.drift import Drift
from eddl.algorithms.outer import OuterOptimizer
from eddl.algorithms.rules import Selector
from eddl.codecs.wire import NO_VALUES
from eddl.cost import charge_passes
from eddl.nn import Optimizer, Vector
from eddl.parts import Arrays, Part, load_state, state_of

if TYPE_CHECKING:
    from eddl.config.method import MethodSettings

AVERAGE = "average"


@dataclass(frozen=True, eq=False)
class Update:
    """What one worker, or one group, made of its job. Its arrays must not be changed."""

    worker: int  # its rank, or that of the group's sub-leader
    values: Vector  # the weights that it reached, or its gradient if the aggregator takes those
    base: Vector  # the weights that it started from
    samples: int = 1  # that it trained on
    staleness: int = 0  # how many versions the model has gained since `base`
    loss: float = 0.0  # the mean over its samples
    workers: int = 1  # behind it
    extras: Arrays = field(default_factory=dict)  # from its local rule, summed within a group
    weight: float = 1  # in a mean: its samples, or in a federated run the rows that its node holds
    round_weight: float = 0  # of all the jobs in its round


class Aggregator(Part, ABC):
    """A rule that turns updates into the next weights.

    By default it works in rounds: `combine` gets one update from each worker, and they all wait
    for its result. With a `buffer` of k, nobody waits. `combine` is then called for every k
    updates, and with fewer when the workers change or the run ends.
    """

    buffer: int | None = None
    takes_gradients = False  # where a job is one batch: then updates and the result are gradients
    needs_base = True  # or else `Update.base` is empty, and the leader need not keep it

    @abstractmethod
    def combine(self, weights: Vector, updates: Sequence[Update]) -> Vector:
        """The next weights. `weights` are the current ones, and must not be changed."""

    def add(self, update: Update) -> Update:
        """See an update before it waits for `combine`, and return what is to wait."""
        return update

    def extras(self) -> Arrays:
        """Arrays that go to each worker's local rule with its job."""
        return {}

    def may_start(self, worker: int, working: Collection[int]) -> bool:
        """Start this worker's job, or return False to be asked again after the next update."""
        return True

    def restart(self) -> None:
        """Training begins, or the workers have changed. No update is waiting or on its way."""


class Sync(Aggregator):
    """The mean of a round's updates, each by its `weight`.

    The sum runs in batch order, whatever order updates arrive in, so a seed repeats bit for bit.
    """

    takes_gradients = True
    needs_base = False

    def __init__(self, size: int) -> None:
        self._size = size
        self._mean: Vector | None = None

    @cached_property
    def _term(self) -> Vector:
        return np.empty(self._size, np.float32)

    def restart(self) -> None:
        self._mean = None

    def add(self, update: Update) -> Update:
        """Summing as they come overlaps with the transfers, and holds no update for long."""
        charge_passes(4 if self._mean is None else 3, cached=2)
        if self._mean is None:
            self._mean = np.zeros(self._size, np.float32)
        share = update.weight / update.round_weight
        self._mean += np.multiply(update.values, share, out=self._term)
        return replace(update, values=NO_VALUES)

    def combine(self, weights: Vector, updates: Sequence[Update]) -> Vector:
        mean, self._mean = self._mean, None
        assert mean is not None
        arrived, expected = sum(update.weight for update in updates), updates[0].round_weight
        if arrived < expected:  # a node was lost, and nobody else has its rows
            charge_passes(2)
            mean *= expected / arrived
        return mean


class Async(Aggregator):
    """The aggregator that mixes in each update as it comes: w ← w + α·(u + 1)^(−a)·(wᵢ − w).

    u is its staleness. The defaults, α = 1/2 and a = 0, give w ← (w + wᵢ)/2. That rule is not in
    the paper, but in its first author's public prototype, CoderSherlock/dlib-exper.
    """

    buffer = 1
    needs_base = False

    def __init__(self, method: "MethodSettings", batch_size: int) -> None:
        self._method = method
        self._batch_size = batch_size

    def combine(self, weights: Vector, updates: Sequence[Update]) -> Vector:
        [update], method = updates, self._method
        sized = method.sized_batches and method.local_steps == 1
        share = update.samples / (update.workers * self._batch_size) if sized else 1
        charge_passes(8)
        mixed = update.values - weights
        mixed *= share * method.mixing * (update.staleness + 1) ** -method.staleness_decay
        mixed += weights
        return mixed


class StaleSynchronous(Async):
    """Async, but no job starts more than `staleness_bound` ticks past the oldest one running.

    A worker's clock ticks once a job (Ho et al., 2013).
    """

    def restart(self) -> None:
        self._clocks: dict[int, int] = {}

    def may_start(self, worker: int, working: Collection[int]) -> bool:
        oldest = min((self._clocks[rank] - 1 for rank in working), default=None)
        # One that joins late starts level with the slowest, or all would wait for it to catch up.
        clock = self._clocks.setdefault(worker, oldest or 0)
        if oldest is not None and clock > oldest + self._method.staleness_bound:
            return False
        self._clocks[worker] = clock + 1
        return True


def weighted_mean(vectors: Sequence[Vector], shares: Sequence[float]) -> Vector:
    """Summed in double precision, so that the mean of equal vectors is that very vector."""
    charge_passes(9 * len(vectors) + 9)  # a pass in double precision counts twice
    total = np.zeros(len(vectors[0]))
    for vector, share in zip(vectors, shares, strict=True):
        total += np.multiply(vector, share, dtype=np.float64)
    return (total / sum(shares)).astype(np.float32)


def running_average(before: Vector, weights: Vector, share: float, steps: int) -> Vector:
    """Its window grows with the run, and is about `share` of it (Shamir and Zhang, 2013)."""
    charge_passes(8)
    average = weights - before
    average *= 1 / (1 + share * steps) - 1
    average += weights
    return average


@dataclass
class GlobalModel:
    """A level's weights, with all the state that decides their next version.

    Its vectors are replaced, never changed, so jobs and snapshots share them without a copy.
    """

    weights: Vector
    optimizer: Optimizer
    version: int = 0
    outer: OuterOptimizer | None = None
    averaging: float = 0.0
    buffers: int = 0  # values at the end, whose change the outer optimiser leaves as it is
    aggregators: Mapping[str, Aggregator] = field(default_factory=dict)  # that it may use, by name
    selector: Selector = field(default_factory=Selector)
    drift: Drift | None = None
    decay: LossDecay | None = None
    _average: Vector | None = None

    @property
    def result(self) -> Vector:
        """What is scored and saved. Training goes on from `weights`."""
        return self.weights if self._average is None else self._average

    def keep(self, weights: Vector) -> None:
        """Make these the result, until others are kept."""
        self._average = weights

    def advance(self, proposed: Vector) -> None:
        """Make the next version from these weights, which become this model's to change."""
        if self._step_length != 1 or (self.outer and not self.outer.is_idle):
            charge_passes(3)
            proposed -= self.weights
            self.advance_by(proposed)
        else:
            self._move_to(proposed)

    def advance_by(self, change: Vector) -> None:
        """The same, for the proposed weights less the current ones."""
        charge_passes(3 if self._step_length == 1 else 5)
        measured = change[len(change) - self.buffers :].copy()
        if self.outer and not self.outer.is_idle:
            change = self.outer.step(change)
        if self._step_length != 1:
            change *= self._step_length
        change[len(change) - self.buffers :] = measured
        change += self.weights
        self._move_to(change)

    @property
    def _step_length(self) -> float:
        return prod(part.step_length for part in (self.drift, self.decay) if part)

    def _move_to(self, proposed: Vector) -> None:
        self.weights = proposed
        if self.averaging:
            self._average = running_average(self.result, proposed, self.averaging, self.version)
        self.version += 1

    def state(self) -> Arrays:
        """All but the weights and the version. Later steps do not change the result."""
        average = {} if self._average is None else {AVERAGE: self._average}
        return self.optimizer.state() | state_of(self._parts) | average

    def load(self, state: Mapping[str, NDArray[Any]]) -> None:
        # A run may go on with pooled rows, or with local steps that the user has fixed.
        rest = load_state({"drift": Part()} | self._parts, state)
        self._average = rest.pop(AVERAGE, None)
        if rest:
            self.optimizer.load(rest)

    @property
    def _parts(self) -> dict[str, Part]:
        parts: dict[str, Part] = {"selector": self.selector}
        parts |= {f"aggregator{n or ''}": each for n, each in enumerate(self.aggregators.values())}
        optional = {"outer": self.outer, "drift": self.drift, "decay": self.decay}
        return parts | {name: part for name, part in optional.items() if part}
