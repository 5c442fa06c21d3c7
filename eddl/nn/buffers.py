"""What a model may have beside the weights that it learns. Only PyTorch modules have any of it.

Buffers are values at the end of the weights that are measured, as batch norm's are. Constants are
arrays that training leaves alone, such as a mask or frozen weights.
"""

import zlib
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from eddl.nn.interface import Model, Optimizer, Vector

Constants = dict[str, NDArray[Any]]


def buffers_of(model: Model) -> int:
    return int(getattr(model, "buffers", 0))


def constants_of(model: Model) -> Constants:
    return dict(getattr(model, "constants", {}))


def checksums(constants: Constants) -> dict[str, int]:
    return {name: zlib.crc32(values.tobytes()) for name, values in constants.items()}


def with_constants(model: Model, constants: Constants) -> Model:
    if constants and hasattr(model, "load_constants"):
        model.load_constants(constants)
    return model


class WithBuffers:
    """An optimiser for a model that has buffers.

    Their part of a gradient is the very change, so it takes no rate, momentum or decay.
    """

    def __init__(self, optimizer: Optimizer, trainable: int) -> None:
        self._optimizer = optimizer
        self._trainable = trainable

    @property
    def lr(self) -> float:
        return self._optimizer.lr

    @lr.setter
    def lr(self, lr: float) -> None:
        self._optimizer.lr = lr

    def step(self, weights: Vector, gradient: Vector) -> None:
        self._optimizer.step(weights[: self._trainable], gradient[: self._trainable])
        weights[self._trainable :] -= gradient[self._trainable :]

    def state(self) -> dict[str, NDArray[Any]]:
        return self._optimizer.state()

    def load(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._optimizer.load(state)
