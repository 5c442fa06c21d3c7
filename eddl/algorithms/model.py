"""The model that a leader holds, and the outer optimiser that moves it to its next version."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from eddl.algorithms import tuner
from eddl.algorithms.aggregators import Aggregator
from eddl.algorithms.rules import Selector
from eddl.codecs.codec import Blocks
from eddl.codecs.lowrank import main_directions, matrices
from eddl.nn import Optimizer, Vector
from eddl.parts import Arrays, Kind, Part, load_state, state_of

if TYPE_CHECKING:
    from eddl.config.method import MethodSettings


AVERAGE = "average"
STEEP_DIRECTIONS = 8  # of a weight matrix


class OuterOptimizer(Part, ABC):
    """Turns the change that the aggregator proposes into the change that the model makes."""

    is_idle = False  # it would return each change as it is, and so is not asked

    @abstractmethod
    def step(self, change: Vector) -> Vector:
        """`change` is the proposed weights less the current ones. It may be overwritten."""

    def resize(self, workers: int) -> None:
        """This many workers train from now on."""


class Boost(OuterOptimizer):
    """Lengthens the mean of n workers' changes, which is only as long as one of them.

    `boost` multiplies the change of each large matrix, except along its main directions. There the
    loss is steep, all workers make the same correction, and more of it would overshoot.

    The other blocks take Nesterov's step on their change d: v ← μv + d, then d + μv.
    """

    def __init__(self, method: "MethodSettings", blocks: Blocks, workers: int) -> None:
        self.velocity: Vector | None = None
        self._method = method
        self._blocks = blocks
        self.resize(workers)

    def resize(self, workers: int) -> None:
        self.momentum, self.boost = tuner.outer_constants(self._method, workers)
        self.is_idle = (self._method.outer_lr, self.momentum, self.boost) == (1, 0, 1)

    def step(self, change: Vector) -> Vector:
        velocity = np.zeros_like(change) if self.velocity is None else self.momentum * self.velocity
        for d, v in zip(
            *(matrices(each, self._blocks) for each in (change, velocity)), strict=True
        ):
            if self.boost != 1 and min(d.shape) > 2 * STEEP_DIRECTIONS:
                basis = main_directions(d, STEEP_DIRECTIONS)
                steep = ((self.boost - 1) * basis.T) @ (basis @ d)
                d *= self.boost
                d -= steep
            elif self.momentum:
                v += d
                d += self.momentum * v
        self.velocity = velocity if self.momentum else None
        change *= self._method.outer_lr
        return change

    def state(self) -> Arrays:
        return {} if self.velocity is None else {"velocity": self.velocity}

    def load(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.velocity = state["velocity"]


OUTER_OPTIMIZERS = Kind[OuterOptimizer]("method.outer", OuterOptimizer, {"boost": Boost}, ("step",))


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
        if self.outer and not self.outer.is_idle:
            proposed -= self.weights
            measured = proposed[len(proposed) - self.buffers :].copy()
            proposed = self.outer.step(proposed)
            proposed[len(proposed) - self.buffers :] = measured
            proposed += self.weights
        self.weights = proposed
        if self.averaging:
            # The window grows with the run, and is about this share of it (Shamir and Zhang, 2013).
            average = self.weights - self.result
            average *= 1 / (1 + self.averaging * self.version) - 1
            average += self.weights
            self._average = average
        self.version += 1

    def state(self) -> Arrays:
        """All but the weights and the version. Later steps do not change the result."""
        average = {} if self._average is None else {AVERAGE: self._average}
        return self.optimizer.state() | state_of(self._parts) | average

    def load(self, state: Mapping[str, NDArray[Any]]) -> None:
        rest = load_state(self._parts, state)
        self._average = rest.pop(AVERAGE, None)
        if rest:
            self.optimizer.load(rest)

    @property
    def _parts(self) -> dict[str, Part]:
        parts: dict[str, Part] = {"selector": self.selector}
        parts |= {f"aggregator{n or ''}": each for n, each in enumerate(self.aggregators.values())}
        return parts | ({"outer": self.outer} if self.outer else {})
