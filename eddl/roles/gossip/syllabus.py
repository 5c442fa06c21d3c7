"""What a peer trains in an epoch: all its entries, or under EdgeGossip the most useful ones."""

from collections.abc import Callable, Mapping
from functools import partial
from math import prod

import numpy as np

from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model, Vector
from eddl.policies import effort
from eddl.policies.balancer import Capacity, quotas
from eddl.policies.points import Points, Rows, Table, build_points
from eddl.policies.predictor import Predictor
from eddl.roles.port import Port

STRETCH_SECONDS = 0.5  # of training, that give the predictor one sample


class Syllabus:
    def __init__(
        self, port: Port, config: Config, model: Model, schema: Schema, entries: Entries
    ) -> None:
        self.rows = self.quota = len(entries)
        self.halted = False
        self.building_seconds = self.scoring_seconds = 0.0
        self._port = port
        self._method = config.method
        self._model = model
        self._table = Table(schema, entries)
        self._random = np.random.default_rng([config.seed, port.rank, 1])
        step_ms = effort.reference_step_ms(config.model.name, model.size)
        self._building_samples = effort.building_samples(self.rows, prod(schema.shape), step_ms)
        self._epochs = config.epochs
        self._predictor = Predictor()
        self._samples, self._seconds = 0, 0.0
        self._points: Points | None = None

    def timed(self, samples: int, seconds: float) -> None:
        self._samples, self._seconds = self._samples + samples, self._seconds + seconds
        if self._seconds >= STRETCH_SECONDS:
            self._learn()

    def throughput(self) -> float:
        """Samples a second, under the contention that there is now."""
        if self._samples:
            self._learn()
        if not self._predictor.knows_any:
            return 0.0
        return 1 / self._predictor.seconds_per_sample(
            self._port.device.contention(self._port.now())
        )

    def balance(self, peers: Mapping[int, Capacity]) -> None:
        """Every peer works this out for itself, from the same numbers."""
        method = self._method
        if method.balance:
            shares = quotas(peers, method.platforms, method.least_throughput, method.most_failed)
            self.halted = shares is None
            # One that has no time yet must train to get one.
            if shares and peers[self._port.rank].throughput:
                self.quota = shares[self._port.rank]

    def choose(self, weights: Vector, then: Callable[[Rows], None]) -> None:
        """In a random order: by rank, a batch would hold a few classes only."""
        if self._method.selection == "random" or not self._is_worth_scoring:
            then(self._random.permutation(self.rows)[: self.quota])
        elif not self._points:
            recipe = self._method.pipeline, self._method.aggregation_ratio
            build = partial(build_points, self._table, *recipe, self._random)
            self._port.train(build, self._building_samples, partial(self._built, weights, then))
        else:
            samples = round(effort.FORWARD_SHARE * len(self._points.labels))
            self._port.train(
                partial(self._rank, self._points, weights), samples, partial(self._ranked, then)
            )

    @property
    def _is_worth_scoring(self) -> bool:
        """Not if that takes longer than training what would be left out."""
        cost = effort.FORWARD_SHARE * self.rows / self._method.aggregation_ratio
        cost += 0 if self._points else self._building_samples / self._epochs
        return 0 < self.quota < self.rows - cost

    def _built(
        self, weights: Vector, then: Callable[[Rows], None], points: Points, seconds: float
    ) -> None:
        self._points, self.building_seconds = points, seconds
        self.choose(weights, then)

    def _rank(self, points: Points, weights: Vector) -> Rows:
        losses = points.losses(self._model, weights)
        return self._random.permutation(
            points.most_useful(losses, self.quota, self._method.by_class)
        )

    def _ranked(self, then: Callable[[Rows], None], rows: Rows, seconds: float) -> None:
        self.scoring_seconds += seconds
        then(rows)

    def _learn(self) -> None:
        if self._method.balance:
            contention = self._port.device.contention(self._port.now())
            self._predictor.record(contention, self._seconds / self._samples)
        self._samples, self._seconds = 0, 0.0
