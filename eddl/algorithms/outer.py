"""The outer optimiser, which takes the step that the combined updates propose."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import sqrt
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from eddl.algorithms import tuner
from eddl.codecs.codec import Blocks
from eddl.codecs.lowrank import Matrix, main_directions, matrices
from eddl.cost import Cost, charge, charge_passes, product
from eddl.nn import Vector
from eddl.nn.arrays import BLOCK, strips
from eddl.parts import Arrays, Part

if TYPE_CHECKING:
    from eddl.config.method import MethodSettings


STEEP_DIRECTIONS = 8  # of a weight matrix
STEEP_WHEN_WHITENED = 4  # the workers have damped the rest


class OuterOptimizer(Part, ABC):
    """A rule that turns the change that the aggregator proposes into the model's step."""

    is_idle = False  # it would return each change as it is, and so is not asked

    @abstractmethod
    def step(self, change: Vector) -> Vector:
        """`change` is the proposed weights less the current ones. It may be overwritten."""

    def resize(self, workers: int) -> None:
        """This many workers train from now on."""


class Boost(OuterOptimizer):
    """The outer optimiser that lengthens the mean of n workers' changes, as short as one of them.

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
        charge_passes(4)
        velocity = np.zeros_like(change) if self.velocity is None else self.momentum * self.velocity
        for d, v in zip(
            *(matrices(each, self._blocks) for each in (change, velocity)), strict=True
        ):
            if self.boost != 1 and _is_large(d, STEEP_DIRECTIONS):
                _lengthen(d, self.boost, STEEP_DIRECTIONS)
            elif self.momentum:
                charge(Cost(0, 8 * d.nbytes, 6))
                v += d
                d += self.momentum * v
        self.velocity = velocity if self.momentum else None
        change *= self._method.outer_lr
        return change

    def state(self) -> Arrays:
        return {} if self.velocity is None else {"velocity": self.velocity}

    def load(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.velocity = state["velocity"]


class BoostedMomentum(Boost):
    """The outer optimiser that boosts each large matrix as `Boost` does, and the others by √boost.

    It then takes Nesterov's step on the whole change.
    """

    def resize(self, workers: int) -> None:
        self.momentum, self.boost = tuner.boosted_constants(self._method, workers)
        self.is_idle = (self._method.outer_lr, self.momentum, self.boost) == (1, 0, 1)

    def step(self, change: Vector) -> Vector:
        for d in matrices(change, self._blocks) if self.boost != 1 else ():
            if _is_large(d, STEEP_WHEN_WHITENED):
                _lengthen(d, self.boost, STEEP_WHEN_WHITENED)
            else:
                charge(Cost(0, 2 * d.nbytes, 3))
                d *= sqrt(self.boost)
        if not self.momentum:
            self.velocity = None
        else:
            charge_passes(10)
            if self.velocity is None:
                self.velocity = np.zeros_like(change)
            for at in range(0, len(change), BLOCK):  # which needs no other vector as long
                d, v = change[at : at + BLOCK], self.velocity[at : at + BLOCK]
                v *= self.momentum
                v += d
                d += self.momentum * v
        if self._method.outer_lr != 1:
            charge_passes(2)
            change *= self._method.outer_lr
        return change


def _is_large(change: Matrix, directions: int) -> bool:
    return bool(min(change.shape) > 2 * directions)


def _lengthen(change: Matrix, boost: float, directions: int) -> None:
    """In place, except along its main directions."""
    basis = main_directions(change, directions)
    charge(product(directions, *change.shape) * 2 + Cost(0, 6 * change.nbytes, 40))
    excess, steep = (boost - 1) * basis.T, basis @ change
    for rows in strips(*change.shape):
        change[rows] *= boost
        change[rows] -= excess[rows] @ steep
