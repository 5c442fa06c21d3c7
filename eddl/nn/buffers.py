"""What a model may have beside the weights that it learns. Only PyTorch modules have any of it.

Buffers are values at the end of the weights that are measured, as batch norm's are. Constants are
arrays that training leaves alone, such as a mask. Noise is what a step draws, as dropout does.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.nn.interface import Model, Optimizer, Vector

Constants = dict[str, NDArray[Any]]

SAMPLED_WEIGHTS = 256


def buffers_of(model: Model) -> int:
    return int(getattr(model, "buffers", 0))


def constants_of(model: Model) -> Constants:
    return dict(getattr(model, "constants", {}))


def with_constants(model: Model, constants: Constants) -> Model:
    if constants and hasattr(model, "load_constants"):
        model.load_constants(constants)
    return model


def seed_noise(model: Model, weights: Vector, batch: NDArray[Any], *key: int) -> None:
    """Make the next step's noise follow from its batch and its weights, and from `key`.

    So it differs from step to step and between workers, and a resumed run draws the same.
    """
    if hasattr(model, "seed"):
        sample = weights[:: len(weights) // SAMPLED_WEIGHTS + 1]
        parts = np.array([*key, *batch.tolist()], "<i8"), sample.astype("<f4")
        model.seed(zlib.crc32(b"".join(part.tobytes() for part in parts)))


class WithBuffers:
    """An optimiser for a model that has buffers.

    Their part of a gradient is the very change, so it takes no rate, momentum or decay.
    """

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
