"""The outer optimiser: from the workers' mean change to the model's change."""

from dataclasses import dataclass

import numpy as np

from eddl.codecs.codec import Blocks
from eddl.codecs.lowrank import main_directions, matrices
from eddl.nn import Vector

STEEP_DIRECTIONS = 8  # of a weight matrix


@dataclass
class OuterOptimizer:
    """The mean of n workers' changes is as long as one of them, so it is lengthened.

    `boost` multiplies the change of each large matrix, except along its main directions. There the
    loss is steep, all workers make the same correction, and more of it would overshoot.

    The other blocks take Nesterov's step on their change d: v ← μv + d, then d + μv.
    """

    blocks: Blocks
    lr: float = 1.0
    momentum: float = 0.0
    boost: float = 1.0
    velocity: Vector | None = None  # replaced, never changed, so any thread may save it
    buffers: int = 0  # values at the end, whose change is taken as it is

    @property
    def is_idle(self) -> bool:
        return (self.lr, self.momentum, self.boost) == (1, 0, 1)

    def step(self, change: Vector) -> None:
        """In place."""
        measured = change[len(change) - self.buffers :].copy()
        velocity = np.zeros_like(change) if self.velocity is None else self.momentum * self.velocity
        for d, v in zip(*(matrices(each, self.blocks) for each in (change, velocity)), strict=True):
            if self.boost != 1 and min(d.shape) > 2 * STEEP_DIRECTIONS:
                basis = main_directions(d, STEEP_DIRECTIONS)
                steep = ((self.boost - 1) * basis.T) @ (basis @ d)
                d *= self.boost
                d -= steep
            elif self.momentum:
                v += d
                d += self.momentum * v
        self.velocity = velocity if self.momentum else None
        change *= self.lr
        change[len(change) - self.buffers :] = measured
