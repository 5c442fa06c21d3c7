"""What `method=auto` does when nodes keep rows that differ.

Local steps pull each node towards its own optimum, and the mean of those is not the optimum of all
rows. A correction removes what comes from unequal classes. For the rest, the run ends with
gradients, whose mean is that of the pooled rows however they are divided.

An epoch of gradients takes about four times the rounds and bytes of an epoch of local steps, and
ends any overlap. The local steps go on to the end if `local_steps` or `local_epochs` is set, or if
the aggregator takes no gradients. With sub-leaders, only the drift between groups is measured, so a
single group shows none. None of this applies to the aggregations `async`, `ssp` and `auto`, which
do not weight an update by its node's rows.

The constants were chosen on MNIST and Fashion-MNIST, with 16 nodes and seed 0. The least drift
under unequal classes was chosen on MNIST's seeds 1 to 3.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.cost import Cost, charge, scalars
from eddl.nn import Vector
from eddl.parts import Arrays, Part

SMOOTHING = 0.1  # a class that a node lacks counts as this much rarer there, not as impossible
SAMPLED_WEIGHTS = 2048
WINDOW = 4  # rounds
NEGLIGIBLE = 0.15  # rows that are divided at random give about 0.1
UNEQUAL_CLASSES = 0.2  # the share of all rows whose class would have to change to even them out
GRADIENT_SHARE = 3.0  # of the run, for a drift of 1
DECAY_SHARE = 0.5  # of the run
SHARE_RANGE = (0.5, 2.0)  # of a node's samples in a round, over its share of the rows


def score_shift(own_counts: NDArray[np.integer[Any]], class_shares: Sequence[float]) -> Vector:
    """What a node adds to the scores in training: log of its class shares over those of all rows.

    By Bayes' rule the model that suits all rows then suits its own (Menon et al., 2021).

    The saved model does not include the shift, but the reported training loss does. The SVM gives
    no probabilities, and is not corrected.
    """
    ratios = own_counts / own_counts.sum() / np.maximum(class_shares, 1e-12)
    return np.asarray(np.log(SMOOTHING + (1 - SMOOTHING) * ratios), np.float32)


def job_share(speed: float, rows: float) -> float:
    """A node's samples in a round. It, its speed and its rows are over those of the mean node."""
    return min(max(speed, SHARE_RANGE[0] * rows), SHARE_RANGE[1] * rows)


def effective_nodes(rows: Collection[int]) -> int:
    """How many equal nodes would average out as much noise as these, each weighted by its rows."""
    return round(sum(rows) ** 2 / sum(each**2 for each in rows))


class Drift(Part):
    """The leader's measure of drift, and its decision to go on with gradients.

    Noise takes a node's update away from the mean in a new direction in every round, and drift in
    the same one. So the drift is the correlation of those deviations between two windows of rounds.
    """

    def __init__(self, trainable: int) -> None:
        self.value = self.progress = 0.0  # the second is the share of the run that is done
        self.takes_gradients = False
        self._measured = self._least = 0.0
        count = min(trainable, SAMPLED_WEIGHTS)
        self._sampled = np.random.default_rng(0).choice(trainable, count, replace=False)
        self._round: dict[int, tuple[float, Vector]] = {}
        self._deviations: dict[int, deque[Vector]] = defaultdict(partial(deque, maxlen=2 * WINDOW))

    def expect(self, class_counts: Collection[NDArray[np.int64]]) -> None:
        """Each node's. The correction for unequal classes is not exact, but hides their drift."""
        counts = np.array([*class_counts], np.float64)
        even = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        is_unequal = np.abs(counts - even).sum() / 2 > UNEQUAL_CLASSES * counts.sum()
        self._least = NEGLIGIBLE if is_unequal else 0.0

    def add(self, worker: int, weights: Vector, rows: float) -> None:
        self._round[worker] = rows, weights[self._sampled]

    def end_round(self) -> None:
        arrived, self._round = self._round, {}
        charge((Cost(calls=40) + scalars(12 * len(self._sampled))) * len(arrived))
        rows, samples = zip(*arrived.values(), strict=True)
        mean, products = np.average(samples, axis=0, weights=rows), np.zeros((2, 2))
        for worker, (weight, sample) in arrived.items():
            deviations = self._deviations[worker]
            deviations.append((sample - mean).astype(np.float32))
            if len(deviations) == 2 * WINDOW:
                windows = np.reshape(deviations, (2, WINDOW, -1)).sum(axis=1, dtype=np.float64)
                products += weight * (windows @ windows.T)
        if len(arrived) > 1 and products.diagonal().all():
            reading = float(products[0, 1] / sqrt(products.diagonal().prod()))
            self._measured += (reading - self._measured) / (2 * WINDOW)  # small models scatter
        self.value = max(self._measured, self._least)

    @property
    def is_too_large(self) -> bool:
        """For local steps to go on."""
        is_due = GRADIENT_SHARE * self.value > 1 - self.progress > 0
        return is_due and self.value >= NEGLIGIBLE and not self.takes_gradients

    @property
    def step_length(self) -> float:
        """A step for every batch adds more noise in an epoch, so the steps decay to nothing."""
        return min(1, (1 - self.progress) / DECAY_SHARE) if self.takes_gradients else 1

    def state(self) -> Arrays:
        """A resumed run that still takes local steps measures anew."""
        return {"takes_gradients": np.ones(1, np.int8)} if self.takes_gradients else {}

    def load(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.takes_gradients = True
