"""Values at the end of a model's weights that are measured, not learnt, as batch norm's are."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from eddl.nn.interface import Model, Optimizer, Vector


def buffers_of(model: Model) -> int:
    return int(getattr(model, "buffers", 0))


class WithBuffers:
    """Their part of a gradient is the very change, so it takes no rate, momentum or decay."""

    def __init__(self, optimizer: Optimizer, trainable: int) -> None:
        self.lr = optimizer.lr
        self._optimizer = optimizer
        self._trainable = trainable

    def step(self, weights: Vector, gradient: Vector) -> None:
        self._optimizer.step(weights[: self._trainable], gradient[: self._trainable])
        weights[self._trainable :] -= gradient[self._trainable :]

    def state(self) -> dict[str, NDArray[Any]]:
        return self._optimizer.state()

    def load(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._optimizer.load(state)
