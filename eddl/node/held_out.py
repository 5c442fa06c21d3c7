"""Scoring where the data is. A node's held-out rows stay with it, and only counts leave."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from eddl.algorithms.aggregation import running_average
from eddl.data import Dataset
from eddl.nn import Model, Vector
from eddl.node.messages import Message, Scored, ScoreNext, ScoreThis

if TYPE_CHECKING:
    from eddl.node.node import Node

ROWS_AT_ONCE = 256

Classes = NDArray[np.integer]
# A row for each outcome that occurs: the class, the prediction, 1 if unseen, and how often.
Tally = list[list[int]]


def predict(network: Model, weights: Vector, dataset: Dataset) -> Classes:
    rows = np.arange(len(dataset.test))
    batches = (rows[first : first + ROWS_AT_ONCE] for first in rows[::ROWS_AT_ONCE])
    with np.errstate(all="ignore"):
        scores = [
            network.scores(weights, dataset.schema.inputs(dataset.test, batch)) for batch in batches
        ]
    return np.asarray(np.concatenate(scores).argmax(axis=1))


class HeldOut:
    """A node's own test rows, with a network that its training does not use."""

    def __init__(self, network: Model, dataset: Dataset) -> None:
        self._network, self._dataset = network, dataset

    def right(self, weights: Vector) -> int:
        predicted = predict(self._network, weights, self._dataset)
        return int((predicted == self._dataset.test.labels).sum())

    def tally(self, weights: Vector) -> Tally:
        dataset = self._dataset
        outcomes = dataset.test.labels, predict(self._network, weights, dataset), dataset.unseen()
        kinds, counts = np.unique(np.column_stack(outcomes), axis=0, return_counts=True)
        return list(np.column_stack([kinds, counts]).tolist())


class Examiner:
    """The role that scores for the learning curve, if it can on a model that comes anyway."""

    def __init__(self, node: "Node", held_out: HeldOut) -> None:
        self._node, self._held_out = node, held_out
        self._is_asked = False
        self._average: Vector | None = None  # of the models so far, as the leader takes it
        self._models = 0

    def receive(self, source: int, message: Message) -> None:
        node = self._node
        if isinstance(message, ScoreNext):
            self._is_asked = True
        elif isinstance(message, ScoreThis):
            node.aggregate(partial(self._held_out.right, message.weights), 0, self._reply)
        elif (weights := node.model_in(source, message)) is not None:
            asked, self._is_asked = self._is_asked, False
            if asked or node.config.method.averaging:
                node.aggregate(partial(self._follow, weights, asked), 0, self._reply)

    def _follow(self, weights: Vector, scores: bool) -> int | None:
        if share := self._node.config.method.averaging:
            before = weights if self._average is None else self._average
            weights = self._average = running_average(before, weights, share, self._models)
            self._models += 1
        return self._held_out.right(weights) if scores else None

    def _reply(self, right: int | None) -> None:
        if right is not None:
            self._node.send(0, Scored(right))
