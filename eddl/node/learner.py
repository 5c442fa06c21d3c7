"""The local step, which every protocol takes through a node's Learner."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from eddl.algorithms.rules import LOCAL_RULES
from eddl.nn import Optimizer, Vector
from eddl.nn.buffers import buffers_of, seed_noise

if TYPE_CHECKING:
    from eddl.node.node import NodeContext

Batch = NDArray[np.integer[Any]]


class Learner:
    """Trains on a node's rows, with its optimiser and its local rule.

    A batch is an array of row numbers. Use it from one thread at a time, as `Node.train` does.
    """

    def __init__(self, context: "NodeContext", rank: int) -> None:
        config, self._network = context.config, context.network
        self.rule = config.build_part(LOCAL_RULES, self._network, rank)
        self._context = context
        self._rank = rank
        self._trainable = self._network.size - buffers_of(self._network)
        self._first_row = context.holdings.first_row(rank) if context.holdings else 0
        # Any worker may stand in for another, unless row numbers are each node's own.
        self._noise_key = (
            (config.seed, rank) if config.method.keeps_data_on_nodes else (config.seed,)
        )

    @cached_property
    def optimizer(self) -> Optimizer:
        """It is made on first use, since a worker that sends gradients needs none."""
        network = self._network
        return self._context.config.build_optimizer(network.size, buffers_of(network), self._rank)

    @cached_property
    def _gradient(self) -> Vector:
        return np.empty(self._network.size, np.float32)

    def measure(
        self, weights: Vector, batch: Batch, out: Vector | None = None
    ) -> tuple[float, Vector]:
        """The batch's mean loss and gradient, before the local rule."""
        gradient = np.empty_like(weights) if out is None else out
        entries, rows = self._context.entries, batch - self._first_row
        inputs = self._context.schema.inputs(entries, rows)
        seed_noise(self._network, weights, batch, *self._noise_key)
        return self._network.gradient(weights, inputs, entries.labels[rows], gradient), gradient

    def adjust(self, gradient: Vector, weights: Vector) -> Vector:
        """Apply the local rule, but not to the buffers, which are measured and not learnt."""
        measured = gradient[self._trainable :].copy()
        gradient = self.rule.adjust(gradient, weights)
        gradient[self._trainable :] = measured
        return gradient

    def apply(self, weights: Vector, gradient: Vector) -> None:
        """Take the optimiser's step, in place. `gradient` is overwritten."""
        self.optimizer.step(weights, self.adjust(gradient, weights))

    def step(self, weights: Vector, batch: Batch) -> float:
        """Train `weights` on the batch, in place, and return its loss."""
        loss, gradient = self.measure(weights, batch, self._gradient)
        self.apply(weights, gradient)
        return loss
