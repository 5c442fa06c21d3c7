"""A NumPy network: a chain of layers, trained on cross-entropy or on the squared error."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from eddl.nn.interface import SCORING_ROWS, Labels, Model, StepCount, Tensor, Vector
from eddl.nn.layers import Dense, Factors, Layer
from eddl.nn.losses import loss_cost, usual_loss


class Network(Model):
    """A model made of layers, each of which owns a span of the flat weights."""

    def __init__(self, layers: Sequence[Layer], first_weights: str = "he") -> None:
        self._first_weights = first_weights
        bounds = [0, *accumulate(layer.size for layer in layers)]
        self.size = bounds[-1]
        self.blocks = [block for layer in layers for block in layer.blocks]
        self._classes = layers[-1].kernel_shape[0]
        self.layers = [
            (layer, slice(*span)) for layer, span in zip(layers, pairwise(bounds), strict=True)
        ]

    def initial_weights(self, seed: int) -> Vector:
        random = np.random.default_rng(seed)
        weights = np.empty(self.size, np.float32)
        for layer, span in self.layers:
            layer.initialize(weights[span], random, self._first_weights)
        return weights

    def split(self, weights: Vector) -> list[tuple[Tensor, Vector]]:
        """Views of each layer's kernel and bias."""
        return [layer.split(weights[span]) for layer, span in self.layers]

    def gradient(
        self,
        weights: Vector,
        inputs: Tensor,
        labels: Labels,
        out: Vector,
        shift: Vector | None = None,
        whiten: Callable[[int, Tensor, Tensor], Factors] | None = None,
    ) -> float:
        """`whiten` is told where a dense layer's weights start, and changes its two factors."""
        delta = self._forward(weights, inputs)
        if shift is not None:
            delta += shift[:, None]
        loss = usual_loss(delta, labels)
        for layer, span in reversed(self.layers):
            if whiten and isinstance(layer, Dense):
                layer.backward(delta, out[span], partial(whiten, span.start))
            else:
                layer.backward(delta, out[span])
            if span.start > 0:
                delta = layer.input_delta(weights[span])
        return loss

    def count(self, inputs: Tensor, labels: Labels) -> StepCount:
        rows = len(inputs)
        counts = [layer.count(rows, span.start == 0) for layer, span in self.layers]
        cost = sum((each.cost for each in counts), loss_cost(self._classes, rows))
        return StepCount(cost, sum(each.held_bytes for each in counts))

    def scores(self, weights: Vector, inputs: Tensor) -> Tensor:
        scores = np.empty((len(inputs), self._classes), np.float32)
        for start in range(0, len(inputs), SCORING_ROWS):
            rows = slice(start, start + SCORING_ROWS)
            scores[rows] = self._forward(weights, inputs[rows]).T
        return scores

    def _forward(self, weights: Vector, inputs: Tensor) -> Tensor:
        activations = inputs.transpose(*range(1, inputs.ndim), 0)
        for layer, span in self.layers:
            activations = layer.forward(weights[span], activations)
        return activations
