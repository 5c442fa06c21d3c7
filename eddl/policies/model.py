"""The model that a level's leader holds, and how it moves to a new version."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from eddl.errors import require
from eddl.nn import Optimizer, Vector
from eddl.policies.outer import OuterOptimizer

VELOCITY, AVERAGE = "outer_velocity", "average"


@dataclass
class GlobalModel:
    """Its vectors are replaced, never changed, so jobs and snapshots share them without a copy."""

    weights: Vector
    optimizer: Optimizer
    version: int = 0
    outer: OuterOptimizer = field(default_factory=lambda: OuterOptimizer(()))
    averaging: float = 0.0
    _average: Vector | None = None

    @property
    def result(self) -> Vector:
        """What is scored and saved. Training goes on from `weights`."""
        return self.weights if self._average is None else self._average

    def keep(self, weights: Vector) -> None:
        """Make these the result, until others are kept."""
        self._average = weights

    def advance(self, proposed: Vector) -> None:
        """Take the aggregation's weights, which become this model's to change."""
        if not self.outer.is_idle:
            proposed -= self.weights
            self.outer.step(proposed)
            proposed += self.weights
        self.weights = proposed
        if self.averaging:
            # The window grows with the run, and is about this share of it (Shamir and Zhang, 2013).
            average = self.weights - self.result
            average *= 1 / (1 + self.averaging * self.version) - 1
            average += self.weights
            self._average = average
        self.version += 1

    def state(self) -> dict[str, NDArray[Any]]:
        own = {VELOCITY: self.outer.velocity, AVERAGE: self._average}
        return self.optimizer.state() | {name: v for name, v in own.items() if v is not None}

    def load(self, state: Mapping[str, NDArray[Any]]) -> None:
        own = {name: state[name] for name in (VELOCITY, AVERAGE) if name in state}
        require(
            all(values.shape == self.weights.shape for values in own.values()),
            "The saved optimiser state does not fit this model. Start anew with another out.",
        )
        self.outer.velocity, self._average = own.get(VELOCITY), own.get(AVERAGE)
        self.optimizer.load({name: state[name] for name in state if name not in own})
