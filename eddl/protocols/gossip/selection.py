"""What a peer trains in an epoch: all its entries, or under EdgeGossip the most useful ones."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import exp, log, log1p, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eddl.algorithms import effort
from eddl.nn import Vector
from eddl.node.node import Node
from eddl.node.port import Contention
from eddl.protocols.gossip.points import Points, Rows, Samples, build_points

STRETCH_SECONDS = 0.5  # of training, that give the predictor one sample


class Capacity(NamedTuple):
    """What a peer has to train, and how fast it can."""

    rows: int
    throughput: float  # predicted samples a second, or 0 for one that is lost


class SampleSelector:
    """A peer's choice of entries for each epoch."""

    def __init__(self, node: Node) -> None:
        config, context = node.config, node.context
        model, schema, entries = context.network, context.schema, context.entries
        self.rows = self.quota = len(entries)
        self.halted = False
        self.building_seconds = self.scoring_seconds = 0.0
        self._node = node
        self._method = config.method
        self._model = model
        self._table = Samples(schema, entries)
        self._random = np.random.default_rng([config.seed, node.rank, 1])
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
            self._node.device.contention(self._node.now())
        )

    def balance(self, peers: Mapping[int, Capacity]) -> None:
        """Every peer works this out for itself, from the same numbers."""
        method = self._method
        if method.balance:
            shares = quotas(peers, method.platforms, method.least_throughput, method.most_failed)
            self.halted = shares is None
            # One that has no time yet must train to get one.
            if shares and peers[self._node.rank].throughput:
                self.quota = shares[self._node.rank]

    def choose(self, weights: Vector, then: Callable[[Rows], None]) -> None:
        """In a random order: by rank, a batch would hold a few classes only."""
        if self._method.selection == "random" or not self._is_worth_scoring:
            then(self._random.permutation(self.rows)[: self.quota])
        elif not self._points:
            recipe = self._method.pipeline, self._method.aggregation_ratio
            build = partial(build_points, self._table, *recipe, self._random)
            self._node.train(build, self._building_samples, partial(self._built, weights, then))
        else:
            samples = round(effort.FORWARD_SHARE * len(self._points.labels))
            self._node.train(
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
        losses, by_class = points.losses(self._model, weights), self._method.by_class
        if self._method.sampling == "top":
            rows = points.most_useful(losses, self.quota, by_class)
        else:
            rows = points.drawn(losses, self.quota, by_class, self._random)
        return self._random.permutation(rows)

    def _ranked(self, then: Callable[[Rows], None], rows: Rows, seconds: float) -> None:
        self.scoring_seconds += seconds
        then(rows)

    def _learn(self) -> None:
        if self._method.balance:
            contention = self._node.device.contention(self._node.now())
            self._predictor.record(contention, self._seconds / self._samples)
        self._samples, self._seconds = 0, 0.0


def kept_ratios(
    platforms: Sequence[Capacity], least: float, most_failed: float
) -> list[float] | None:
    """All then take as long as the quickest. None if too many have failed."""
    seconds = [
        each.rows / each.throughput if each.throughput >= max(least, 1e-300) else None
        for each in platforms
    ]
    sound = [each for each in seconds if each is not None]
    if not sound or (len(seconds) - len(sound)) / len(seconds) > most_failed:
        return None
    return [0.0 if each is None else min(sound) / each for each in seconds]


def quotas(
    nodes: Mapping[int, Capacity], groups: Sequence[Sequence[int]], least: float, most_failed: float
) -> dict[int, int] | None:
    """Each node's entries. A platform's throughput is its nodes' sum, and they share by theirs."""
    grouped = {rank for group in groups for rank in group}
    members = [[rank for rank in group if rank in nodes] for group in groups]
    members = [*filter(None, members), *([rank] for rank in nodes if rank not in grouped)]
    platforms = [
        Capacity(sum(nodes[rank].rows for rank in own), sum(nodes[rank].throughput for rank in own))
        for own in members
    ]
    if (ratios := kept_ratios(platforms, least, most_failed)) is None:
        return None
    shares: dict[int, int] = {}
    for own, platform, ratio in zip(members, platforms, ratios, strict=True):
        seconds = ratio and ratio * platform.rows / platform.throughput
        shares |= {
            rank: min(nodes[rank].rows, round(seconds * nodes[rank].throughput)) for rank in own
        }
    return shares


KEPT_SAMPLES = 200
RIDGE = 1e-4
DRIFT_SAMPLES = 3


class Predictor:
    """A node's time for a sample, from what competes with it (Han et al., TPDS 2021, 3.3).

    t = t₀·RG(U), with log RG from ridge regression, and t₀ from the latest samples.
    """

    def __init__(self) -> None:
        self._features: deque[NDArray[np.float64]] = deque(maxlen=KEPT_SAMPLES)
        self._logs: deque[float] = deque(maxlen=KEPT_SAMPLES)

    @property
    def knows_any(self) -> bool:
        return bool(self._logs)

    def record(self, contention: Contention, seconds_per_sample: float) -> None:
        self._features.append(_features(contention))
        self._logs.append(log(max(seconds_per_sample, 1e-12)))

    def seconds_per_sample(self, contention: Contention) -> float:
        features, logs = np.array(self._features), np.array(self._logs)
        centred = features - features.mean(axis=0)
        ridge = RIDGE * len(logs) * np.eye(features.shape[1])
        slopes = np.linalg.solve(centred.T @ centred + ridge, centred.T @ (logs - logs.mean()))
        unhindered = np.median((logs - features @ slopes)[-DRIFT_SAMPLES:])
        # A load that it has never seen is no reason to predict a time that it has never seen.
        low, high = logs.min() - log(2), logs.max() + log(2)
        return exp(min(max(unhindered + _features(contention) @ slopes, low), high))


def _features(contention: Contention) -> NDArray[np.float64]:
    """Work that takes the share u of the processor makes a step 1/(1 − u) times as long."""
    cpu, network, disk = contention
    return np.array(
        [-log1p(-min(cpu, 0.99)), cpu**2, log1p(network / 100) / 10, log1p(disk / 100) / 10]
    )
