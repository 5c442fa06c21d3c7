"""A model with no weights, for runs that only keep time: all arithmetic on it is free."""

import numpy as np

from eddl.nn.interface import Labels, Tensor, Vector


class Hollow:
    def __init__(self) -> None:
        self.size = 0
        self.blocks: list[tuple[int, int]] = []

    def initial_weights(self, seed: int) -> Vector:
        return np.zeros(0, np.float32)

    def gradient(self, weights: Vector, inputs: Tensor, labels: Labels, out: Vector) -> float:
        return 0.0

    def scores(self, weights: Vector, inputs: Tensor) -> Tensor:
        raise TypeError("a hollow model predicts nothing")

    probabilities = scores
